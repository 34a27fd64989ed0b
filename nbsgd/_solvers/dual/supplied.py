"""Kernel values that the user supplies: a function, or a precomputed matrix."""

from functools import cache

import numpy as np

from nbsgd._common.arrays import to_dense
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.dual.cache import ColumnCache
from nbsgd._core.dual.function import FunctionGram
from nbsgd._core.dual.stored import StoredGram
from nbsgd._kernel.spec import KernelSpec, call_kernel
from nbsgd._solvers.dual.plan import KernelCost
from nbsgd._solvers.dual.problem import DualProblems
from nbsgd._solvers.dual.source import Grams, KernelSource, Poll, index_in

_DIAGONAL_ROWS = 64


class StoredKernel(KernelSource):
    """A dense precomputed matrix in C order, which is read without a copy."""

    cost = KernelCost("stored")

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix, self.n_features = matrix, matrix.shape[1]
        self.diagonal = self.block_diagonal = matrix.diagonal().astype(np.float64)

    def grams(
        self, positions: np.ndarray, pool: ThreadPool, poll: Poll, cache_bytes: int
    ) -> Grams:
        return Grams(StoredGram(self._matrix, positions, pool, poll))

    def whole(self, pool: ThreadPool, poll: Poll) -> tuple[np.ndarray, np.ndarray]:
        return self._matrix, np.arange(len(self._matrix))


class SuppliedKernel(KernelSource):
    """A kernel function, or without one X itself as a precomputed matrix."""

    def __init__(self, spec: KernelSpec, problems: DualProblems) -> None:
        self._kernel = kernel = spec.function
        self._X, self._present = problems.X, problems.present
        self.n_features = problems.X.shape[1]
        self.cost = KernelCost("supplied", is_thread_safe=not callable(spec.name))
        self.diagonal = self.block_diagonal = np.zeros(len(problems.y))
        if not callable(kernel):
            self.diagonal[:] = problems.X.diagonal()
            return
        for start in range(0, len(problems.present), _DIAGONAL_ROWS):
            rows = problems.present[start : start + _DIAGONAL_ROWS]
            block = problems.X[rows]
            self.diagonal[rows] = call_kernel(kernel, block, block).diagonal()

    def grams(
        self, positions: np.ndarray, pool: ThreadPool, poll: Poll, cache_bytes: int
    ) -> Grams:
        return Grams(ColumnCache(self._plain(positions, pool, poll), cache_bytes))

    def whole(self, pool: ThreadPool, poll: Poll) -> tuple[np.ndarray, np.ndarray]:
        matrix = self._plain(self._present, pool, poll).matrix()
        return matrix, index_in(self._present, len(self.diagonal))

    def _plain(
        self, positions: np.ndarray, pool: ThreadPool, poll: Poll
    ) -> FunctionGram:
        X, kernel = self._X, self._kernel
        whole = cache(lambda: X if len(positions) == X.shape[0] else X[positions])

        def source(columns: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
            chosen = positions if rows is None else positions[rows]
            if not callable(kernel):
                return to_dense(X[np.ix_(positions[columns], chosen)])
            others = whole() if rows is None else X[chosen]
            return call_kernel(kernel, X[positions[columns]], others)

        return FunctionGram(source, positions, pool, poll)
