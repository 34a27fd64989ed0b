"""The kernel matrices of the built-in kernels, and the choice of a source."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from nbsgd._common.arrays import used_columns
from nbsgd._common.features import Matrix
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.dual.cache import ColumnCache
from nbsgd._core.dual.classes import ClassColumns, PairGram, PairMatrix
from nbsgd._core.dual.computed import ComputedGram
from nbsgd._core.dual.gram import Gram
from nbsgd._core.dual.linear import LinearGram
from nbsgd._core.kernel.kernels import Kernel
from nbsgd._core.kernel.products import row_terms
from nbsgd._kernel.spec import KernelSpec, sample_rows
from nbsgd._solvers.dual.plan import KernelCost, Values
from nbsgd._solvers.dual.problem import DualProblems
from nbsgd._solvers.dual.rounding import RoundingBound
from nbsgd._solvers.dual.source import Grams, KernelSource, Poll, index_in
from nbsgd._solvers.dual.supplied import StoredKernel, SuppliedKernel

_EXPENSIVE_ENTRIES = 100  # non-zero features a row, from which caching pays
_EXP_COST = 16  # in multiply-adds
_SPARSE_COST = 2  # of an entry of a row whose zeros are skipped, likewise
_MIN_FLOAT32_ROWS = 256  # for fewer, float32 saves less than its check costs
_MIN_STRIP_COLUMNS, _MAX_STRIP_DENSITY = 256, 0.06
_FEW_COLUMNS = 1 << 16  # up to this width, unused columns are not worth dropping
# With scores below this, no sum of squares in the objective overflows.
_LARGEST_SCORE = 1e140


class BuiltInKernel(KernelSource):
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
        sample = sample_rows(X, data.present)
        self._wide, is_linear = _suits_strips(sample), spec.name == "linear"
        stored = sample if isinstance(sample, np.ndarray) else sample.data
        n_entries = int(np.count_nonzero(stored)) // sample.shape[0]
        work = min(_SPARSE_COST * n_entries, self.n_features) + _EXP_COST
        is_expensive = self._wide or n_entries >= _EXPENSIVE_ENTRIES
        self.cost = KernelCost(
            "built-in", work, n_entries, is_expensive, is_linear, self._wide
        )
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
        if is_linear and has_intercept and not self._wide:
            self._centre = replace(spec, name="rbf").centre(sample)
            self._blocks = self._around(float32=False)
            self._terms = row_terms(self._blocks, self.rows)
            self.block_diagonal = spec.diagonal(self._terms)

    def grams(
        self, positions: np.ndarray, pool: ThreadPool, poll: Poll, cache_bytes: int
    ) -> Grams:
        """Those of the linear kernel may be centred: take products from `computed`."""
        kernels = self._kernels(len(positions))
        if not self.cost.is_worth_caching(len(positions), cache_bytes):
            return Grams(*(self.computed(positions, pool, poll, k) for k in kernels))
        members = self._data.members
        first, second = self._data.y[positions[[0, -1]]] if self._classes else (0, 0)
        is_pair = len(positions) == len(members[first]) + len(members[second])

        def source(kernel: Kernel) -> Gram:
            if not (self._classes and is_pair):  # nu also solves samples of a pair
                return self._plain(kernel, positions, pool, poll)
            classes = self._classes[kernel]
            return PairGram(classes[first], classes[second], pool, poll)

        return Grams(*(ColumnCache(source(each), cache_bytes) for each in kernels))

    def computed(
        self,
        positions: np.ndarray,
        pool: ThreadPool,
        poll: Poll,
        kernel: Kernel | None = None,
    ) -> Gram:
        """Return a matrix without a cache, by default in float64."""
        kind = LinearGram if self.cost.is_linear else ComputedGram
        kernel = kernel or self._blocks
        return kind(kernel, self.rows, positions, pool, poll, self.cost.work)

    def whole(self, pool: ThreadPool, poll: Poll) -> tuple[np.ndarray, np.ndarray]:
        rows = self._data.by_class
        matrix = self._plain(self._exact, rows, pool, poll).matrix()
        return matrix, index_in(rows, len(self._data.y))

    def batch_grams(
        self, values: Values, n_rows: int, pool: ThreadPool, poll: Poll
    ) -> tuple[list[Gram], np.ndarray]:
        if values == "whole":
            return super().batch_grams(values, n_rows, pool, poll)
        data, everything = self._data, np.arange(len(self._data.y))
        pools = [ThreadPool(1) for _ in range(pool.size)]
        if values == "computed":
            return [
                self.computed(np.zeros(n_rows, np.intp), each, poll) for each in pools
            ], everything
        sources = [self._plain(self._exact, everything, each, poll) for each in pools]
        classes = [
            ClassColumns(sources[0], rows, 8 * len(rows) ** 2)
            if len(rows) < n_rows
            else None
            for rows in data.members
        ]
        labels = np.asarray(data.y, np.intp)
        return [
            PairMatrix(each, classes, labels, n_rows) for each in sources
        ], everything

    @contextmanager
    def sharing_classes(
        self, n_bytes: int, pool: ThreadPool, poll: Poll
    ) -> Iterator[None]:
        members, everything = self._data.members, np.arange(len(self._data.y))
        unit = n_bytes / sum(len(rows) ** 2 for rows in members)

        def columns(kernel: Kernel, rows: np.ndarray) -> ClassColumns:
            # Pairs that run side by side cannot share even a pool of one.
            own_pool = pool if pool.size > 1 else ThreadPool(1)
            gram = self._plain(kernel, everything, own_pool, poll)
            return ClassColumns(gram, rows, int(unit * len(rows) ** 2))

        for kernel in self._kernels(len(everything)) if n_bytes else ():
            self._classes[kernel] = [columns(kernel, rows) for rows in members]
        try:
            yield
        finally:
            self._classes = {}

    def _kernels(self, n_rows: int) -> list[Kernel]:
        if n_rows >= _MIN_FLOAT32_ROWS and self._float32_kernel is not None:
            return [self._blocks, self._float32_kernel]
        return [self._blocks]

    def _plain(
        self, kernel: Kernel, positions: np.ndarray, pool: ThreadPool, poll: Poll
    ) -> ComputedGram:
        return ComputedGram(kernel, self.rows, positions, pool, poll, self.cost.work)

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
        source = SuppliedKernel(kernel, data)
    largest = max(1.0, float(np.abs(source.diagonal[data.present]).max()))
    if not largest_C * float(data.weight.sum()) * largest < _LARGEST_SCORE:
        raise ValueError(
            f"C={largest_C:g} overflows with these weights and kernel values. Lower C, "
            "or scale X and the weights down."
        )
    return source
