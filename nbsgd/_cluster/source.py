"""A fit's rows in partitions: SGD on each, and the models joined down to the budget."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbsgd._cluster.partitions import Partitions
from nbsgd._cluster.sample import mixed_sample
from nbsgd._cluster.sums import ClusterSums
from nbsgd._cluster.weight_sums import ClusterWeightSums
from nbsgd._common.arrays import stack
from nbsgd._common.features import Matrix
from nbsgd._common.monitor import Monitor
from nbsgd._common.run import Run
from nbsgd._common.warning import warn_caller
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.scaler import TargetScaler
from nbsgd._data.schema import Schema
from nbsgd._data.targets import (
    gross_outlier_limits,
    outlier_limits,
    quantiles,
    weights_within,
)
from nbsgd._kernel.gamma import advise, gamma_from_moments, moment_weights
from nbsgd._kernel.moments import Moments, column_moments, pool_moments
from nbsgd._kernel.spec import KernelSpec, sample_rows
from nbsgd._objective.base import Objective
from nbsgd._solvers.linear.sums import WeightSums
from nbsgd._solvers.primal.feature_space import FeatureSpace, Iterate
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import HISTORY_KEYS
from nbsgd._solvers.refine.row_sums import RowSums
from nbsgd._solvers.sgd.epochs import Passes, Start, pass_budget
from nbsgd._solvers.sgd.run import SGDRun, StepRules

_SAMPLED_TARGETS = 1000  # from each partition, to tell what an outlier is
_SAMPLED_PER_VECTOR, _MOST_SAMPLED_VALUES = 32, 1 << 24


class WeightedMoments(NamedTuple):
    """The moments of some rows, and the weight that they stand for."""

    moments: Moments
    weight: float


class PartitionModel(NamedTuple):
    """A model of some partitions, with their total weight and their steps."""

    model: Iterate
    weight: float
    n_steps: int


class ClusterSource:
    """A `Source` whose rows stay in their partitions."""

    def __init__(self, partitions: Partitions, schema: Schema) -> None:
        lengths = partitions.gather(_count_rows)
        self.partitions = partitions.select(np.flatnonzero(lengths).tolist())
        self.lengths = [length for length in lengths if length]
        self.n_rows = sum(lengths)
        self.schema, self.n_outputs = schema, schema.n_outputs

    def pose(self, settings: BudgetedSettings) -> tuple[PrimalProblem, TargetScaler]:
        columns, targets = self.partitions.total(
            partial(_moments, settings.gamma), _pool
        )
        spec = settings.kernel_spec(gamma_from_moments(settings.gamma, columns.moments))
        largest = self.partitions.select([int(np.argmax(self.lengths))])
        visit = partial(
            _make_space, settings, spec, columns.moments, self.schema.feature_names
        )
        [(space, value_cost, advice)] = largest.gather(visit)
        if advice:
            warn_caller(advice)
        mean, deviation = self._target_moments(settings.objective, targets.moments)
        scaler = settings.target_scaler(mean, deviation)
        self.partitions.update(partial(_scale, scaler))
        y_max, suits_float32, is_float32, class_weights = zip(
            *self.partitions.gather(
                partial(_limits, space, settings.objective, self.n_outputs)
            ),
            strict=True,
        )
        space.allows_float32 = all(suits_float32)
        problem = PrimalProblem.pose(
            settings,
            space,
            self.n_outputs,
            n_rows=self.n_rows,
            total_weight=targets.weight,
            y_max=max(y_max),
            y_spread=scaler.spread(deviation),
            is_float32=all(is_float32),
            value_cost=value_cost,
            class_weights=np.sum(class_weights, axis=0),
        )
        return problem, scaler

    def _target_moments(self, objective: Objective, plain: Moments) -> tuple[Any, Any]:
        """Return what `Objective.typical_moments` would for all rows."""
        parts = [plain]
        if objective.is_robust:
            parts = list(map(self._typical_moments, range(objective.n_targets)))
        mean = np.concatenate([part.mean for part in parts])
        deviation = np.sqrt(np.concatenate([part.variance for part in parts]))
        return (mean, deviation) if len(mean) > 1 else (mean.item(), deviation.item())

    def _typical_moments(self, target: int) -> Moments:
        def gather(visit: Callable[[Dataset, int], Any]) -> list[Any]:
            return self.partitions.gather(partial(_on_target, target, visit))

        X, *columns = zip(*gather(_sample_rows), strict=True)
        gross_limits = gross_outlier_limits(
            stack(list(X)), *map(np.concatenate, columns)
        )
        y, weights = np.hstack(gather(_sample_targets))
        limits = outlier_limits(y, weights_within(gross_limits, y, weights))
        parts = [
            part for part in gather(partial(_target_moments_within, limits)) if part
        ]
        return pool_moments(*map(list, zip(*parts, strict=True)))

    def run_passes(
        self,
        problem: PrimalProblem,
        start: Start,
        monitor: Monitor,
        pool: ThreadPool,
        rng: np.random.Generator,
    ) -> tuple[Iterate, int]:
        deadline, seed = time.time() + monitor.run.time_left, int(rng.integers(2**63))
        budget = pass_budget(problem.settings, problem.n_rows, start.model)
        visit = partial(_train, problem, start, deadline, seed)
        if budget is None or not problem.settings.refine or len(self.partitions) == 1:
            trained = self.partitions.total(visit, partial(_join, problem, budget))
            return trained.model, trained.n_steps
        # Each model has seen one partition, so leave most of the budget to refinement.
        model, _, n_steps = self.partitions.total(
            visit, partial(_join, problem, -(-budget // 4))
        )
        if _gains_from_sample(problem, budget) and time.time() < deadline:
            most = _MOST_SAMPLED_VALUES / problem.value_cost
            count = min(_SAMPLED_PER_VECTOR * budget, most)
            data = mixed_sample(problem, self.partitions, self.schema, count, rng)
            problem = problem._replace(n_rows=data.n_rows)
            start, number = Start(model, start.step), len(self.partitions)
            model = _train(problem, start, deadline, seed, data, number).model
        return model, n_steps

    def sums(
        self, problem: PrimalProblem, pool: ThreadPool, rng: np.random.Generator
    ) -> RowSums:
        return ClusterSums(problem, self.partitions, self.lengths, rng)

    def weight_sums(
        self, problem: PrimalProblem, pool: ThreadPool, rng: np.random.Generator
    ) -> WeightSums:
        return ClusterWeightSums(problem, self.partitions, rng)


def _gains_from_sample(problem: PrimalProblem, budget: int) -> bool:
    """SGD places vectors better than the rows that refinement would pick.

    That takes rows of all partitions together. Where there is room for all rows, a
    sample would only repeat the vectors.
    """
    return problem.n_rows > budget and not problem.settings.is_nonparametric


def _count_rows(data: Dataset, number: int) -> int:
    return data.n_rows


def _moments(
    gamma: float | str, data: Dataset, number: int
) -> tuple[WeightedMoments, WeightedMoments]:
    weights = moment_weights(gamma, data.weight)
    weight = data._replace(weight=weights).total_weight
    targets = column_moments(data.columns_of_y, data.weight)
    return WeightedMoments(column_moments(data.X, weights), weight), WeightedMoments(
        targets, data.total_weight
    )


def _on_target(
    target: int, visit: Callable[[Dataset, int], Any], data: Dataset, number: int
) -> Any:
    y = np.ascontiguousarray(data.columns_of_y[:, target])
    return visit(data._replace(y=y), number)


def _sample_rows(data: Dataset, number: int) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """Return a few rows and targets, with weights that sum to the partition's."""
    X, y, weights = (
        sample_rows(each, data.chosen) for each in (data.X, data.y, data.all_weights)
    )
    return X, y, weights * (data.total_weight / weights.sum())


