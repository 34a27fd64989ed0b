"""The leave-one-out loss of kernel ridge regression on a block, and its gradient.

It stands in for the SVM's held-out loss, which has no gradient. With
``A = (K + 1 + ridge / weight)^-1`` and ``alpha = A Y``, row i's residual when it is
left out is ``alpha_i / A_ii`` (Rasmussen and Williams 2006, section 5.4.2). When
the rows g of a part are left out together, theirs are ``(A_gg)^-1 alpha_g``.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from nbsgd._common.features import Matrix
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.metric import signed_sums
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.products import kernel_matrix
from nbsgd._kernel.spec import KernelSpec

_DIRECT_SIZE = 48  # up to this size, halving a matrix gains nothing
_TINY = 1e-30  # smaller kernel values would only make slow subnormal products


class LeaveOneOut:
    """Kernel ridge regression with gamma = 1, on `rows` with a ridge for each.

    Rows with the same number in `parts` are left out together, unless that is all.
    """

    def __init__(
        self,
        kernel: str,
        rows: Matrix,
        targets: np.ndarray,
        ridges: np.ndarray,
        parts: np.ndarray | None = None,
    ) -> None:
        packed = Rows(rows)
        panel = make_panel(KernelSpec(kernel, 1.0).build(rows, float32=False), packed)
        self._gram = np.maximum(kernel_matrix(panel, packed, ThreadPool(1)), _TINY)
        matrix = self._gram + 1  # the constant stands for an intercept
        matrix.flat[:: len(matrix) + 1] += ridges
        factor = _inverse_factor(matrix)
        self._inverse, self._ridges = factor.T @ factor, ridges
        self._alpha = self._inverse @ targets
        self._is_joined = None
        if parts is not None and 1 < len(np.unique(parts)) < len(parts):
            self._is_joined = parts[:, None] == parts
            self._part_factor = _inverse_factor(self._inverse * self._is_joined)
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
        return KernelGradient(by_matrix * self._gram, self._gram, by_log_ridge)


class KernelGradient(NamedTuple):
    """A loss's gradient by the logarithms of the kernel's values and of the ridge."""

    by_log_gram: np.ndarray
    gram: np.ndarray
    by_log_ridge: float

    def by_log_scale(self, kernel: str) -> float:
        """By the logarithm of a factor on all rows."""
        power = 2 if kernel == "rbf" else 1
        return power * float(np.vdot(self.by_log_gram, np.log(self.gram)))

    def by_rows(
        self, kernel: str, rows: np.ndarray, is_binary: np.ndarray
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


def _inverse_factor(matrix: np.ndarray) -> np.ndarray:
    """Invert the Cholesky factor by halves. SciPy's routines would hold the GIL."""
    if len(matrix) <= _DIRECT_SIZE:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    half = len(matrix) // 2
    factor = np.zeros_like(matrix)
    factor[:half, :half] = first = _inverse_factor(matrix[:half, :half])
    below = matrix[half:, :half] @ first.T
    second = _inverse_factor(matrix[half:, half:] - below @ below.T)
    factor[half:, half:], factor[half:, :half] = second, -second @ (below @ first)
    return factor
