"""How much the model's scores depend on each of the user's columns."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nbsgd._model.transformed import Embedded, Transformed
from nbsgd._selection.tuning.settings import TuningSettings

_FEWEST_ROWS, _MOST_ROWS = 32, 1000
_BLOCK_ENTRIES = 1 << 22
# Multiply-adds: what is always spent, and the most. A kernel value adds a few.
_USUAL_WORK, _MOST_WORK, _KERNEL_WORK = 2e9, 1e11, 16
_PAIR_WORK = 1000  # for coupling the probabilities of a pair of classes
_USUAL_SECONDS = 10  # a shorter max_time cuts the work in proportion


def column_importances(
    whole: Transformed, X: Any, settings: TuningSettings, rng: np.random.Generator
) -> np.ndarray:
    """Return the share of each column that the model uses, given the features X.

    A share is that of the mean squared change in the scores when a column's values are
    shuffled: Sobol's total index. With too many columns for that, it is that of the
    scores' squared covariance with the column, as the heaviest member scales it.
    """
    model, columns, sources = whole.model, whole.used_columns, whole.encoding.sources
    groups = np.where(np.isin(sources, columns), columns.searchsorted(sources), -1)
    work = len(columns) * (
        (1 + model.n_vectors) * (X.shape[1] + _KERNEL_WORK)
        + _PAIR_WORK * model.n_outputs**2
    )
    X = X[rng.permutation(X.shape[0])[:_MOST_ROWS]]
    effects: np.ndarray
    usual = _USUAL_WORK * min(1, (settings.max_time or math.inf) / _USUAL_SECONDS)
    most = _MOST_WORK if settings.max_time is None else usual
    score = partial(model.scores, n_threads=settings.n_threads)
    if len(columns) > settings.plan.max_shuffled_columns or _FEWEST_ROWS * work > most:
        X = X[: max(_FEWEST_ROWS, int(usual * len(columns) / work))]
        scores, embedding = score(X), model.find(Embedded).embedding
        covariances = embedding.apply(X).T @ (scores - scores.mean(axis=0))
        squares = np.square(covariances).sum(axis=1)
        effects = np.bincount(groups[embedding.kept], squares, len(columns))
    else:
        X = X[: max(_FEWEST_ROWS, int(usual / work))]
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
