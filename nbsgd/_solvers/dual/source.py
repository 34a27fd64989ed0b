"""What the solvers ask of any source of kernel values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.dual.gram import Gram
from nbsgd._core.dual.stored import StoredGram
from nbsgd._solvers.dual.plan import KernelCost, Values

Poll: TypeAlias = Callable[[], bool]


class Grams(NamedTuple):
    """One problem's kernel matrix, and the same in float32 where that is safe."""

    float64: Gram
    float32: Gram | None = None


class KernelSource:
    """A kernel on a training set. `block_diagonal` is k(x, x) as SMO sees it."""

    cost: KernelCost
    n_features: int
    diagonal: np.ndarray
    block_diagonal: np.ndarray

    def grams(
        self, positions: np.ndarray, pool: ThreadPool, poll: Poll, cache_bytes: int
    ) -> Grams:
        """Return the matrices of the problem on these rows of X."""
        raise NotImplementedError

    def whole(self, pool: ThreadPool, poll: Poll) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix of all rows, and the index in it of each row of X."""
        raise NotImplementedError

    def batch_grams(
        self, values: Values, n_rows: int, pool: ThreadPool, poll: Poll
    ) -> tuple[list[Gram], np.ndarray]:
        """Return a matrix for each worker, for pairs of up to `n_rows` rows in turn.

        Also return the index by which those know each row of X.
        """
        matrix, index = self.whole(pool, poll)
        return [
            StoredGram(matrix, np.zeros(n_rows, np.intp), ThreadPool(1), poll)
            for _ in range(pool.size)
        ], index

    @contextmanager
    def sharing_classes(
        self, n_bytes: int, pool: ThreadPool, poll: Poll
    ) -> Iterator[None]:
        """In this context, pairs share up to `n_bytes` of their classes' own blocks."""
        yield


def index_in(rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the index among `rows` of each of `n_rows` rows, or 0 if it is absent."""
    index = np.zeros(n_rows, np.intp)
    index[rows] = np.arange(len(rows))
    return index
