"""Starts for the solver, taken from a model of the same rows."""

import numpy as np

from nbsgd._kernel.spec import sample_rows
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._solvers.dual.batches import WarmStart
from nbsgd._solvers.dual.problem import DualProblem, DualProblems, take_in_order

# Pairs of smaller classes are solved from zero faster than a start is prepared.
_MIN_ROWS = 100
# Non-zeros from which a start's float64 scores cost more than a whole loose solve.
_LONG_ROW = 100


def warm_start(model: OneVsOne, n_rows: int, C: float) -> WarmStart:
    """Start each problem from its coefficients in `model`, which was solved at C."""
    pairs = model.pair_coef

    def start(index: int, problem: DualProblem) -> tuple[np.ndarray, float]:
        entries = slice(pairs.indptr[index], pairs.indptr[index + 1])
        coef = np.zeros(n_rows)
        coef[model.support[pairs.indices[entries]]] = pairs.data[entries]
        return coef[problem.positions], C

    return start


def fold_start(model: OneVsOne, rows: DualProblems, C: float) -> WarmStart | None:
    """The same for a fold, if it pays. Its coefficients no longer sum to zero.

    A few coefficients of the sign in excess are zeroed. Scaling them all would take
    every one of them off its bound.
    """
    if rows.n_problems > 1 and len(rows.present) < _MIN_ROWS * len(rows.members):
        return None
    sample = sample_rows(rows.X, rows.present)
    if len(sample.nonzero()[0]) >= _LONG_ROW * sample.shape[0]:
        return None
    whole = warm_start(model, len(rows.y), C)

    def start(index: int, problem: DualProblem) -> tuple[np.ndarray, float]:
        coef = whole(index, problem)[0]
        if problem.has_intercept and (excess := coef.sum()):
            side = np.sign(excess)
            coef -= side * take_in_order(np.maximum(side * coef, 0), abs(excess))
        return coef, C

    return start
