"""Where a problem's kernel values come from.

Short rows are faster to compute than to fetch, so only expensive values are cached:
those of long rows, and those that the user supplies.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from nbsgd._common.arrays import used_columns
from nbsgd._common.features import Matrix
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.dual.cache import ColumnCache
from nbsgd._core.dual.classes import ClassColumns, PairGram
from nbsgd._core.dual.computed import ComputedGram
from nbsgd._core.dual.gram import Gram
from nbsgd._core.dual.linear import LinearGram
from nbsgd._core.dual.pairs import PairMatrix
from nbsgd._core.dual.stored import StoredGram
from nbsgd._core.kernel.kernels import Kernel
from nbsgd._core.kernel.products import row_terms
from nbsgd._kernel.spec import KernelSpec, sample_rows
from nbsgd._solvers.dual.problem import DualProblems
from nbsgd._solvers.dual.rounding import RoundingBound
from nbsgd._solvers.dual.supplied import SuppliedKernel

Poll: TypeAlias = Callable[[], bool]

_EXPENSIVE_ENTRIES = 100  # non-zero features a row, from which caching pays
_EXP_COST = 16  # in multiply-adds
_SPARSE_COST = 2  # of an entry of a row whose zeros are skipped, likewise
_MIN_CACHED_COLUMNS = 256  # a smaller cache would only churn
_MIN_FLOAT32_ROWS = 256  # for fewer, float32 saves less than its check costs
# In a problem this small many rows become support vectors, so the whole matrix is
# computed at once.
_MAX_STORED_ROWS, _MAX_STORED_WORK = 560, 2e8
_SMALL_SAMPLE = 128  # up to this many rows, the sample is all of X
# Beyond this many rows, a cache is slower than recomputing for the linear kernel, which
# has coordinate descent, and for sparse rows of few entries.
_MAX_CHEAPLY_CACHED_ROWS, _EXPENSIVE_SPARSE_ENTRIES = 4096, 32
_SWEPT_COST = 16  # of an entry in a sweep's step, in cached values
_MIN_STRIP_COLUMNS, _MAX_STRIP_DENSITY = 256, 0.06
_FEW_COLUMNS = 1 << 16  # up to this width, unused columns are not worth dropping
# With scores below this, no sum of squares in the objective overflows.
_LARGEST_SCORE = 1e140


class BuiltInKernel:
    """One of the library's kernels on a training set.

    With `has_intercept`, the linear kernel's blocks are those of centred rows.
    """

    def __init__(
        self, spec: KernelSpec, data: DualProblems, *, has_intercept: bool
    ) -> None:
        X, self.spec, self._present = data.X, spec, data.present
        if not isinstance(X, np.ndarray) and X.shape[1] > max(X.nnz, _FEW_COLUMNS):
            X = used_columns(X)[0]
        self._data = data
        self._classes: dict[Kernel, list[ClassColumns]] = {}
        self._X, self.rows, self.n_features = X, Rows(X), X.shape[1]
        is_sample = len(self._present) == X.shape[0] <= _SMALL_SAMPLE
        sample = X if is_sample else sample_rows(X, data.present)
        self._wide, self.is_linear = _suits_strips(sample), spec.name == "linear"
        stored = sample if isinstance(sample, np.ndarray) else sample.data
        self.n_entries = np.count_nonzero(stored) // sample.shape[0]
        self.is_expensive = self._wide or self.n_entries >= _EXPENSIVE_ENTRIES
        self._centre = (
            spec.centre(sample) if spec.is_radial else np.zeros((1, X.shape[1]))
        )
        self._exact = self._blocks = self._around(float32=False)
        self.diagonal = self.block_diagonal = np.ones(len(data.y))
        if not spec.is_radial:
            terms = row_terms(self._exact, self.rows)
            spec.bound_values(terms[data.present], data.X)
            self.diagonal = self.block_diagonal = spec.diagonal(terms)
            self._terms = terms
        if self.is_linear and has_intercept and not self._wide:
            self._centre = replace(spec, name="rbf").centre(sample)
            self._blocks = self._around(float32=False)
            self._terms = row_terms(self._blocks, self.rows)
            self.block_diagonal = spec.diagonal(self._terms)

    def grams(
        self, positions: np.ndarray, pool: ThreadPool, poll: Poll, cache_bytes: int
    ) -> list[Gram]:
        """Return the float64 matrix, followed by a float32 one where that is safe.

        Those of the linear kernel may be centred: take products from `computed`.
        """
        n_rows = len(positions)
        if self._stores(n_rows, cache_bytes):
            matrix = self.matrix(positions, pool, poll)
            return [StoredGram(matrix, np.arange(n_rows), pool, poll)]
        if self._caches(n_rows, cache_bytes):
            return self.cached(positions, pool, poll, cache_bytes)
        kind = LinearGram if self.is_linear else ComputedGram
        return [
            kind(kernel, self.rows, positions, pool, poll, self.cost)
            for kernel in self._kernels(n_rows)
        ]

    def cached(
        self, positions: np.ndarray, pool: ThreadPool, poll: Poll, cache_bytes: int
    ) -> list[Gram]:
        """Return what `grams` does, each behind a cache."""
        kernels = self._kernels(len(positions))
        if self._classes:
            first, second = self._data.y[positions[[0, -1]]]
            classes = [self._classes[kernel] for kernel in kernels]
            sources: list[Gram] = [
                PairGram(c[first], c[second], pool, poll) for c in classes
            ]
        else:
            sources = [self._plain(k, positions, pool, poll) for k in kernels]
        return [ColumnCache(source, cache_bytes) for source in sources]

    def computed(self, positions: np.ndarray, pool: ThreadPool, poll: Poll) -> Gram:
        """Return the float64 matrix, without a cache."""
        kind = LinearGram if self.is_linear else ComputedGram
        return kind(self._blocks, self.rows, positions, pool, poll, self.cost)

    def matrix(self, positions: np.ndarray, pool: ThreadPool, poll: Poll) -> np.ndarray:
        """Return all float64 values between these rows."""
        return self._plain(self._exact, positions, pool, poll).matrix()

    def pair_matrices(
        self, labels: np.ndarray, n_rows: int, pool: ThreadPool, poll: Poll
    ) -> list[Gram]:
        """Return a matrix for each worker, for pairs of these classes in turn."""
        data, sizes = self._data, np.zeros(len(self._data.members), np.intp)
        sizes[labels] = np.diff(data.edges)[labels] ** 2
        blocks, starts = np.empty(sizes.sum()), sizes.cumsum() - sizes

        def fill(label: int) -> None:
            block = self.matrix(data.members[label], ThreadPool(1), poll)
            blocks[starts[label] :][: sizes[label]] = block.ravel()

        pool.map(fill, labels)
        sources = [
            self._plain(self._exact, data.by_class, ThreadPool(1), poll)
            for _ in range(pool.size)
        ]
        return [
            PairMatrix(each, data.edges, blocks, starts, n_rows) for each in sources
        ]

    @contextmanager
    def sharing_classes(
        self, n_bytes: int, pool: ThreadPool | None, poll: Poll
    ) -> Iterator[None]:
        """In this context, pairs share up to `n_bytes` of within-class blocks."""
        members, everything = self._data.members, np.arange(len(self._data.y))
        unit = n_bytes / sum(len(rows) ** 2 for rows in members)
        for kernel in filter(None, (self._blocks, self._float32_kernel)):
            self._classes[kernel] = [
                ClassColumns(
                    self._plain(kernel, everything, pool or ThreadPool(1), poll),
                    rows,
                    int(unit * len(rows) ** 2),
                )
                for rows in members
            ]
        try:
            yield
        finally:
            self._classes = {}

    def is_cache_cheaper(self, n_steps: int, n_support: int, cache_bytes: int) -> bool:
        """Whether linear sweeps have cost as much as caching the vectors' values would.

        Sparse rows can leave thousands of vectors free. Sweeps then take tens of times
        as many steps as SMO.
        """
        return (
            self._wide
            and 4 * n_support**2 <= cache_bytes
            and n_support**2 <= _SWEPT_COST * n_steps * self.n_entries
        )

    def _kernels(self, n_rows: int) -> list[Kernel]:
        if n_rows >= _MIN_FLOAT32_ROWS and self._float32_kernel is not None:
            return [self._blocks, self._float32_kernel]
        return [self._blocks]

    def _stores(self, n_rows: int, cache_bytes: int) -> bool:
        return (
            self.is_expensive
            and (self._wide or not self.is_linear)
            and n_rows <= _MAX_STORED_ROWS
            and n_rows**2 * self.cost <= _MAX_STORED_WORK
            and 8 * n_rows**2 <= cache_bytes
            and not self._classes
        )

    def _caches(self, n_rows: int, cache_bytes: int) -> bool:
        least_bytes = 8 * n_rows * min(n_rows, _MIN_CACHED_COLUMNS)
        if not self.is_expensive or cache_bytes < least_bytes:
            return False
        is_cheap = self.is_linear or self.n_entries < _EXPENSIVE_SPARSE_ENTRIES
        return not is_cheap or n_rows <= _MAX_CHEAPLY_CACHED_ROWS

    def _plain(
        self, kernel: Kernel, positions: np.ndarray, pool: ThreadPool, poll: Poll
    ) -> ComputedGram:
        return ComputedGram(kernel, self.rows, positions, pool, poll, self.cost)

    @property
    def cost(self) -> int:
        """Multiply-adds for a kernel value. Sparse entries cost more than dense."""
        return min(_SPARSE_COST * self.n_entries, self.n_features) + _EXP_COST

    @cached_property
    def rounding(self) -> RoundingBound:
        """The bound on the rounding error of the float32 kernel values."""
        n_summands = self.n_features
        if not isinstance(self._X, np.ndarray):
            # The centre's columns are each used by half of some rows.
            n_summands = min(n_summands, 3 * int(np.diff(self._X.indptr).max()))
        assert self._float32_kernel is not None
        return RoundingBound.of(
            self.spec, self._float32_kernel, self._terms, n_summands
        )

    @cached_property
    def _terms(self) -> np.ndarray:
        """The rows' norms (see `Batch.term`), centred as in the kernel blocks."""
        return row_terms(self._blocks, self.rows)

    @cached_property
    def _float32_kernel(self) -> Kernel | None:
        suits = self.spec.terms_suit_float32(self._terms[self._present], self._data.X)
        return self._around(float32=True) if suits else None

    def _around(self, *, float32: bool) -> Kernel:
        return self.spec.around(self._centre, float32=float32, wide=self._wide)


