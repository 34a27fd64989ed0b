"""The leave-one-out loss of kernel ridge regression on a block, and its gradient.

It stands in for the SVM's held-out loss, which has no gradient. With
``A = (K + 1 + ridge / weight)^-1`` and ``alpha = A Y``, row i's residual when it is
left out is ``alpha_i / A_ii`` (Rasmussen and Williams 2006, section 5.4.2). When
the rows g of a part are left out together, theirs are ``(A_gg)^-1 alpha_g``.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from nbsgd._common.features import Matrix
from nbsgd._core.kernel.metric import signed_sums
from nbsgd._kernel.matrices import KernelMatrix, SquaredDistances, distance_powers
from nbsgd._kernel.spec import KernelSpec
from nbsgd._solvers.primal.cholesky import inverse_factor

_SAME_ROW = 1e-7  # a squared distance, below which the kernel's cusp has no gradient
_TINY = 1e-30  # smaller kernel values would only make slow subnormal products


class LeaveOneOut:
    """Kernel ridge regression with gamma = 1, on `rows` with a ridge for each.

    Rows with the same number in `parts` are left out together, unless that is all.
    An `exponent` takes the place of the RBF kernel's square.
    """

    def __init__(
        self,
        kernel: str,
        rows: Matrix,
        targets: np.ndarray,
        ridges: np.ndarray,
        parts: np.ndarray | None = None,
        exponent: float | None = None,
    ) -> None:
        self._exponent = exponent
        if exponent is None:
            gram = KernelMatrix(KernelSpec(kernel, 1.0), rows)(rows)
            self._gram = np.maximum(gram, _TINY)
        else:
            assert isinstance(rows, np.ndarray)
            self._squares = SquaredDistances(rows)(rows)
            self._powers = distance_powers(self._squares, exponent)
            self._gram = np.exp(-self._powers)
        # The constant stands for an intercept.
        factor = inverse_factor(np.add(self._gram, 1, dtype=np.float64), ridges)
        self._inverse, self._ridges = factor.T @ factor, ridges
        self._alpha = self._inverse @ targets
        self._is_joined = None
        if parts is not None and 1 < len(np.unique(parts)) < len(parts):
            self._is_joined = parts[:, None] == parts
            self._part_factor = inverse_factor(self._inverse * self._is_joined, 0)
        self.residuals = self._solve_parts(self._alpha)

    def _solve_parts(self, values: np.ndarray) -> np.ndarray:
        """Multiply each part's rows by the inverse of its block of A."""
        if self._is_joined is None:
            return values / self._inverse.diagonal()[:, None]
        return self._part_factor.T @ (self._part_factor @ values)

    def gradient(self, by_residual: np.ndarray) -> "KernelGradient":
        """Carry a loss's gradient by the residuals back to the kernel and ridge."""
        by_alpha = self._solve_parts(by_residual)
        # dA = -A dK A. These products only steer a step, so float32 is enough.
        inverse = self._inverse.astype(np.float32)
        if self._is_joined is None:
            by_diagonal = -(by_alpha * self.residuals).sum(axis=1)
            through = inverse * by_diagonal.astype(np.float32)
        else:
            by_blocks = -(by_alpha @ self.residuals.T) * self._is_joined / 2
            through = inverse @ (by_blocks + by_blocks.T).astype(np.float32)
        pulled = self._inverse @ by_alpha / 2
        left = np.hstack([through, pulled, self._alpha], dtype=np.float32)
        right = np.hstack([inverse, self._alpha, pulled], dtype=np.float32)
        by_matrix = -left @ right.T
        by_log_ridge = float(by_matrix.diagonal() @ self._ridges)
        np.fill_diagonal(by_matrix, 0)
        by_log_gram, by_exponent = by_matrix * self._gram, 0.0
        if self._exponent is not None:  # log k = -(r^2)^(exponent / 2)
            by_log_gram *= self._powers * (self._squares > _SAME_ROW)
            by_exponent = -float(np.vdot(by_log_gram, np.log(self._squares))) / 2
            by_log_gram *= np.float32(self._exponent / 2) / self._squares
        return KernelGradient(by_log_gram, self._gram, by_log_ridge, by_exponent)


class KernelGradient(NamedTuple):
    """A loss's gradient by the logarithms of the kernel's values and of the ridge.

    With an exponent, `by_log_gram` is by minus the squared distances, as without one.
    """

    by_log_gram: np.ndarray
    gram: np.ndarray
    by_log_ridge: float
    by_exponent: float

    def by_log_scale(self, kernel: str) -> float:
        """By the logarithm of a factor on all rows."""
        power = 2 if kernel == "rbf" else 1
        return power * float(np.vdot(self.by_log_gram, np.log(self.gram)))

    def by_rows(
        self, kernel: str, rows: np.ndarray, is_binary: Any = None
    ) -> np.ndarray:
        """By each entry of the rows. Columns that are `is_binary` have two values."""
        weights = self.by_log_gram
        differences = weights.sum(axis=1)[:, None] * rows - weights @ rows
        if kernel == "rbf":
            return -4 * differences
        # Between two values, a difference's sign is the difference over their gap.
        signs = differences / np.maximum(np.ptp(rows, axis=0), _TINY)
        columns = np.ascontiguousarray(rows.T[~is_binary], np.float32)
        signs[:, ~is_binary] = signed_sums(weights.astype(np.float32), columns).T
        return -2 * signs


def log_loss_gradient(
    targets: np.ndarray, residuals: np.ndarray, weight: np.ndarray, sharpness: float
) -> tuple[np.ndarray, float]:
    """Differentiate a softmax's log loss by the residuals and the log sharpness."""
    scores = sharpness * (targets - residuals)
    errors = weight[:, None] * (softmax(scores, axis=1) - targets)
    return -sharpness * errors, float(np.vdot(errors, scores))
