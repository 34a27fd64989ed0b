"""A kernel's parameters, and how to compute it for given data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from nbsgd._common.arrays import to_dense
from nbsgd._common.features import Matrix, check_magnitudes
from nbsgd._common.parameters import ParameterError
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.kernels import Kernel
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.products import kernel_matrix, row_terms
from nbsgd._io.constraints import Count, NonNegative
from nbsgd._io.fields import stored
from nbsgd._kernel.precision import factor_suits_float32, rows_suit_float32

RADIAL_KERNELS = ("rbf", "laplacian")
KERNELS = (*RADIAL_KERNELS, "poly", "linear")

_EXACT_KERNELS = (*KERNELS, "sigmoid", "precomputed")

_SAMPLE_ROWS = 127
# Sparse data goes into inverted lists when it is both this wide and this empty.
_WIDE_COLUMNS = 1024
_WIDE_DENSITY = 0.05
_LARGEST_DIAGONAL = 1e100


@stored("KernelSpec")
@dataclass(frozen=True)
class KernelSpec:
    """A kernel with a numeric gamma.

    Beside the `KERNELS` of the core, the exact solvers take "sigmoid", "precomputed"
    and a function as its `name`.
    """

    name: Any
    gamma: NonNegative
    degree: Count = 3
    coef0: float = 0.0

    def validate(self) -> None:
        check_kernel(self.name)

    @property
    def is_supplied(self) -> bool:
        """Whether its values come from X or from `function`, and not from the core."""
        return self.name not in KERNELS

    @property
    def function(self) -> Callable[..., Any] | None:
        """What computes a kernel that the core does not."""
        if self.name == "sigmoid":
            return self._sigmoid
        return self.name if callable(self.name) else None

    @property
    def is_radial(self) -> bool:
        """Whether the kernel depends on differences alone, with k(x, x) = 1."""
        return self.name in RADIAL_KERNELS

    @property
    def is_definite(self) -> bool:
        """False if some of its kernel matrices are known to be indefinite."""
        return self.name != "sigmoid" and (self.name != "poly" or self.coef0 >= 0)

    def build(
        self, X: Any, *, float32: bool, chosen: np.ndarray | None = None
    ) -> Kernel:
        """Build the kernel for rows like `X[chosen]`, in float32 if asked and safe."""
        sample = sample_rows(X, chosen)
        centre, wide = self.centre(sample), is_wide(sample)
        kernel = self.around(centre, float32=False, wide=wide)
        if not float32:
            self.largest_diagonal(kernel, X, chosen)
        elif self.suits_float32(kernel, X, chosen):
            return self.around(centre, float32=True, wide=wide)
        return kernel

    def suits_float32(
        self, kernel: Kernel, X: Any, chosen: np.ndarray | None = None
    ) -> bool:
        """Whether float32 would do for these rows. Refuses ones that overflow."""
        return self.terms_suit_float32(row_terms(kernel, Rows(X), chosen), X)

    def terms_suit_float32(self, terms: np.ndarray, X: Any) -> bool:
        """`suits_float32`, given the rows' terms (see `Batch.term`)."""
        if self.is_radial:
            return rows_suit_float32(terms)
        return factor_suits_float32(self.bound_values(terms, X))

    def around(self, centre: Any, *, float32: bool, wide: bool) -> Kernel:
        """Build the core's kernel with a given centre, precision and layout."""
        return Kernel(
            self.name, self.gamma, self.degree, self.coef0, centre, float32, wide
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
        """`largest_diagonal` of a kernel that is not radial, from the rows' terms."""
        largest = replace(self, coef0=abs(self.coef0)).diagonal(terms.max(initial=0.0))
        if not largest < _LARGEST_DIAGONAL:
            raise overflow_error(self.name, X)
        return float(largest)

    def diagonal(self, terms: Any) -> Any:
        """Return k(x, x) for rows of these terms, if the kernel is not radial."""
        with np.errstate(over="ignore"):
            sums = 2 * terms
            return (sums + self.coef0) ** self.degree if self.name == "poly" else sums

    def _sigmoid(self, first: Matrix, second: Matrix) -> np.ndarray:
        """``tanh(gamma x.z + coef0)``, from a polynomial kernel of degree one."""
        affine = KernelSpec("poly", self.gamma, 1, self.coef0)
        panel = make_panel(affine.build(second, float32=False), Rows(second))
        return np.tanh(kernel_matrix(panel, Rows(first), ThreadPool(1)))


def check_kernel(kernel: Any) -> Any:
    """Return a kernel's name or a callable, or raise."""
    if callable(kernel):
        return kernel
    if isinstance(kernel, str) and kernel in _EXACT_KERNELS:
        return kernel
    raise ParameterError(
        f"kernel must be one of {', '.join(map(repr, _EXACT_KERNELS))} or a callable; "
        f"got {kernel!r}."
    )


def call_kernel(
    kernel: Callable[..., Any],
    first: Any,
    second: Any,
    shape: tuple[int, int] | None = None,
) -> np.ndarray:
    """Return a kernel function's checked values. Only matrices need no `shape`."""
    values = to_dense(kernel(first, second))
    shape = shape or (first.shape[0], second.shape[0])
    if values.shape != shape:
        raise ValueError(
            "kernel(A, B) must return one value for each row of A and row of B: "
            f"shape {shape}, not {values.shape}."
        )
    check_magnitudes(values, "The result of kernel")
    return values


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
    indices = np.arange(count) * n_rows // max(count, 1)
    return X[indices if chosen is None else chosen[indices]]


def is_wide(X: Any) -> bool:
    """Whether vectors like these rows must be stored sparsely."""
    n_rows, n_features = X.shape
    return bool(
        sp.issparse(X)
        and n_features > _WIDE_COLUMNS
        and X.nnz <= _WIDE_DENSITY * n_rows * n_features
    )