def _suits_strips(X: Matrix) -> bool:
    """Whether a few dozen such rows leave enough columns unused to skip them."""
    n_rows, n_features = X.shape
    return (
        not isinstance(X, np.ndarray)
        and n_features >= _MIN_STRIP_COLUMNS
        and X.nnz <= _MAX_STRIP_DENSITY * n_rows * n_features
    )


class StoredKernel:
    """A dense precomputed matrix in C order, which is read without a copy."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.n_features = matrix, matrix.shape[1]
        self.diagonal = matrix.diagonal().astype(np.float64)

    def grams(
        self, positions: np.ndarray, pool: ThreadPool, poll: Poll, cache_bytes: int
    ) -> list[Gram]:
        """Return the float64 matrix, as the only one."""
        return [StoredGram(self.matrix, positions, pool, poll)]


KernelSource: TypeAlias = BuiltInKernel | StoredKernel | SuppliedKernel


def kernel_source(
    data: DualProblems,
    kernel: KernelSpec,
    largest_C: float,
    *,
    has_intercept: bool = False,
) -> KernelSource:
    """Prepare the kernel for a training set, and refuse a problem that overflows."""
    if kernel.name == "precomputed" and data.X.shape[0] != data.X.shape[1]:
        raise ValueError(
            "With kernel='precomputed', X must be the square matrix of kernel values "
            f"between the training rows, but it has shape {data.X.shape}."
        )
    source: KernelSource
    if not kernel.is_supplied:
        source = BuiltInKernel(kernel, data, has_intercept=has_intercept)
    elif (
        kernel.function is None
        and isinstance(data.X, np.ndarray)
        and data.X.flags.c_contiguous
    ):
        source = StoredKernel(data.X)
    else:
        source = SuppliedKernel(kernel.function, data)
    largest = max(1.0, float(np.abs(source.diagonal[data.present]).max()))
    if not largest_C * float(data.weight.sum()) * largest < _LARGEST_SCORE:
        raise ValueError(
            f"C={largest_C:g} overflows with these weights and kernel values. Lower C, "
            "or scale X and the weights down."
        )
    return source
