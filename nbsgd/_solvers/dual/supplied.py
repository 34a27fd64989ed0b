"""Kernel values that the user supplies: a function, or a precomputed matrix."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from nbsgd._common.arrays import to_dense
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.dual.cache import ColumnCache
from nbsgd._core.dual.function import FunctionGram
from nbsgd._core.dual.gram import Gram
from nbsgd._kernel.spec import call_kernel
from nbsgd._solvers.dual.problem import DualProblems

_DIAGONAL_ROWS = 64


class SuppliedKernel:
    """A kernel function, or without one X itself as a precomputed matrix."""

    def __init__(self, kernel: Any, problems: DualProblems) -> None:
        self._kernel, self._X, self.n_features = kernel, problems.X, problems.X.shape[1]
        if not callable(kernel):
            self.diagonal = problems.X.diagonal().astype(np.float64)
            return
        self.diagonal = np.zeros(len(problems.y))
        for start in range(0, len(problems.present), _DIAGONAL_ROWS):
            rows = problems.present[start : start + _DIAGONAL_ROWS]
            block = problems.X[rows]
            self.diagonal[rows] = call_kernel(kernel, block, block).diagonal()

    def grams(
        self,
        positions: np.ndarray,
        pool: ThreadPool,
        poll: Callable[[], bool],
        cache_bytes: int,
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

        return [ColumnCache(FunctionGram(source, positions, pool, poll), cache_bytes)]
