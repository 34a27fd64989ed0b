"""How much the model's scores depend on each of the user's columns."""

from typing import Any

import numpy as np
from scipy import sparse

from nbsgd._local.estimators import LocalClassifier, LocalRegressor

_FEWEST_ROWS, _MOST_ROWS = 32, 1000
_MOST_COLUMNS = 1024
_BLOCK_ENTRIES = 1 << 22
# Multiply-adds: what is always spent, and the most. A kernel value adds a few.
_USUAL_WORK, _MOST_WORK, _KERNEL_WORK = 2e9, 1e11, 16


def column_importances(
    model: Any, X: Any, sources: np.ndarray, is_hurried: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns among `sources`, those behind X's, and their shares.

    A share is that of the mean squared change in the scores when a column's values are
    shuffled: Sobol's total index. With too many columns for that, it is that of the
    scores' squared covariance with the column.
    """
    columns, groups = np.unique(sources, return_inverse=True)
    work = len(columns) * _count_vectors(model) * (X.shape[1] + _KERNEL_WORK)
    X = X[rng.permutation(X.shape[0])[:_MOST_ROWS]]
    effects: np.ndarray
    most = _USUAL_WORK if is_hurried else _MOST_WORK
    if len(columns) > _MOST_COLUMNS or _FEWEST_ROWS * work > most:
        scores = _scores(model, X)
        covariances = X.T @ (scores - scores.mean(axis=0))
        effects = np.bincount(groups, np.square(covariances).sum(axis=1))
    else:
        X = X[: max(_FEWEST_ROWS, int(_USUAL_WORK / work))]
        effects = _shuffle_effects(
            model, X.toarray() if sparse.issparse(X) else X, groups
        )
    if not effects.sum() > 0:
        effects = np.ones(len(columns))
    return columns, effects / effects.sum()


def _shuffle_effects(model: Any, X: np.ndarray, groups: np.ndarray) -> np.ndarray:
    scores, others = _scores(model, X), np.roll(X, 1, axis=0)
    n_groups, effects = groups.max() + 1, []
    step = max(1, _BLOCK_ENTRIES // X.size)
    for first in range(0, n_groups, step):
        block = np.arange(first, min(first + step, n_groups))
        shuffled = np.where(groups == block[:, None, None], others, X)
        changed = _scores(model, shuffled.reshape(-1, X.shape[1]))
        effects.append(
            np.square(changed.reshape(-1, *scores.shape) - scores).sum((1, 2))
        )
    return np.concatenate(effects)


def _scores(model: Any, X: Any) -> np.ndarray:
    answer = getattr(model, "decision_function", model.predict)
    return answer(X).reshape(X.shape[0], -1)


def _count_vectors(model: Any) -> float:
    """Return about how many vectors a row is scored against, and at least one."""
    if isinstance(model, LocalClassifier | LocalRegressor):
        return float(np.mean([_count_vectors(each) for each in model.estimators_]))
    return 1 + (model.support_vectors_.shape[0] if hasattr(model, "dual_coef_") else 0)
