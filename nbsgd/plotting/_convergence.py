"""A fit's history."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nbsgd import theory
from nbsgd._common.parameters import check_flag, check_option
from nbsgd._estimators.budgeted.base import BudgetedEstimator
from nbsgd._estimators.exact.base import ExactEstimator
from nbsgd._solvers.dual.learner import ExactFit
from nbsgd.plotting._shared import add_key, by_label, finish, set_label, take_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each stage's marker, and its words in the legend.
_STAGES = {
    "average": ("s", "end of SGD"),
    "move": ("^", "vectors moved"),
    "polish": ("o", "coefficients refitted"),
    "grow": ("D", "vectors added"),
}
_AXIS_LABELS = {
    "step": "Steps",
    "time": "Time (s)",
    "objective": "Training objective per row",
    "running_objective": "Training objective (running estimate)",
    "loss": "Mean loss",
    "gap": "Duality gap",
    "n_support": "Support vectors",
    "n_active": "Rows that the solver works on",
    "n_screened": "Rows removed by screening",
}
_OBJECTIVES = ("objective", "running_objective")
_LOG_SPAN = 10  # values that span more than this factor get a logarithmic axis
_PLAIN_SPAN = 1000  # up to this one, its ticks read 0.1, 0.2, 0.5, 1


def plot_convergence(
    models: Any,
    *,
    x: str = "step",
    y: str | None = None,
    bound: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot one column of ``history_`` against another.

    For a budgeted learner, a marker ends each stage that follows the SGD steps.

    Every objective is drawn as ``lam/2 |w|^2 + mean loss``, so an exact solver's is
    divided by C times the rows' total weight. The two kinds of solver then meet if they
    share the problem: two classes or a regression, with the same loss and settings.

    The objective is drawn only where it was measured on all rows, which SGD steps do
    not do. Their records have the loss of the latest rows, and so a running estimate,
    which can fall on either side of the minimum. An exact solver's records on the way
    leave out shrunk rows and unsolved pairs of classes; those below its last dual
    value are not drawn.

    Parameters
    ----------
    models : estimator or dict
        A fitted estimator, or several under the labels for the legend.
    x : str, default="step"
        A numeric key of ``history_``, usually "step" or "time".
    y : str, optional
        Another: "objective" or "n_support"; "loss" for budgeted learners; "gap",
        "n_active" or "n_screened" for exact solvers. "running_objective" is the
        objective together with its estimates. The default is "objective", or
        "running_objective" if a model has only estimates, as a stream does.
    bound : bool, default=False
        Also draw a budgeted learner's lowest objective (a stream's last estimate) plus
        the excess that
        :mod:`nbsgd.theory` allows to its averaged iterate. It is proved for the
        paper's algorithm with removal, and is only an indication for other settings.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    labelled = by_label(
        "models", models, "a fitted budgeted or exact estimator", "history_"
    )
    has_objective = all(_is_measured(each.history_).any() for each in labelled.values())
    if y is None:
        y = "objective" if has_objective else "running_objective"
    for model in labelled.values():
        keys = [key for key in _history_per_row(model) if key != "stage"]
        check_option("x", x, keys)
        check_option("y", y, keys)
        if check_flag("bound", bound):
            _check_has_bound(model, y)
    if "objective" in (x, y) and not has_objective:
        raise ValueError(
            "A stream or a fit that was stopped early has not measured its objective "
            "on all rows. Plot 'running_objective', which estimates it."
        )
    ax = take_axes(ax)
    stages: dict[str, str] = {}
    for label, model in labelled.items():
        history = _history_per_row(model)
        drawn = _is_measured(model.history_) if "objective" in (x, y) else slice(None)
        xs, ys = history[x][drawn], history[y][drawn]
        [line] = ax.plot(xs, ys, marker="o" if len(xs) == 1 else "")
        set_label(line, label)
        colour = line.get_color()
        stages |= _mark_stages(ax, history, x, y, colour)
        if bound:
            rows, upper_bound = _objective_bound(model)
            ax.plot(history[x][rows], upper_bound, "--", color=colour)
    for marker, words in stages.items():
        add_key(ax, words, marker=marker)
    if bound:
        add_key(ax, "theoretical upper bound", linestyle="--")
    if y == "gap" or (y in (*_OBJECTIVES, "loss") and _spans_decades(ax)):
        _use_log_scale(ax)
    if _lengths_differ(ax):
        ax.set_xscale("log", nonpositive="mask")
    if ax.get_xscale() == "linear":
        ax.locator_params("x", nbins=5)  # step counts are long labels
    return finish(ax, _AXIS_LABELS.get(x, x), _AXIS_LABELS.get(y, y))


def _history_per_row(model: Any) -> dict[str, np.ndarray]:
    """Divide an exact solver's ``|w|^2/2 + C * summed loss`` by C times the weight."""
    history = dict(model.history_)
    if isinstance(model, ExactEstimator) and (
        unit := model._fitted.find(ExactFit).objective_unit
    ):
        history["objective"] = history["objective"] / unit
    if "objective" in history:
        history["running_objective"] = history["objective"]
    return history


