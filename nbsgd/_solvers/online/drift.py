"""Whether a recent model does better than an older one, on rows that neither saw."""

import numpy as np

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.sgd.block import describe_rows
from nbsgd._data.dataset import Dataset
from nbsgd._objective.base import Objective
from nbsgd._solvers.online.held import weights_of
from nbsgd._solvers.sgd.averaging import Snapshots
from nbsgd._solvers.sgd.run import SGDRun

# Standard errors by which a gain must exceed zero. Chance does that once in a thousand,
# and then between models that are about as good.
_SIGNIFICANCE = 3
# An iterate that has less than this share of the loss of w = 0 is worth keeping.
_USEFUL_SHARE = 0.25


def row_errors(objective: Objective, scores: np.ndarray, data: Dataset) -> np.ndarray:
    """Weigh the errors of copied rows."""
    return objective.errors(scores, data.y) * weights_of(data)


def is_significant(total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Judge gains row by row, from their sum and the sum of their squares."""
    return total > _SIGNIFICANCE * np.sqrt(squares)


def better_start(
    run: SGDRun, recent: list[Snapshots], validation: Dataset, pool: ThreadPool
) -> int | None:
    """The step from which a shorter average beats the present one, if there is one.

    `validation` has the last rows that were learned, with the solver's targets.
    `recent` has the iterate from before them, which is the shortest average of all.
    """
    first_unseen = run.descent.step - validation.n_rows
    groups = [group.ending_by(first_unseen) for group in run.snapshots]
    groups = [group for group in groups if len(group.windows)]
    if not (groups and recent) or _lacks_classes(
        validation, groups[0], run.settings.objective
    ):
        return None
    windows = np.concatenate([group.windows for group in groups])
    float32 = run.expansion.kernel.float32
    *old, last = (
        group.scores(validation.X, run.space, pool, float32)
        for group in groups + recent
    )
    # The whole average, and then those of the last 1, 2, 4, ... snapshots.
    counts = 2 ** np.arange((len(windows) - 1).bit_length())
    starts = np.r_[windows[0, 0], windows[-counts, 0]]
    starts = np.maximum(starts, run.average_start(windows[-1, 1]))
    weights = np.diff(np.maximum(windows, starts[:, None, None]))[..., 0]
    weights /= weights.sum(axis=1, keepdims=True)
    scores = np.concatenate([np.tensordot(weights, np.concatenate(old), 1), last])
    starts = np.r_[starts, recent[0].windows[0, 0]]
    errors = row_errors(run.settings.objective, scores, validation)
    gains = errors[0] - errors[1:]
    gains /= np.abs(gains).max() or 1
    totals = gains.sum(axis=1)
    totals *= is_significant(totals, (gains**2).sum(axis=1))
    return int(starts[1 + totals.argmax()]) if totals.any() else None


def _lacks_classes(validation: Dataset, old: Snapshots, objective: Objective) -> bool:
    """Whether most old vectors stand for classes that have stopped arriving.

    Any recent model wins on such a probe, though no boundary need have moved.
    """
    if not objective.is_classification or old.n_alive == 0:
        return False
    coef = old.coef[0, :, : old.n_alive]
    labels = np.sign(coef[0]) if len(coef) == 1 else coef.argmax(axis=0)
    present, counts = np.unique(validation.y, return_counts=True)
    # Good and Turing's estimate of the share that a sample misses by chance.
    by_chance = np.count_nonzero(counts == 1) / validation.n_rows
    return bool(np.isin(labels, present, invert=True).mean() > 0.5 + by_chance)


def may_mislead(run: SGDRun, validation: Dataset, loss: float) -> bool:
    """Whether an iterate of this mean loss on the probe might best be given up.

    Steps unlearn a strong vector far more slowly than they learn from nothing. Steps
    that the user has prescribed, as the paper's are, are never begun anew.
    """
    settings, n_outputs = run.settings, run.expansion.n_outputs
    if settings.update != "auto" or settings.alpha or settings.is_nonparametric:
        return False
    function = settings.objective.compiled(n_outputs)
    scores = np.zeros((validation.n_rows, n_outputs))
    at_zero = describe_rows(function, scores, validation.y, 1.0)[0]
    return bool(loss > _USEFUL_SHARE * np.average(at_zero, weights=validation.weight))
