"""Where a problem's kernel values come from.

Short rows are faster to compute than to fetch, so only dear values are cached: those
of long rows, and those that the caller supplies.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.dual.cache import CachedGram
from nbsgd._core.dual.gram import ComputedGram, Gram
from nbsgd._core.dual.linear import LinearGram
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.products import kernel_matrix, row_terms
from nbsgd._exact.solver.problem import TrainingSet
from nbsgd._exact.solver.settings import KernelChoice
from nbsgd._exact.solver.supplied import SuppliedKernel
from nbsgd._kernel.spec import KernelSpec, sample_rows

Poll: TypeAlias = Callable[[], bool]

_DEAR_ENTRIES = 100  # non-zero features a row, from which caching pays
_EXP_COST = 16  # in multiply-adds
_POSTING_COST = 256
_CACHED_SHARE = 1 / 4  # of the columns; a smaller cache would only churn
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
        SuppliedKernel(kernel.function, data)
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
