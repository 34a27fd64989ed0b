"""The columns that a self-tuning model relies on."""

from typing import TYPE_CHECKING, Any

import numpy as np

from nbsgd.plotting._shared import check_has, take_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# What stays legible on a figure of the default size.
_MOST_BARS = 20
_LONGEST_NAME = 32


def plot_importance(auto_model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Plot ``feature_importances_`` as one bar for each column, the largest on top.

    Of more than 20 columns, the others are summed up in the axis label.

    Parameters
    ----------
    auto_model : AutoSVC or AutoSVR
        A fitted estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    wanted = "an AutoSVC or AutoSVR after fit"
    check_has("auto_model", auto_model, wanted, "feature_importances_")
    shares = np.asarray(auto_model.feature_importances_)
    shown, others = np.split(np.argsort(-shares, kind="stable"), [_MOST_BARS])
    names = getattr(auto_model, "feature_names_in_", None)
    labels = [f"x{i}" if names is None else _shorten(names[i]) for i in shown]
    ax = take_axes(ax)
    positions = np.arange(len(shown))[::-1]
    ax.barh(positions, shares[shown])
    # A name such as "US$ per $ spent" is neither mathtext nor TeX.
    ax.set_yticks(positions, labels, parse_math=False, usetex=False)
    ax.margins(y=0.02)
    rest = f" ({len(others):,} more: {shares[others].sum():.2f} in all)"
    ax.set(xlabel=f"Share of importance{rest if len(others) else ''}", ylabel="Column")
    return ax


def _shorten(name: str) -> str:
    """Put a name on one line, and cut its middle: either end may tell names apart."""
    name, half = " ".join(name.splitlines()), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"