def _is_measured(history: Mapping[str, np.ndarray]) -> np.ndarray:
    """Tell which records of a `history_` may be drawn as the objective."""
    if "stage" in history:
        return history["stage"] != "sgd"
    # Before its last record, an exact solver omits shrunk rows and unsolved pairs.
    objective = history["objective"]
    return objective >= objective[-1] - max(history["gap"][-1], 0)


def _drawn_values(ax: "Axes") -> np.ndarray:
    values = np.concatenate([np.asarray(line.get_ydata(), float) for line in ax.lines])
    return values[np.isfinite(values)]


def _spans_decades(ax: "Axes") -> bool:
    values = _drawn_values(ax)
    return len(values) > 0 and 0 < _LOG_SPAN * values.min() < values.max()


def _use_log_scale(ax: "Axes") -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    values = _drawn_values(ax)
    if not (values > 0).any():
        return
    ax.set_yscale("log", nonpositive="mask")
    if values.max() < _PLAIN_SPAN * values[values > 0].min():
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(NullFormatter())


def _lengths_differ(ax: "Axes") -> bool:
    """Whether a linear x axis would squeeze one of the fits into its left edge."""
    lines = [line for line in ax.lines if line.get_linestyle() != "None"]
    ends = [np.max(line.get_xdata(), initial=0) for line in lines]
    return _LOG_SPAN * min(filter(None, ends), default=0) < max(ends, default=0)


def _mark_stages(
    ax: "Axes", history: Mapping[str, np.ndarray], x: str, y: str, colour: Any
) -> dict[str, str]:
    """Mark the last record of each run of a stage, and return each marker's words."""
    stage = history.get("stage", np.array([], str))
    is_last = np.append(stage[1:] != stage[:-1], True)
    used = {name: style for name, style in _STAGES.items() if name in stage}
    for name, (marker, _) in used.items():
        rows = is_last & (stage == name)
        ax.plot(history[x][rows], history[y][rows], marker, color=colour, markersize=5)
    return dict(used.values())


def _check_has_bound(model: Any, y: str) -> None:
    if y not in _OBJECTIVES:
        raise ValueError(f"bound=True needs y='objective', got y={y!r}.")
    if not isinstance(model, BudgetedEstimator):
        raise ValueError(
            f"bound=True is for the budgeted learners. For {type(model).__name__}, "
            "plot y='gap', which bounds the distance from the optimum."
        )


def _objective_bound(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the records that the theorems cover, and their bound on the objective."""
    fitted = model._fitted
    history, given, counters = fitted.history, fitted.settings, fitted.counters
    settings = {"loss": given.loss, "lam": counters.lam, "y_max": counters.y_max}
    settings["beta"] = 0 if given.budget is None else counters.beta
    rows = (history["stage"] == "sgd") & (history["step"] >= 1)
    if 0 < (average := given.average) < 1:
        rows &= history["step"] * (1 - average) >= 1
        excess = theory.suffix_bound(history["step"][rows], average=average, **settings)
    else:
        excess = theory.average_bound(history["step"][rows], **settings)
    # The lowest of many estimates would lie below the minimum.
    measured = history["objective"][_is_measured(history)]
    return rows, excess + (
        measured.min() if len(measured) else history["objective"][-1]
    )
