"""A fit's rows in partitions: SGD on each, and the models joined down to the budget."""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from nbsgd._budgeted.primal.feature_space import FeatureSpace, Model
from nbsgd._budgeted.primal.problem import PrimalProblem, weigh_classes
from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.primal.state import HISTORY_KEYS, Scaling
from nbsgd._budgeted.primal.targets import ROBUST_LOSSES
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.refine.row_sums import RowSums
from nbsgd._budgeted.sgd.epochs import Passes, Start, pass_budget
from nbsgd._budgeted.sgd.run import SGDRun, StepRules
from nbsgd._cluster.partitions import Partitions
from nbsgd._cluster.sample import mixed_sample
from nbsgd._cluster.sums import ClusterSums
from nbsgd._common.arrays import stack
from nbsgd._common.features import Matrix
from nbsgd._common.monitor import Monitor
from nbsgd._common.warning import warn_caller
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._kernel.gamma import advise, gamma_from_moments, moment_weights
from nbsgd._kernel.moments import Moments, column_moments, pool_moments
from nbsgd._kernel.spec import KernelSpec, sample_rows
from nbsgd._kernel.targets import outlier_limits, quantiles, tame_limits, weights_within

_SAMPLED_TARGETS = 1000  # from each partition, to tell what an outlier is
_SAMPLED_PER_VECTOR, _MOST_SAMPLED_VALUES = 32, 1 << 24


class Weighed(NamedTuple):
    """The moments of some rows, and the weight that they stand for."""

    moments: Moments
    weight: float


class Trained(NamedTuple):
    """A model of some partitions, with their total weight and their steps."""

    model: Model
    weight: float
    n_steps: int


