"""Whether float32 is safe. Every such decision is made here.

Float32 kernel values are about twice as fast. A matrix that is inverted or factorised
is in float64 whatever is said here. So is the exact solver's final check, of all rows
but those that a worst-case bound on the rounding proves to have no loss.
"""

from typing import Any

import numpy as np

from nbsgd._core.base.rows import Rows
from nbsgd._core.kernel.kernels import Kernel
from nbsgd._core.kernel.products import row_terms

_EPS = np.finfo(np.float32).eps
# Rounding errs a radial kernel's exponent by about eps times a row's term, which is its
# squared distance from the centre in kernel widths. That is 2.5e-4 for a near row, and
# 1% for the farthest allowed.
_NEAR_TERM = 2.0**11
_FARTHEST_TERM = 2.0**16
_FAR_SHARE = 0.01
# Kernel values and coefficients whose products neither overflow nor vanish.
_FACTOR_RANGE = (1e-12, 1e12)
# Steps and targets of these sizes keep sums far from overflow and underflow.
_STEP_RANGE = (1e-7, 1e7)
# The rounding error that a score may have, as a share of the margin. It is compared
# with a root mean square, which the worst of many rows exceeds a few times over.
_SCORE_ERROR = 2e-3
# Above this product of a bound and k(x, x), good dual steps look like bad ones.
_LARGEST_DUAL_STEP = 1e4


def is_near_centre(
    kernel: Kernel, rows: Rows, chosen: np.ndarray | None = None
) -> np.ndarray:
    """Mark the rows whose radial kernel values are accurate."""
    return row_terms(kernel, rows, chosen) <= _NEAR_TERM


def rows_suit_float32(terms: np.ndarray) -> bool:
    """Whether a radial kernel may be trained on rows of these terms."""
    n_far = np.count_nonzero(terms > _NEAR_TERM)
    return bool(n_far <= _FAR_SHARE * len(terms) and (terms <= _FARTHEST_TERM).all())


def factor_suits_float32(size: float) -> bool:
    """Whether kernel values or coefficients up to this size may be multiplied."""
    return bool(_FACTOR_RANGE[0] < size < _FACTOR_RANGE[1])


def steps_suit_float32(size: Any) -> Any:
    """Whether SGD may sum steps or targets of this size, or of each of these."""
    return (_STEP_RANGE[0] < size) & (size < _STEP_RANGE[1])


def kernel_suits_float32(is_radial: bool) -> bool:
    """Whether a primal solver may end on float32 values of this kind of kernel.

    In the others, one large or offset column can make up nearly all of each value.
    """
    return is_radial


def sum_suits_float32(terms_norm: float, margin: float) -> bool:
    """Whether a score survives rounding, given the 2-norm of its terms."""
    return bool(_EPS * terms_norm <= _SCORE_ERROR * margin)


def largest_safe_size(coef: np.ndarray, sizes: np.ndarray, margin: np.ndarray) -> float:
    """Return the largest size of a row whose scores by an expansion survive rounding.

    A kernel value errs by eps times the sizes of its row and of its vector, as
    `rounding_sizes` gives them. The errors are independent, so they add as squares.
    """
    if not (
        factor_suits_float32(np.abs(coef).max(initial=0.0))
        and factor_suits_float32(sizes.max(initial=0.0) ** 2)
    ):
        return 0.0
    errors = _EPS * np.linalg.norm(coef * sizes, axis=1)
    limits = _SCORE_ERROR * margin[errors > 0] / errors[errors > 0]
    return float(limits.min(initial=np.sqrt(_FACTOR_RANGE[1])))


def rounding_sizes(terms: np.ndarray, degree: int | None, coef0: float) -> np.ndarray:
    """Return what rows of these terms contribute to the error of a kernel value.

    For a radial kernel, whose `degree` is None, the value k errs by
    ``eps k (t_x + t_z) ln 2``. As k falls with the distance from x to z, that is below
    ``eps (1 + 2 t_z)`` wherever x is: only the vector has a size, and a row counts
    as 1. A polynomial errs by ``eps degree (s_x s_z)^(degree / 2)``, where
    ``s = 2 t + |coef0|``.
    """
    if degree is None:
        return 1 + 2 * terms
    with np.errstate(over="ignore"):
        return np.sqrt(max(degree, 1) * (2 * terms + abs(coef0)) ** degree)


def error_suits_float32(error: np.ndarray, margin: np.ndarray) -> bool:
    """Whether measured errors of scores are small, output by output."""
    return bool((np.abs(error) <= _SCORE_ERROR * margin).all())


def dual_suits_float32(largest: float) -> bool:
    """Whether SMO can work where a bound times k(x, x) is up to `largest`."""
    return largest <= _LARGEST_DUAL_STEP
