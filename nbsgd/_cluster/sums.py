"""The objective's sums over partitions. Tasks keep no state, so any can be rerun."""

import math
from functools import partial

import numpy as np

from nbsgd._cluster.partitions import Partitions
from nbsgd._common.arrays import stack
from nbsgd._common.features import Matrix
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._solvers.primal.cholesky import Cholesky
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.refine.row_sums import LocalSums, Query, Sums

# A Hessian is large, and as a preconditioner it may come from some of the partitions.
_HESSIAN_PARTITIONS = 32


class ClusterSums:
    """`RowSums` for partitions of `lengths` rows."""

    def __init__(
        self,
        problem: PrimalProblem,
        partitions: Partitions,
        lengths: list[int],
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.rng = problem, rng
        self.partitions, self.lengths = partitions, lengths
        self.n_visited = 0

    def sweep(self, query: Query, band: float | None = None) -> Sums:
        self._query = query._replace(positions=False)
        self.n_visited += self.problem.n_rows
        return Sums(*self.partitions.total(partial(_sweep, self.problem, query), _add))

    def hessian(
        self, n_samples: float, basis: Cholesky | None
    ) -> tuple[np.ndarray, float]:
        numbers = np.sort(
            self.rng.permutation(len(self.partitions))[:_HESSIAN_PARTITIONS]
        )
        n_rows = sum(self.lengths[number] for number in numbers)
        problem = self.problem._replace(n_rows=n_rows)
        visit = partial(_hessian, problem, self._query, n_samples, basis, self._seed())
        hessian, unsampled = self.partitions.select(numbers.tolist()).total(visit, _add)
        return hessian, unsampled

    def draw(self, count: int) -> Matrix:
        visit = partial(_draw, self.problem, self._query, count, self._seed())
        drawn = self.partitions.gather(visit)
        # Interleave the partitions, in proportion to their rows.
        ranks = [
            (np.arange(rows.shape[0]) + self.rng.random()) / length
            for rows, length in zip(drawn, self.lengths, strict=True)
        ]
        return stack(drawn)[np.argsort(np.concatenate(ranks))[:count]]

    def _seed(self) -> int:
        return int(self.rng.integers(2**63))


def _swept(
    problem: PrimalProblem, query: Query, data: Dataset, *seed: int
) -> tuple[LocalSums, Sums]:
    sums = LocalSums(problem, data, ThreadPool(1), np.random.default_rng(seed or 0))
    return sums, sums.sweep(query)


def _sweep(problem: PrimalProblem, query: Query, data: Dataset, number: int) -> Sums:
    return _swept(problem, query, data)[1]


def _hessian(
    problem: PrimalProblem,
    query: Query,
    n_samples: float,
    basis: Cholesky | None,
    seed: int,
    data: Dataset,
    number: int,
) -> tuple[np.ndarray, float]:
    share = data.n_rows / problem.n_rows
    sums = _swept(problem, query, data, seed, number)[0]
    hessian, unsampled = sums.hessian(max(share * n_samples, 1), basis)
    return hessian, share * unsampled


def _draw(
    problem: PrimalProblem,
    query: Query,
    count: int,
    seed: int,
    data: Dataset,
    number: int,
) -> Matrix:
    # More than its share, since other partitions may have no candidate rows.
    own = math.ceil(count * min(4 * data.n_rows / problem.n_rows, 1))
    return _swept(problem, query, data, seed, number)[0].draw(own)


def _add(left: tuple, right: tuple) -> tuple:
    return tuple(a + b for a, b in zip(left, right, strict=True))