class ClusterSource:
    """A `Source` whose tables stay in their partitions."""

    def __init__(
        self, tables: Partitions, n_outputs: int, feature_names: np.ndarray | None
    ) -> None:
        lengths = tables.gather(_count_rows)
        self.tables = tables.select(np.flatnonzero(lengths).tolist())
        self.lengths = [length for length in lengths if length]
        self.n_rows = sum(lengths)
        self.n_outputs, self.feature_names = n_outputs, feature_names

    def pose(self, settings: BudgetedSettings) -> tuple[PrimalProblem, Scaling]:
        columns, targets = self.tables.total(partial(_weigh, settings.gamma), _pool)
        spec = settings.kernel_spec(gamma_from_moments(settings.gamma, columns.moments))
        largest = self.tables.select([int(np.argmax(self.lengths))])
        visit = partial(_survey, settings, spec, columns.moments, self.feature_names)
        [(space, value_cost, advice)] = largest.gather(visit)
        if advice:
            warn_caller(advice)
        typical = targets.moments
        if settings.loss in ROBUST_LOSSES:
            typical = self._typical_moments()
        deviation = float(np.sqrt(typical.variance[0]))
        scaling = Scaling.choose(settings, float(typical.mean[0]), deviation)
        self.tables.update(partial(_scale, scaling))
        y_max, suits_single, is_single, class_weights = zip(
            *self.tables.gather(partial(_limits, space, settings.loss, self.n_outputs)),
            strict=True,
        )
        space.allows_single = all(suits_single)
        problem = PrimalProblem.pose(
            settings,
            space,
            self.n_outputs,
            n_rows=self.n_rows,
            total_weight=targets.weight,
            y_max=max(y_max),
            y_spread=deviation / scaling.scale,
            is_single=all(is_single),
            value_cost=value_cost,
            class_weights=np.sum(class_weights, axis=0),
        )
        return problem, scaling

    def _typical_moments(self) -> Moments:
        X, *columns = zip(*self.tables.gather(_sample_rows), strict=True)
        tame = tame_limits(stack(list(X)), *map(np.concatenate, columns))
        y, weights = np.hstack(self.tables.gather(_sample_targets))
        limits = outlier_limits(y, weights_within(tame, y, weights))
        parts = [
            part for part in self.tables.gather(partial(_weigh_within, limits)) if part
        ]
        return pool_moments(*map(list, zip(*parts, strict=True)))

    def run_passes(
        self,
        problem: PrimalProblem,
        start: Start,
        monitor: Monitor,
        pool: ThreadPool,
        rng: np.random.Generator,
    ) -> tuple[Model, int]:
        deadline, seed = time.time() + monitor.time_left, int(rng.integers(2**63))
        budget = pass_budget(problem.settings, problem.n_rows, start.model)
        visit = partial(_train, problem, start, deadline, seed)
        if budget is None or not problem.settings.refine or len(self.tables) == 1:
            trained = self.tables.total(visit, partial(_join, problem, budget))
            return trained.model, trained.n_steps
        # Each model knows only its own rows, so most vectors are better picked later.
        model, _, n_steps = self.tables.total(
            visit, partial(_join, problem, -(-budget // 4))
        )
        if _gains_from_sample(problem, budget) and time.time() < deadline:
            most = _MOST_SAMPLED_VALUES / problem.value_cost
            count = min(_SAMPLED_PER_VECTOR * budget, most)
            table = mixed_sample(problem, self.tables, count, rng)
            problem = problem._replace(n_rows=table.n_rows)
            start, number = Start(model, start.step), len(self.tables)
            model = _train(problem, start, deadline, seed, table, number).model
        return model, n_steps

    def sums(
        self, problem: PrimalProblem, pool: ThreadPool, rng: np.random.Generator
    ) -> RowSums:
        return ClusterSums(problem, self.tables, self.lengths, rng)


def _gains_from_sample(problem: PrimalProblem, budget: int) -> bool:
    """SGD places vectors better than the rows that refinement would pick.

    That takes rows of all partitions together. Where there is room for all rows, a
    sample would only repeat the vectors.
    """
    return problem.n_rows > budget and not problem.settings.is_nonparametric


def _count_rows(table: TrainingRows, number: int) -> int:
    return table.n_rows


def _weigh(
    gamma: float | str, table: TrainingRows, number: int
) -> tuple[Weighed, Weighed]:
    weights = moment_weights(gamma, table.weights)
    weight = table._replace(weights=weights).total_weight
    targets = column_moments(table.targets[:, None], table.weights)
    return Weighed(column_moments(table.X, weights), weight), Weighed(
        targets, table.total_weight
    )


def _sample_rows(
    table: TrainingRows, number: int
) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """Return a few rows and targets, with weights that sum to the partition's."""
    X, y, weights = (
        sample_rows(each, table.chosen)
        for each in (table.X, table.targets, table.all_weights)
    )
    return X, y, weights * (table.total_weight / weights.sum())


def _sample_targets(table: TrainingRows, number: int) -> np.ndarray:
    """Return evenly spaced quantiles, above the weight that each stands for."""
    shares = (np.arange(_SAMPLED_TARGETS) + 0.5) / _SAMPLED_TARGETS
    values = quantiles(table.targets, table.all_weights, shares)
    return np.array([values, np.full(len(values), table.total_weight)])


def _weigh_within(
    limits: tuple[float, float], table: TrainingRows, number: int
) -> Weighed | None:
    table = table._replace(weights=weights_within(limits, table.targets, table.weights))
    if weight := table.total_weight:
        return Weighed(column_moments(table.targets[:, None], table.weights), weight)
    return None


def _pool(left: tuple[Weighed, ...], right: tuple[Weighed, ...]) -> tuple[Weighed, ...]:
    return tuple(
        Weighed(
            pool_moments([a.moments, b.moments], [a.weight, b.weight]),
            a.weight + b.weight,
        )
        for a, b in zip(left, right, strict=True)
    )


def _survey(
    settings: BudgetedSettings,
    spec: KernelSpec,
    moments: Moments,
    names: np.ndarray | None,
    table: TrainingRows,
    number: int,
) -> tuple[FeatureSpace, float, str | None]:
    advice = advise(settings.gamma, spec.name, table.X, table.weights, moments, names)
    space = FeatureSpace.around(spec, table.X, table.chosen, settings.may_shift)
    return space, space.value_cost(sample_rows(table.X, table.chosen)), advice


def _scale(scaling: Scaling, table: TrainingRows) -> TrainingRows:
    return table._replace(targets=scaling.apply(table.targets))


def _limits(
    space: FeatureSpace, loss: str, n_outputs: int, table: TrainingRows, number: int
) -> tuple[float, bool, bool, np.ndarray]:
    suits_single = space.spec.suits_single(
        space.kernel(single=False), table.X, table.chosen
    )
    is_single = table.X.dtype == np.float32
    return table.y_max, suits_single, is_single, weigh_classes(loss, table, n_outputs)


def _train(
    problem: PrimalProblem,
    start: Start,
    deadline: float,
    seed: int,
    table: TrainingRows,
    number: int,
) -> Trained:
    passes = Passes(
        problem, table, ThreadPool(1), np.random.default_rng([seed, number]), start
    )
    monitor = Monitor(HISTORY_KEYS, max_time=max(deadline - time.time(), 1e-9))
    model, n_steps = passes.run(monitor)
    return Trained(model, table.total_weight, n_steps)


def _join(
    problem: PrimalProblem, budget: int | None, left: Trained, right: Trained
) -> Trained:
    """Average two models. Maintenance picks the vectors, and projection the rest."""
    settings, space, pool = problem.settings, problem.space, ThreadPool(1)
    weight = left.weight + right.weight
    a, b = left.weight / weight, right.weight / weight
    model = Model(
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
        model = Model(
            vectors, space.interpolate(vectors, values, pool), model.intercept
        )
    return Trained(model, weight, left.n_steps + right.n_steps)
