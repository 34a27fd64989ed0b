"""Whether a recent model does better than an older one, on rows that neither saw."""

import numpy as np

from nbsgd._budgeted.primal.settings import CLASSIFICATION_LOSSES
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.sgd.averaging import Snapshots
from nbsgd._budgeted.sgd.run import SGDRun
from nbsgd._budgeted.stream.held import weights_of
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.sgd.block import describe_rows
from nbsgd._core.sgd.losses import make_loss

# Standard errors by which a gain must exceed zero. Chance does that once in a thousand,
# and then between models that are about as good.
_SIGNIFICANCE = 3
# An iterate that has less than this share of the loss of w = 0 is worth keeping.
_USEFUL_SHARE = 0.25
# Steps on an indefinite kernel can diverge. This residual's fourth power is finite.
_LARGEST_RESIDUAL = 1e60


def row_errors(loss: str, scores: np.ndarray, table: TrainingRows) -> np.ndarray:
    """Weigh each copied row's miss, or its residual as the loss does.

    The last two axes of `scores` are the rows and the outputs.
    """
    if loss not in CLASSIFICATION_LOSSES:
        errors = np.fmin(np.abs(scores[..., 0] - table.targets), _LARGEST_RESIDUAL)
        errors **= 2 if loss == "squared_error" else 1
    elif scores.shape[-1] == 1:
        errors = (scores[..., 0] > 0) != (table.targets > 0)
    else:
        errors = scores.argmax(axis=-1) != table.targets
    return errors * weights_of(table)


def is_significant(total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Judge gains row by row, from their sum and the sum of their squares."""
    return total > _SIGNIFICANCE * np.sqrt(squares)


def better_start(
    run: SGDRun, recent: list[Snapshots], probe: TrainingRows, pool: ThreadPool
) -> int | None:
    """The step from which a shorter average beats the present one, if there is one.

    `probe` has the last rows that were learned, with the solver's targets. `recent` has
    the iterate from before them, which is the shortest average of all.
    """
    first_unseen = run.descent.step - probe.n_rows
    groups = [group.ending_by(first_unseen) for group in run.snapshots]
    groups = [group for group in groups if len(group.spans)]
    if not (groups and recent) or _lacks_classes(probe, groups[0], run.settings.loss):
        return None
    spans = np.concatenate([group.spans for group in groups])
    single = run.expansion.kernel.single
    *old, last = (
        group.scores(probe.X, run.space, pool, single) for group in groups + recent
    )
    # The whole average, and then those of the last 1, 2, 4, ... snapshots.
    counts = 2 ** np.arange((len(spans) - 1).bit_length())
    starts = np.r_[spans[0, 0], spans[-counts, 0]]
    starts = np.maximum(starts, run.average_start(spans[-1, 1]))
    weights = np.diff(np.maximum(spans, starts[:, None, None]))[..., 0]
    weights /= weights.sum(axis=1, keepdims=True)
    scores = np.concatenate([np.tensordot(weights, np.concatenate(old), 1), last])
    starts = np.r_[starts, recent[0].spans[0, 0]]
    errors = row_errors(run.settings.loss, scores, probe)
    gains = errors[0] - errors[1:]
    gains /= np.abs(gains).max() or 1
    totals = gains.sum(axis=1)
    totals *= is_significant(totals, (gains**2).sum(axis=1))
    return int(starts[1 + totals.argmax()]) if totals.any() else None


def _lacks_classes(probe: TrainingRows, old: Snapshots, loss: str) -> bool:
    """Whether most old vectors stand for classes that have stopped arriving.

    Any recent model wins on such a probe, though no boundary need have moved.
    """
    if loss not in CLASSIFICATION_LOSSES or old.n_alive == 0:
        return False
    coef = old.coef[0, :, : old.n_alive]
    labels = np.sign(coef[0]) if len(coef) == 1 else coef.argmax(axis=0)
    present, counts = np.unique(probe.targets, return_counts=True)
    # Good and Turing's estimate of the share that a sample misses by chance.
    by_chance = np.count_nonzero(counts == 1) / probe.n_rows
    return bool(np.isin(labels, present, invert=True).mean() > 0.5 + by_chance)


def may_mislead(run: SGDRun, probe: TrainingRows, loss: float) -> bool:
    """Whether an iterate of this mean loss on the probe might best be given up.

    Steps unlearn a strong vector far more slowly than they learn from nothing. Steps
    that the user has prescribed, as the paper's are, are never begun anew.
    """
    settings, n_outputs = run.settings, run.expansion.n_outputs
    if settings.update != "auto" or settings.alpha or settings.is_nonparametric:
        return False
    function = make_loss(settings.loss, n_outputs, settings.epsilon)
    scores = np.zeros((probe.n_rows, n_outputs))
    at_zero = describe_rows(function, scores, probe.targets, 1.0)[0]
    return bool(loss > _USEFUL_SHARE * np.average(at_zero, weights=probe.weights))
