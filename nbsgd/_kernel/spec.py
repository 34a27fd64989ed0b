"""A kernel's parameters, and how to compute it for given data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from nbsgd._core.base.rows import Rows
from nbsgd._core.kernel.kernels import Kernel
from nbsgd._core.kernel.products import row_terms
from nbsgd._kernel.precision import factor_suits_single, rows_suit_single

RADIAL_KERNELS = ("rbf", "laplacian")
KERNELS = (*RADIAL_KERNELS, "poly", "linear")

_SAMPLE_ROWS = 127
# Sparse data goes into inverted lists when it is both this wide and this empty.
_WIDE_COLUMNS = 1024
_WIDE_DENSITY = 0.05
_LARGEST_DIAGONAL = 1e100


@dataclass(frozen=True)
class KernelSpec:
    """One of the built-in kernels, with a numeric gamma."""

    name: str
    gamma: float
    degree: int = 3
    coef0: float = 0.0

    @property
    def is_radial(self) -> bool:
        """Whether the kernel depends on differences alone, with k(x, x) = 1."""
        return self.name in RADIAL_KERNELS

    @property
    def is_definite(self) -> bool:
        """Whether every kernel matrix is positive semi-definite."""
        return self.name != "poly" or self.coef0 >= 0

    def build(
        self, X: Any, *, single: bool, chosen: np.ndarray | None = None
    ) -> Kernel:
        """Prepare for rows like `X[chosen]`, in float32 if asked and safe."""
        sample = sample_rows(X, chosen)
        centre, wide = self.centre(sample), is_wide(sample)
        kernel = self.around(centre, single=False, wide=wide)
        if not single:
            self.largest_diagonal(kernel, X, chosen)
        elif self.suits_single(kernel, X, chosen):
            return self.around(centre, single=True, wide=wide)
        return kernel

    def suits_single(
        self, kernel: Kernel, X: Any, chosen: np.ndarray | None = None
    ) -> bool:
        """Whether float32 would do for these rows. Refuses ones that overflow."""
        return self.terms_suit_single(row_terms(kernel, Rows(X), chosen), X)

    def terms_suit_single(self, terms: np.ndarray, X: Any) -> bool:
        """The same for those rows of X that have these terms."""
        if self.is_radial:
            return rows_suit_single(terms)
        return factor_suits_single(self.bound_values(terms, X))

    def around(self, centre: Any, *, single: bool, wide: bool) -> Kernel:
        """Prepare with choices that were made before."""
        return Kernel(
            self.name, self.gamma, self.degree, self.coef0, centre, single, wide
        )

    def centre(self, sample: Any) -> Any:
        """Each column's median, so that a mostly zero column keeps its zeros."""
        n_rows, n_features = sample.shape
        if not self.is_radial or n_rows == 0:
            return sp.csr_array((1, n_features))
        if not sp.issparse(sample):
            return np.sort(sample, axis=0)[None, n_rows // 2]
        columns, counts = np.unique(sample.indices, return_counts=True)
        columns = columns[2 * counts >= n_rows]
        if not len(columns):
            return sp.csr_array((1, n_features))
        chosen = np.isin(sample.indices, columns)
        values = np.zeros((n_rows, len(columns)))
        rows = np.repeat(np.arange(n_rows), np.diff(sample.indptr))[chosen]
        values[rows, columns.searchsorted(sample.indices[chosen])] = sample.data[chosen]
        medians = self.centre(values)[0]
        return sp.csr_array((medians, columns, [0, len(columns)]), (1, n_features))

    def largest_diagonal(
        self, kernel: Kernel, X: Any, chosen: np.ndarray | None = None
    ) -> float:
        """Bound the kernel's values on these rows, and refuse ones that overflow."""
        if self.is_radial:
            return 1.0
        return self.bound_values(row_terms(kernel, Rows(X), chosen), X)

    def bound_values(self, terms: np.ndarray, X: Any) -> float:
        """The same for a kernel that is not radial, given the rows' terms."""
        largest = replace(self, coef0=abs(self.coef0)).diagonal(terms.max(initial=0.0))
        if not largest < _LARGEST_DIAGONAL:
            raise overflow_error(self.name, X)
        return float(largest)

    def diagonal(self, terms: Any) -> Any:
        """Return k(x, x) for rows of these terms, if the kernel is not radial."""
        with np.errstate(over="ignore"):
            sums = 2 * terms
            return (sums + self.coef0) ** self.degree if self.name == "poly" else sums


def overflow_error(kernel_name: str, X: Any) -> ValueError:
    """Explain kernel values that are too large."""
    return ValueError(
        f"The {kernel_name} kernel overflows on X, whose largest value is in column "
        f"{_largest_column(X)}. Scale the features, for example with StandardScaler, "
        "or lower gamma or degree."
    )


def _largest_column(X: Any) -> int:
    if sp.issparse(X):
        return int(X.indices[np.abs(X.data).argmax()]) if X.nnz else 0
    return int(np.maximum(X.max(axis=0), -X.min(axis=0)).argmax())


def sample_rows(X: Any, chosen: np.ndarray | None = None) -> Any:
    """Copy a few evenly spread rows of `X[chosen]`."""
    n_rows = X.shape[0] if chosen is None else len(chosen)
    count = min(n_rows, _SAMPLE_ROWS)
    places = np.arange(count) * n_rows // max(count, 1)
    return X[places if chosen is None else chosen[places]]


def is_wide(X: Any) -> bool:
    """Whether vectors like these rows must be stored sparsely."""
    n_rows, n_features = X.shape
    return bool(
        sp.issparse(X)
        and n_features > _WIDE_COLUMNS
        and X.nnz <= _WIDE_DENSITY * n_rows * n_features
    )
