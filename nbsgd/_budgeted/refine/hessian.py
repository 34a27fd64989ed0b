"""A factorised Hessian, which preconditions on its own vectors and on moved ones.

On the vectors a Hessian changes fast as they move, since they nearly depend on each
other. In the orthonormal basis that their kernel matrix's factor defines, it changes
slowly, and so it is carried over through that basis.
"""

import numpy as np

from nbsgd._budgeted.primal.cholesky import Cholesky
from nbsgd._budgeted.primal.problem import PrimalProblem
from nbsgd._budgeted.refine.row_sums import RowSums
from nbsgd._budgeted.refine.support import Support
from nbsgd._core.base.thread_pool import ThreadPool

_ROWS_PER_VECTOR = 3
_LEAST_ROWS = 512


class Hessian:
    """For one output's [coef, intercept], from a sample of the rows last swept."""

    def __init__(
        self, problem: PrimalProblem, sums: RowSums, support: Support, pool: ThreadPool
    ) -> None:
        size = len(support.gram)
        matrix, missed = sums.hessian(max(_ROWS_PER_VECTOR * size, _LEAST_ROWS))
        # Each vector stands in for rows near it that the sample missed.
        matrix[:size, :size] += (problem.lam + missed / 4) * support.gram
        matrix[size, size] += 1 / problem.n_rows + missed
        if not problem.settings.fit_intercept:
            matrix[size, :size] = 0
        matrix.flat[:: size + 2] *= 1 + 1e-12
        matrix.flat[: -1 : size + 2] += problem.lam * support.ridge
        self._factor, self.support = Cholesky(matrix, 0, pool), support

    def solve(self, support: Support, gradient: np.ndarray) -> np.ndarray:
        """Apply the inverse, for a gradient on the same vectors, moved or not."""
        if support is self.support:
            return self._factor.solve(gradient)
        old, new, gradient = self.support.factor, support.factor, gradient.copy()
        gradient[:, :-1] = old.multiply(new.divide(gradient[:, :-1]))
        step = self._factor.solve(gradient)
        inside = old.multiply(step[:, :-1], transposed=True)
        step[:, :-1] = new.divide(inside, transposed=True)
        return step
