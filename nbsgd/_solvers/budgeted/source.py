"""A fit's interface to its training rows, and the implementation for one process."""

from typing import Protocol

import numpy as np

from nbsgd._common.memory import affordable
from nbsgd._common.monitor import Monitor
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.scaler import TargetScaler
from nbsgd._data.schema import Schema
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._kernel.spec import sample_rows
from nbsgd._solvers.linear.sums import (
    LocalWeightSums,
    WeightSums,
    columns_in_use,
    narrowed,
)
from nbsgd._solvers.primal.feature_space import FeatureSpace, Iterate
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.refine.row_sums import LocalSums, RowSums
from nbsgd._solvers.sgd.epochs import Passes, Start

# Kernel values are kept between sweeps if they cost this many multiply-adds. Cheaper
# ones are faster to compute than to fetch from memory.
_EXPENSIVE_VALUE = 64
_CACHE_BYTES = 1 << 27


class Source(Protocol):
    """Checked training rows, of which `n_rows` have a positive weight."""

    n_rows: int
    schema: Schema

    def pose(self, settings: BudgetedSettings) -> tuple[PrimalProblem, TargetScaler]:
        """Resolve gamma, the centre and the targets' scale. Call this first."""

    def run_passes(
        self,
        problem: PrimalProblem,
        start: Start,
        monitor: Monitor,
        pool: ThreadPool,
        rng: np.random.Generator,
    ) -> tuple[Iterate, int]:
        """Return the model that SGD leaves, and the number of its steps."""

    def sums(
        self, problem: PrimalProblem, pool: ThreadPool, rng: np.random.Generator
    ) -> RowSums:
        """Return the rows as refinement sees them."""

    def weight_sums(
        self, problem: PrimalProblem, pool: ThreadPool, rng: np.random.Generator
    ) -> WeightSums:
        """Return the rows as the solver for weight vectors sees them."""


class LocalSource:
    """A `Source` in this process's memory, or mapped into it."""

    def __init__(
        self, data: Dataset, advises: bool, cache_bytes: int = _CACHE_BYTES
    ) -> None:
        self.data, self.n_rows, self.schema = data, data.n_rows, data.schema
        self._advises, self._cache_bytes = advises, cache_bytes

    def pose(self, settings: BudgetedSettings) -> tuple[PrimalProblem, TargetScaler]:
        X, y, weight, chosen, *_ = self.data
        gamma = resolve_gamma(
            settings.gamma,
            X,
            weight,
            settings.kernel,
            warn=self._advises,
            feature_names=self.schema.feature_names,
        )
        mean, deviation = settings.objective.typical_moments(self.data)
        scaler = settings.target_scaler(mean, deviation)
        n_outputs = self.schema.n_outputs
        self.data = data = self.data._replace(y=scaler.apply(y))
        space = FeatureSpace.around(
            settings.kernel_spec(gamma), X, chosen, settings.may_shift
        )
        problem = PrimalProblem.pose(
            settings,
            space,
            n_outputs,
            n_rows=self.n_rows,
            total_weight=data.total_weight,
            y_max=data.y_max,
            y_spread=scaler.spread(deviation),
            is_float32=X.dtype == np.float32,
            value_cost=space.value_cost(sample_rows(X, chosen)),
            class_weights=settings.objective.class_totals(data, n_outputs),
        )
        return problem, scaler

    def run_passes(
        self,
        problem: PrimalProblem,
        start: Start,
        monitor: Monitor,
        pool: ThreadPool,
        rng: np.random.Generator,
    ) -> tuple[Iterate, int]:
        return Passes(problem, self.data, pool, rng, start).run(monitor)

    def sums(
        self, problem: PrimalProblem, pool: ThreadPool, rng: np.random.Generator
    ) -> RowSums:
        is_expensive = problem.value_cost >= _EXPENSIVE_VALUE
        cache_bytes = affordable(self._cache_bytes) if is_expensive else 0
        return LocalSums(problem, self.data, pool, rng, cache_bytes)

    def weight_sums(
        self, problem: PrimalProblem, pool: ThreadPool, rng: np.random.Generator
    ) -> WeightSums:
        columns = columns_in_use(problem, self.data)
        data = narrowed(problem, columns, self.data)
        return LocalWeightSums(problem, data, columns, pool, rng)
