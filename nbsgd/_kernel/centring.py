"""The linear kernel on columns far from zero, such as a timestamp.

With an intercept the dual coefficients sum to zero, so ``w = sum(c (x - centre))`` for
any centre. Without one, the rounding in a score grows as the square of the offset.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nbsgd._common.arrays import to_dense
from nbsgd._common.features import Matrix
from nbsgd._kernel.spec import KernelSpec, sample_rows

# A column within so many spreads of zero costs three digits at most, and no copy.
_FAR_SPREADS = 32
# Beside an intercept, a sum below this share of the coefficients is the solver's drift.
# Without one, a sum that small may stand in for it, so only rounding counts as zero.
_DRIFT, _ROUNDING = 1e-6, 1e-15


def far_centre(X: Matrix, chosen: np.ndarray | None = None) -> sparse.csr_array:
    """Return one row with the medians of the far columns of `X[chosen]`, if any."""
    sample = sample_rows(X, chosen)
    centre = sparse.csr_array(KernelSpec("rbf", 1.0).centre(sample), dtype=np.float64)
    if centre.nnz:
        spread = np.median(to_dense(abs(centred(sample, centre)).max(axis=1)))
        centre.data[np.abs(centre.data) / _FAR_SPREADS <= spread] = 0
        centre.eliminate_zeros()
    return centre


def centred(X: Any, centre: sparse.csr_array) -> Matrix:
    """Subtract the centre from each row, in float64. Sparse rows stay sparse."""
    if not centre.nnz:
        return X
    if isinstance(X, np.ndarray):
        return np.subtract(X, centre.toarray(), order="C")
    return sparse.csr_array(X) - centre[np.zeros(X.shape[0], np.intp)]


def sums_to_zero(coef: Any, intercept: np.ndarray) -> bool:
    """Whether each row of `coef` gives the same w from centred vectors."""
    share = _DRIFT if intercept.any() else _ROUNDING
    return bool((np.abs(coef.sum(axis=1)) <= share * abs(coef).sum(axis=1)).all())


def scores_at(point: sparse.csr_array, vectors: Matrix, coef: Any) -> np.ndarray:
    """Return ``w.point`` for each row of `coef`, which must sum to zero.

    The point multiplies w's rounding, so w is summed exactly as the models sum it.
    """
    columns = to_dense(centred(vectors, far_centre(vectors))[:, point.indices])
    return sparse.csr_array(coef) @ columns @ point.data
