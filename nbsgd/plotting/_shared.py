"""What all plots share: their arguments, axes and legend.

A line that names no colour takes the next of the axes' cycle, also in a later call.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from nbsgd._common.parameters import ParameterError
from nbsgd._estimators.base import Estimator

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


def by_label(name: str, objects: Any, wanted: str, *attributes: str) -> dict[str, Any]:
    """Return the objects by label, once each is known to have the attributes."""
    labelled = objects if isinstance(objects, Mapping) else {"": objects}
    for item in labelled.values() or [objects]:
        check_has(name, item, f"{wanted}, or a dict of such by label", *attributes)
    return {str(label): item for label, item in labelled.items()}


def check_has(name: str, item: Any, wanted: str, *attributes: str) -> None:
    """Refuse an object that lacks one of the attributes."""
    if all(hasattr(item, attribute) for attribute in attributes):
        return
    if isinstance(item, Estimator):
        check_is_fitted(item)
    raise ParameterError(
        f"{name} must be {wanted}; got {type(item).__name__}. From a Pipeline or "
        "another wrapper, pass the estimator inside it."
    )


def take_axes(ax: "Axes | None") -> "Axes":
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise ParameterError(f"ax must be one Matplotlib Axes or None, got {ax!r}.")
    return ax


def neutral_colour() -> Any:
    """Return a colour that belongs to no line and shows on the style's background."""
    from matplotlib import rcParams

    return rcParams["text.color"]


def set_label(line: "Line2D", label: str) -> None:
    """Name a line in the legend by the user's text, which is not markup."""
    # Escaped for any legend that the user makes later, which would read mathtext
    # between dollars and skip a label that starts with an underscore.
    line.set_label(" " * label.startswith("_") + label.replace("$", r"\$"))
    vars(line)["_plain_label"] = label


def add_key(ax: "Axes", label: str, **style: Any) -> None:
    """Explain a marker or a line style in the legend, once."""
    if label not in ax.get_legend_handles_labels()[1]:
        plain = {"color": neutral_colour(), "linestyle": "", "marker": ""}
        ax.plot([], [], label=label, **plain | style)


def finish(ax: "Axes", xlabel: str, ylabel: str) -> "Axes":
    ax.set(xlabel=xlabel, ylabel=ylabel)
    if handles := ax.get_legend_handles_labels()[0]:
        for handle, text in zip(handles, ax.legend().get_texts(), strict=False):
            if label := getattr(handle, "_plain_label", None):
                text.set(text=label, parse_math=False, usetex=False)
    return ax
