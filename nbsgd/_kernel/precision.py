"""Whether float32 is safe. Every such decision is made here.

Float32 kernel values are about twice as fast. A matrix that is inverted or factorised,
and the exact solver's last check of all rows, are in float64 whatever is said here.
"""

from typing import Any

import numpy as np

from nbsgd._core.base.rows import Rows
from nbsgd._core.kernel.kernels import Kernel
from nbsgd._core.kernel.products import row_terms

_EPS = np.finfo(np.float32).eps
# Rounding errs an exponent by about eps * term: at most 2.5e-4.
_LARGEST_TERM = 2048.0
# Kernel values and coefficients whose products neither overflow nor vanish.
_FACTOR_RANGE = (1e-12, 1e12)
# Steps and targets of these sizes keep sums far from overflow and underflow.
_STEP_RANGE = (1e-7, 1e7)
# The rounding error that a score may have, relative to typical scores.
_SCORE_ERROR = 2e-3
# Above this product of a bound and k(x, x), good dual steps look like bad ones.
_LARGEST_DUAL_STEP = 1e4


def is_near_centre(
    kernel: Kernel, rows: Rows, chosen: np.ndarray | None = None
) -> np.ndarray:
    """Mark the rows whose radial kernel values are accurate."""
    return row_terms(kernel, rows, chosen) <= _LARGEST_TERM


def factor_suits_single(size: float) -> bool:
    """Whether kernel values or coefficients up to this size may be multiplied."""
    return bool(_FACTOR_RANGE[0] < size < _FACTOR_RANGE[1])


def steps_suit_single(size: Any) -> Any:
    """Whether SGD may sum steps or targets of this size, or of each of these."""
    return (_STEP_RANGE[0] < size) & (size < _STEP_RANGE[1])


def sum_suits_single(terms_norm: float, typical_score: float) -> bool:
    """Whether a score survives rounding, given the 2-norm of its terms."""
    return bool(_EPS * terms_norm <= _SCORE_ERROR * typical_score)


def dual_suits_single(reach: float) -> bool:
    """Whether SMO can work where a bound times k(x, x) is up to `reach`."""
    return reach <= _LARGEST_DUAL_STEP
