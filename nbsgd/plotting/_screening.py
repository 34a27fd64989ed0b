"""The rows that a path's solves could leave out."""

from typing import TYPE_CHECKING, Any

import numpy as np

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

_SHRUNK_STYLE: dict[str, Any] = {"linestyle": ":", "marker": ".", "markersize": 4}


def plot_screening(paths: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the shares of rows that safe rules fixed at 0 and at C, against C.

    Faint bands show the shares that really lie at 0 and at C in the solutions: the
    upper bound for any safe rule. With shrinking, a dotted line shows the other rows
    that the solver was skipping, without proof, when each solve ended. Where it is
    high, a rule that fixes nothing costs little.

    Parameters
    ----------
    paths : SVMPath or dict
        A result of :func:`nbsgd.svm_path`, or several of one problem under the labels
        for the legend. The upper bound comes from the first.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    labelled = by_label("paths", paths, "a result of svm_path", "screened_at_zero")
    ax = take_axes(ax)
    colours = []
    for label, path in labelled.items():
        shares = (path.screened_at_zero.mean(1), path.screened_at_bound.mean(1))
        colours.append(_draw_shares(ax, path.Cs, shares, label))
    first = next(iter(labelled.values()))
    band = {"color": neutral_colour(), "alpha": 0.25, "linewidth": 5, "zorder": 1}
    _draw_shares(
        ax, first.Cs, _true_shares(first), "the most that a rule could prove", **band
    )
    add_key(ax, "proved to have coefficient 0", linestyle="-")
    add_key(ax, "proved to have coefficient C", linestyle="--")
    for path, colour in zip(labelled.values(), colours, strict=True):
        if (shrunk := _shrunk_share(path)) is not None:
            _draw(ax, path.Cs, shrunk, color=colour, **_SHRUNK_STYLE)
            add_key(ax, "skipped on a guess (shrinking)", **_SHRUNK_STYLE)
    ax.set(xscale="log", ylim=(-2, 102))
    return finish(ax, "C", "Rows (%)")


def _draw_shares(
    ax: "Axes", Cs: np.ndarray, shares: Any, label: str, **style: Any
) -> Any:
    """Draw the shares at 0 and at C, and return their colour."""
    at_zero, at_bound = shares
    style["color"] = _draw(ax, Cs, at_zero, linestyle="-", label=label, **style)
    return _draw(ax, Cs, at_bound, linestyle="--", **style)


def _draw(
    ax: "Axes", Cs: np.ndarray, share: np.ndarray, label: str = "", **style: Any
) -> Any:
    order = np.argsort(Cs)
    style.setdefault("marker", "o" if len(Cs) == 1 else "")
    [line] = ax.plot(Cs[order], 100 * share[order], **style)
    set_label(line, label)
    return line.get_color()


def _shrunk_share(path: Any) -> np.ndarray | None:
    """Return the share of rows that were neither fixed nor active when a solve ended.

    It is NaN where a solve began at its solution, and so never came to shrink.
    """
    n_active = path._n_active
    if n_active is None:
        return None
    n_fixed = (path.screened_at_zero | path.screened_at_bound).sum(axis=1)
    n_shrunk = (np.count_nonzero(path._weight) - n_fixed - n_active).clip(min=0)
    return np.where(n_active > 0, n_shrunk / len(path._weight), np.nan)


def _true_shares(path: Any) -> tuple[np.ndarray, np.ndarray]:
    entries = path.dual_coefs.tocoo()
    n_Cs, n_rows = entries.shape
    size = np.abs(entries.data)
    at_bound = size >= (1 - 1e-9) * path.Cs[entries.row] * path._weight[entries.col]
    return (
        1 - np.bincount(entries.row, size > 0, n_Cs) / n_rows,
        np.bincount(entries.row, at_bound & (size > 0), n_Cs) / n_rows,
    )
