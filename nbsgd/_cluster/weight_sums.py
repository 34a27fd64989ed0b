"""A linear model's sums over partitions. Tasks keep no state, so any can be rerun."""

from functools import partial

import numpy as np

from nbsgd._cluster.partitions import Partitions
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._solvers.linear.sums import (
    Curvature,
    LocalWeightSums,
    Sums,
    columns_in_use,
    narrowed,
)
from nbsgd._solvers.primal.problem import PrimalProblem


class ClusterWeightSums:
    """`WeightSums` for partitions, which it narrows to the columns in use."""

    def __init__(
        self, problem: PrimalProblem, partitions: Partitions, rng: np.random.Generator
    ) -> None:
        self.problem, self.partitions, self.rng = problem, partitions, rng
        self.columns = partitions.total(partial(_columns, problem), np.union1d)
        partitions.update(partial(narrowed, problem, self.columns))
        self.n_visited = 0

    def sweep(self, model: np.ndarray, smoothing: float, is_full: bool) -> Sums:
        self._swept = partial(_swept, self.problem, model, smoothing)
        self.n_visited += self.problem.n_rows
        sums: Sums = self.partitions.total(partial(_sweep, self._swept), Sums.join)
        return sums._replace(gradient=sums.gradient.copy())  # it may be read-only

    def shrink(self, band: float) -> None:
        """All rows stay, since a task could not remember which were left out."""

    def curvature(self, n_samples: float) -> Curvature:
        seed = int(self.rng.integers(2**63))
        visit = partial(_curvature, self._swept, n_samples / self.problem.n_rows, seed)
        curvature: Curvature = self.partitions.total(visit, Curvature.join)
        return curvature._replace(products=curvature.products.copy())


def _columns(problem: PrimalProblem, data: Dataset, number: int) -> np.ndarray:
    return columns_in_use(problem, data)


def _swept(
    problem: PrimalProblem,
    model: np.ndarray,
    smoothing: float,
    data: Dataset,
    *seed: int,
) -> tuple[LocalWeightSums, Sums]:
    columns, rng = np.arange(data.X.shape[1]), np.random.default_rng(seed or 0)
    sums = LocalWeightSums(problem, data, columns, ThreadPool(1), rng)
    return sums, sums.sweep(model, smoothing, is_full=True)


def _sweep(swept: partial, data: Dataset, number: int) -> Sums:
    return swept(data)[1]


def _curvature(
    swept: partial, share: float, seed: int, data: Dataset, number: int
) -> Curvature:
    return swept(data, seed, number)[0].curvature(share * data.n_rows)
