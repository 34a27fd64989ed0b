"""How much the model's scores depend on each of the user's columns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nbsgd._model.base import Model
from nbsgd._selection.tuning.settings import TuningSettings

_FEWEST_ROWS, _MOST_ROWS = 32, 1000
_BLOCK_ENTRIES = 1 << 22
# Multiply-adds: what is always spent, and the most. A kernel value adds a few.
_USUAL_WORK, _MOST_WORK, _KERNEL_WORK = 2e9, 1e11, 16


def column_importances(
    model: Model,
    X: Any,
    sources: np.ndarray,
    settings: TuningSettings,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the share of each of the user's columns among `sources`, in order.

    A share is that of the mean squared change in the scores when a column's values are
    shuffled: Sobol's total index. With too many columns for that, it is that of the
    scores' squared covariance with the column.
    """
    columns, groups = np.unique(sources, return_inverse=True)
    work = len(columns) * (1 + model.n_vectors) * (X.shape[1] + _KERNEL_WORK)
    X = X[rng.permutation(X.shape[0])[:_MOST_ROWS]]
    effects: np.ndarray
    most = _MOST_WORK if settings.max_time is None else _USUAL_WORK
    score = partial(model.scores, n_threads=settings.n_threads)
    if len(columns) > settings.plan.max_shuffled_columns or _FEWEST_ROWS * work > most:
        scores = score(X)
        covariances = X.T @ (scores - scores.mean(axis=0))
        effects = np.bincount(groups, np.square(covariances).sum(axis=1))
    else:
        X = X[: max(_FEWEST_ROWS, int(_USUAL_WORK / work))]
        effects = _shuffle_effects(
            score, X.toarray() if sparse.issparse(X) else X, groups
        )
    if not effects.sum() > 0:
        effects = np.ones(len(columns))
    return effects / effects.sum()


def _shuffle_effects(
    score: Callable[..., np.ndarray], X: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    scores, others = score(X), np.roll(X, 1, axis=0)
    n_groups, effects = groups.max() + 1, []
    step = max(1, _BLOCK_ENTRIES // X.size)
    for first in range(0, n_groups, step):
        block = np.arange(first, min(first + step, n_groups))
        shuffled = np.where(groups == block[:, None, None], others, X)
        changed = score(shuffled.reshape(-1, X.shape[1]))
        effects.append(
            np.square(changed.reshape(-1, *scores.shape) - scores).sum((1, 2))
        )
    return np.concatenate(effects)
