"""Where a problem's kernel values come from.

Short rows are faster to compute than to fetch, so only dear values are cached: those
of long rows, and those that the caller supplies.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from nbsgd._common.features import Matrix, check_magnitudes
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.dual.cache import CachedGram
from nbsgd._core.dual.gram import ComputedGram, Gram
from nbsgd._core.dual.linear import LinearGram
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.products import kernel_matrix, row_terms
from nbsgd._exact.solver.problem import TrainingSet
from nbsgd._exact.solver.settings import KernelChoice
from nbsgd._kernel.spec import KernelSpec, sample_rows

Poll: TypeAlias = Callable[[], bool]

_DEAR_ENTRIES = 100  # non-zero features a row, from which caching pays
_EXP_COST = 16  # in multiply-adds
_POSTING_COST = 256
_CACHED_SHARE = 1 / 4  # of the columns; a smaller cache would only churn
_DIAGONAL_ROWS = 64
# With these, no sum of squares in the objective overflows.
_LARGEST_SCORE = 1e140


class BuiltInKernel:
    """One of the library's kernels on a training set."""

    def __init__(self, spec: KernelSpec, data: TrainingSet) -> None:
        self.spec, self.rows = spec, Rows(data.X)
        self.n_features = data.X.shape[1]
        self._X, self._present = data.X, data.present
        self.exact = spec.build(data.X, single=False, chosen=data.present)
        self.diagonal = np.ones(len(data.y))
        if not spec.is_radial:
            self.diagonal = row_terms(self.exact, self.rows, None, True)
        sample = sample_rows(data.X, data.present)
        self._entries = len(sample.nonzero()[0]) // sample.shape[0]

    @cached_property
    def _fast(self) -> Any:
        return self.spec.build(self._X, single=True, chosen=self._present)

    def grams(
        self, positions: np.ndarray, pool: ThreadPool, poll: Poll, cache_bytes: int
    ) -> list[Gram]:
        """Return the float64 matrix, and then a faster, rougher one if there is one."""
        wide = self.exact.wide
        capacity = cache_bytes // (8 * len(positions))
        is_linear = self.spec.name == "linear"
        is_dear = not is_linear and (wide or self._entries >= _DEAR_ENTRIES)
        if is_dear and capacity >= _CACHED_SHARE * len(positions):
            source = self._source(positions, pool)
            return [CachedGram(source, capacity, positions, pool, poll, shareable=True)]
        kind = LinearGram if is_linear else ComputedGram
        cost = self._entries + (_POSTING_COST if wide else _EXP_COST)
        kernels = [self.exact, self._fast] if self._fast.single else [self.exact]
        return [kind(k, self.rows, positions, pool, poll, cost) for k in kernels]

    def _source(
        self, positions: np.ndarray, pool: ThreadPool
    ) -> Callable[..., np.ndarray]:
        whole = make_panel(self.exact, self.rows, positions)

        def block(first: np.ndarray, packed: np.ndarray) -> np.ndarray:
            panel = make_panel(self.exact, self.rows, positions[packed])
            return kernel_matrix(panel, self.rows, pool, positions[first])

        def source(columns: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
            if rows is None:  # the pool's threads are the callers
                return kernel_matrix(
                    whole, self.rows, ThreadPool(1), positions[columns]
                )
            if len(columns) < len(rows):  # one thread packs the panel: keep it small
                return block(rows, columns).T
            return block(columns, rows)

        return source


class SuppliedKernel:
    """The caller's kernel: a function, or X itself as a precomputed matrix."""

    def __init__(self, kernel: Any, data: TrainingSet) -> None:
        self._kernel, self._X, self.n_features = kernel, data.X, data.X.shape[1]
        if not callable(kernel):
            self.diagonal = data.X.diagonal().astype(np.float64)
            return
        self.diagonal = np.zeros(len(data.y))
        for start in range(0, len(data.present), _DIAGONAL_ROWS):
            rows = data.present[start : start + _DIAGONAL_ROWS]
            block = data.X[rows]
            self.diagonal[rows] = call_kernel(kernel, block, block).diagonal()

    def grams(
        self, positions: np.ndarray, pool: ThreadPool, poll: Poll, cache_bytes: int
    ) -> list[Gram]:
        """Return the float64 matrix, as the only one."""
        X, kernel = self._X, self._kernel
        whole = cache(lambda: X if len(positions) == X.shape[0] else X[positions])

        def source(columns: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
            chosen = positions if rows is None else positions[rows]
            if not callable(kernel):
                return to_dense(X[np.ix_(positions[columns], chosen)])
            others = whole() if rows is None else X[chosen]
            return call_kernel(kernel, X[positions[columns]], others)

        capacity = cache_bytes // (8 * len(positions))
        return [CachedGram(source, capacity, positions, pool, poll, shareable=False)]


KernelSource: TypeAlias = BuiltInKernel | SuppliedKernel


def kernel_source(
    data: TrainingSet, kernel: KernelChoice, largest_C: float
) -> KernelSource:
    """Prepare the kernel for a training set, and refuse a problem that overflows."""
    if kernel.name == "precomputed" and data.X.shape[0] != data.X.shape[1]:
        raise ValueError(
            "With kernel='precomputed', X must be the square matrix of kernel values "
            f"between the training rows, but it has shape {data.X.shape}."
        )
    source = (
        SuppliedKernel(kernel.name, data)
        if kernel.is_supplied
        else BuiltInKernel(kernel.spec, data)
    )
    largest = max(1.0, float(np.abs(source.diagonal[data.present]).max()))
    if not largest_C * float(data.weight.sum()) * largest < _LARGEST_SCORE:
        raise ValueError(
            f"C={largest_C:g} overflows with these weights and kernel values. Lower C, "
            "or scale X and the weights down."
        )
    return source


def call_kernel(kernel: Callable[..., Any], first: Matrix, second: Matrix) -> Any:
    """Return the checked values of the caller's kernel function."""
    values = to_dense(kernel(first, second))
    shape = (first.shape[0], second.shape[0])
    if values.shape != shape:
        raise ValueError(
            "kernel(A, B) must return one value for each row of A and row of B: "
            f"shape {shape}, not {values.shape}."
        )
    check_magnitudes(values, "The result of kernel")
    return values


def to_dense(values: Any) -> np.ndarray:
    """Return kernel values as a C-ordered float64 array."""
    values = values.toarray() if sparse.issparse(values) else values
    return np.asarray(values, dtype=np.float64, order="C")
