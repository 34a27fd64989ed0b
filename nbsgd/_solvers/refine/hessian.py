"""A factorised Hessian, which preconditions on its own vectors and on moved ones.

The vectors are nearly dependent, so the Hessian in their coefficients changes fast as
they move. It changes slowly in the orthonormal basis that the Cholesky factor of their
kernel matrix defines, so it is transported through that basis.

Under an unbounded kernel it is summed in that basis too. Outlying rows and nearly
dependent vectors each spoil its condition, and float64 can bear only one of the two.
"""

import numpy as np

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._solvers.primal.cholesky import Cholesky
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.refine.row_sums import RowSums
from nbsgd._solvers.refine.support import Support

_ROWS_PER_VECTOR = 3
_LEAST_ROWS = 512
# The kernel matrix approximates this share of the unsampled curvature.
_UNSAMPLED_SHARE = 0.25
# Added to the diagonal, as a share of it, so that rounding leaves it positive definite.
# The key says whether the Hessian is whitened.
_ROUNDING = {False: 1e-12, True: 1e-14}


class Hessian:
    """For one output's [coef, intercept], from a sample of the rows last swept."""

    def __init__(
        self, problem: PrimalProblem, sums: RowSums, support: Support, pool: ThreadPool
    ) -> None:
        size, self.support = len(support.gram), support
        self._is_whitened = problem.space.is_unbounded
        n_samples = max(_ROWS_PER_VECTOR * size, _LEAST_ROWS)
        basis = support.factor if self._is_whitened else None
        matrix, unsampled = sums.hessian(n_samples, basis)
        matrix.flat[:: size + 2] *= 1 + _ROUNDING[self._is_whitened]
        if self._is_whitened:
            # A sample of dense rows covers every direction; one of sparse rows may not.
            damping = _UNSAMPLED_SHARE * unsampled * problem.space.wide
            matrix.flat[: -1 : size + 2] += problem.lam + damping
        else:
            matrix[:size, :size] += (
                problem.lam + _UNSAMPLED_SHARE * unsampled
            ) * support.gram
            matrix.flat[: -1 : size + 2] += problem.lam * support.ridge
        matrix[size, size] += 1 / problem.n_rows + unsampled
        if not problem.settings.fit_intercept:
            matrix[size, :size] = 0
        self._factor = Cholesky(matrix, 0, pool)

    def solve(self, support: Support, gradient: np.ndarray) -> np.ndarray:
        """Apply the inverse, for a gradient on the same vectors, moved or not."""
        if support is self.support and not self._is_whitened:
            return self._factor.solve(gradient)
        old, new, gradient = self.support.factor, support.factor, gradient.copy()
        inside = new.divide(gradient[:, :-1])
        gradient[:, :-1] = inside if self._is_whitened else old.multiply(inside)
        step = self._factor.solve(gradient)
        inside = step[:, :-1]
        if not self._is_whitened:
            inside = old.multiply(inside, transposed=True)
        step[:, :-1] = new.divide(inside, transposed=True)
        return step
