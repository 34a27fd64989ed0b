"""An inverse Hessian that is cheap to apply, and is shared by all outputs."""

import numpy as np

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._solvers.linear.sums import WeightSums
from nbsgd._solvers.primal.cholesky import Cholesky
from nbsgd._solvers.primal.problem import PrimalProblem

_MOST_FACTORISED = 2048  # columns; beyond, only the diagonal is kept
_ROWS_PER_COLUMN, _LEAST_ROWS = 8, 2048
# In text, the frequent words' variances overstate the curvature that L-BFGS has left
# to learn. LIBLINEAR damps its diagonal likewise.
_DIAGONAL_SHARE = 0.1
_ROUNDING = 1e-13  # of the diagonal, which keeps the Hessian positive definite


class Preconditioner:
    """A sampled Hessian's factor, or for many columns the centred rows' diagonal."""

    def __init__(
        self, problem: PrimalProblem, sums: WeightSums, pool: ThreadPool
    ) -> None:
        width, self._has_intercept = len(sums.columns), problem.settings.fit_intercept
        self.is_diagonal = problem.space.wide or width > _MOST_FACTORISED
        n_samples = (
            0 if self.is_diagonal else max(_ROWS_PER_COLUMN * width, _LEAST_ROWS)
        )
        self._total, moments, hessian = sums.curvature(n_samples)
        self._mean, self._variance = both = np.zeros((2, width))
        both[:, moments.columns] = moments.mean, moments.variance
        if problem.space.is_shifted:
            self._mean -= problem.space.centre[0]
        if not self._has_intercept:
            self._variance += self._mean**2
            self._mean[:] = 0
        diagonal = self._total * self._variance
        if self.is_diagonal:
            self._inverse = 1 / (problem.lam + _DIAGONAL_SHARE * diagonal)
            return
        # A rare column that the sample has missed gets its true curvature.
        missed = np.maximum(diagonal - 4 * hessian.diagonal()[:-1], 0)
        ridge = np.r_[problem.lam + missed, 0] + _ROUNDING * hessian.diagonal()
        hessian[-1, :-1] *= self._has_intercept
        self._factor = Cholesky(hessian, ridge, pool)

    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        if not self.is_diagonal:
            return self._factor.solve(gradient)
        pull = gradient[:, -1:]
        step = (gradient[:, :-1] - pull * self._mean) * self._inverse
        shift = pull / (_DIAGONAL_SHARE * self._total) - step @ self._mean[:, None]
        return np.hstack([step, shift])

    def rms_score(self, model: np.ndarray) -> float:
        """Estimate the deviation of the scores, as if the columns were independent."""
        return float(np.sqrt(np.sum(model[:, :-1] ** 2 @ self._variance)))
