"""What a fit needs of its rows, and how one table in reach provides it."""

from typing import Protocol

import numpy as np

from nbsgd._budgeted.primal.feature_space import FeatureSpace, Model
from nbsgd._budgeted.primal.problem import PrimalProblem, weigh_classes
from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.primal.state import Scaling
from nbsgd._budgeted.primal.targets import typical_moments
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.refine.row_sums import LocalSums, RowSums
from nbsgd._budgeted.sgd.epochs import Passes, Start
from nbsgd._common.memory import affordable
from nbsgd._common.monitor import Monitor
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._kernel.spec import sample_rows

# Kernel values are kept between sweeps if they cost this many multiply-adds. Cheaper
# ones are faster to compute than to fetch from memory.
_DEAR_VALUE = 64
_CACHE_BYTES = 1 << 27


class Source(Protocol):
    """Checked training rows, of which `n_rows` have a positive weight."""

    n_rows: int

    def pose(self, settings: BudgetedSettings) -> tuple[PrimalProblem, Scaling]:
        """Settle gamma, the centre and the targets' scale. This comes first."""

    def run_passes(
        self,
        problem: PrimalProblem,
        start: Start,
        monitor: Monitor,
        pool: ThreadPool,
        rng: np.random.Generator,
    ) -> tuple[Model, int]:
        """Return the model that SGD leaves, and the number of its steps."""

    def sums(
        self, problem: PrimalProblem, pool: ThreadPool, rng: np.random.Generator
    ) -> RowSums:
        """Return the rows as refinement sees them."""


class LocalSource:
    """A `Source` in this process's memory, or mapped into it."""

    def __init__(
        self, table: TrainingRows, n_outputs: int, feature_names: np.ndarray | None
    ) -> None:
        self.table, self.n_outputs, self.feature_names = table, n_outputs, feature_names
        self.n_rows = table.n_rows

    def pose(self, settings: BudgetedSettings) -> tuple[PrimalProblem, Scaling]:
        X, y, weights, chosen = self.table
        gamma = resolve_gamma(
            settings.gamma,
            X,
            weights,
            settings.kernel,
            feature_names=self.feature_names,
        )
        mean, deviation = typical_moments(settings.loss, X, y, weights)
        scaling = Scaling.choose(settings, mean, deviation)
        self.table = table = self.table._replace(targets=scaling.apply(y))
        space = FeatureSpace.around(
            settings.kernel_spec(gamma), X, chosen, settings.may_shift
        )
        problem = PrimalProblem.pose(
            settings,
            space,
            self.n_outputs,
            n_rows=self.n_rows,
            total_weight=table.total_weight,
            y_max=table.y_max,
            y_spread=deviation / scaling.scale,
            is_single=X.dtype == np.float32,
            value_cost=space.value_cost(sample_rows(X, chosen)),
            class_weights=weigh_classes(settings.loss, table, self.n_outputs),
        )
        return problem, scaling

    def run_passes(
        self,
        problem: PrimalProblem,
        start: Start,
        monitor: Monitor,
        pool: ThreadPool,
        rng: np.random.Generator,
    ) -> tuple[Model, int]:
        return Passes(problem, self.table, pool, rng, start).run(monitor)

    def sums(
        self, problem: PrimalProblem, pool: ThreadPool, rng: np.random.Generator
    ) -> RowSums:
        is_dear = problem.value_cost >= _DEAR_VALUE
        cache_bytes = affordable(_CACHE_BYTES) if is_dear else 0
        return LocalSums(problem, self.table, pool, rng, cache_bytes)