def _sample_targets(data: Dataset, number: int) -> np.ndarray:
    """Return evenly spaced quantiles, and a second row with their weights."""
    shares = (np.arange(_SAMPLED_TARGETS) + 0.5) / _SAMPLED_TARGETS
    values = quantiles(data.y, data.all_weights, shares)
    return np.array([values, np.full(len(values), data.total_weight)])


def _target_moments_within(
    limits: tuple[float, float], data: Dataset, number: int
) -> WeightedMoments | None:
    data = data._replace(weight=weights_within(limits, data.y, data.weight))
    if weight := data.total_weight:
        return WeightedMoments(column_moments(data.y[:, None], data.weight), weight)
    return None


def _pool(
    left: tuple[WeightedMoments, ...], right: tuple[WeightedMoments, ...]
) -> tuple[WeightedMoments, ...]:
    return tuple(
        WeightedMoments(
            pool_moments([a.moments, b.moments], [a.weight, b.weight]),
            a.weight + b.weight,
        )
        for a, b in zip(left, right, strict=True)
    )


def _make_space(
    settings: BudgetedSettings,
    spec: KernelSpec,
    moments: Moments,
    names: np.ndarray | None,
    data: Dataset,
    number: int,
) -> tuple[FeatureSpace, float, str | None]:
    advice = advise(settings.gamma, spec.name, data.X, data.weight, moments, names)
    space = FeatureSpace.around(spec, data.X, data.chosen, settings.may_shift)
    return space, space.value_cost(sample_rows(data.X, data.chosen)), advice


