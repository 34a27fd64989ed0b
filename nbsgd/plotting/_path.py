"""The results of a search over C and gamma."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nbsgd._common.parameters import check_option
from nbsgd.plotting._shared import (
    add_key,
    by_label,
    finish,
    neutral_colour,
    set_label,
    take_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AXIS_LABELS = {"score": "Cross-validated score", "n_support": "Support vectors"}


def plot_path(cv_model: Any, *, y: str = "score", ax: "Axes | None" = None) -> "Axes":
    """Plot the cross-validated score or model size against C, for each gamma.

    A star marks the setting that was chosen.

    Parameters
    ----------
    cv_model : ScreenedSVCCV, ScreenedSVRCV or dict
        A fitted estimator, or several under the labels for the legend.
    y : {"score", "n_support"}, default="score"
        The mean over the folds to draw. The score gets a band of one standard
        deviation.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    wanted = "a fitted ScreenedSVCCV or ScreenedSVRCV"
    labelled = by_label("cv_model", cv_model, wanted, "C_", "cv_results_")
    check_option("y", y, tuple(_AXIS_LABELS))
    ax = take_axes(ax)
    for label, model in labelled.items():
        results = model.cv_results_
        Cs = np.asarray(results["param_C"], float)
        mean = results["mean_test_score" if y == "score" else "mean_n_support"]
        for name, rows in _rows_by_gamma(results, label).items():
            [line] = ax.plot(Cs[rows], mean[rows], ".-")
            set_label(line, name)
            colour = line.get_color()
            if y == "score":
                spread = results["std_test_score"][rows]
                band = mean[rows] - spread, mean[rows] + spread
                ax.fill_between(Cs[rows], *band, color=colour, alpha=0.15, linewidth=0)
        best = np.argmin(results["rank_test_score"])
        ax.plot(Cs[best], mean[best], "*", color=neutral_colour(), markersize=13)
    if y == "score":
        band_style = {"linestyle": "-", "linewidth": 8, "alpha": 0.15}
        add_key(ax, "± standard deviation of the folds", **band_style)
    add_key(ax, "chosen", marker="*", markersize=10)
    ax.set_xscale("log")
    return finish(ax, "C", _AXIS_LABELS[y])


def _rows_by_gamma(results: Mapping[str, Any], label: str) -> dict[str, list[int]]:
    """Group the rows of cv_results_ by gamma, each group in the order of C."""
    groups: dict[Any, list[int]] = {}
    for row in np.argsort(np.asarray(results["param_C"], float), kind="stable"):
        groups.setdefault(results["param_gamma"][row], []).append(int(row))
    if len(groups) == 1:
        return {label: groups.popitem()[1]}
    prefix = f"{label}, " if label else ""
    return {
        f"{prefix}gamma = {gamma if isinstance(gamma, str) else f'{gamma:.4g}'}": rows
        for gamma, rows in groups.items()
    }