def _scale(scaler: TargetScaler, data: Dataset) -> Dataset:
    return data._replace(y=scaler.apply(data.y))


def _limits(
    space: FeatureSpace,
    objective: Objective,
    n_outputs: int,
    data: Dataset,
    number: int,
) -> tuple[float, bool, bool, np.ndarray]:
    suits_float32 = space.spec.suits_float32(
        space.kernel(float32=False), data.X, data.chosen
    )
    is_float32 = data.X.dtype == np.float32
    return (
        data.y_max,
        suits_float32,
        is_float32,
        objective.class_totals(data, n_outputs),
    )


def _train(
    problem: PrimalProblem,
    start: Start,
    deadline: float,
    seed: int,
    data: Dataset,
    number: int,
) -> PartitionModel:
    passes = Passes(
        problem, data, ThreadPool(1), np.random.default_rng([seed, number]), start
    )
    monitor = Monitor(Run(max_time=deadline - time.time()), HISTORY_KEYS)
    model, n_steps = passes.run(monitor)
    return PartitionModel(model, data.total_weight, n_steps)


def _join(
    problem: PrimalProblem,
    budget: int | None,
    left: PartitionModel,
    right: PartitionModel,
) -> PartitionModel:
    """Average two models. Maintenance picks vectors, and projection coefficients."""
    settings, space, pool = problem.settings, problem.space, ThreadPool(1)
    weight = left.weight + right.weight
    a, b = left.weight / weight, right.weight / weight
    model = Iterate(
        stack([left.model.vectors, right.model.vectors]),
        np.hstack([a * left.model.coef, b * right.model.coef]),
        a * left.model.intercept + b * right.model.intercept,
    )
    budget = settings.max_budget if settings.is_nonparametric else budget
    if budget is not None and model.size > budget:
        rules = StepRules.of(settings, space, problem.n_outputs)
        learner = SGDRun(settings, space, problem.n_outputs, model.size, False, rules)
        learner.limit(budget)
        learner.start_from(model, 0, pool)
        vectors = learner.iterate().vectors
        values = space.product(vectors, model.vectors, model.coef, pool)
        model = Iterate(
            vectors, space.interpolate(vectors, values, pool), model.intercept
        )
    return PartitionModel(model, weight, left.n_steps + right.n_steps)
