"""A sample of all partitions' rows, shuffled into one data set."""

from functools import partial

import numpy as np

from nbsgd._cluster.partitions import Partitions
from nbsgd._common.arrays import stack
from nbsgd._common.features import Matrix
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema
from nbsgd._objective.base import Objective
from nbsgd._solvers.primal.problem import PrimalProblem


def mixed_sample(
    problem: PrimalProblem,
    partitions: Partitions,
    schema: Schema,
    count: float,
    rng: np.random.Generator,
) -> Dataset:
    """Draw up to about `count` rows by weight, in equal numbers from each class.

    Their weights keep the classes' proportions, and the problem's mean weight.
    """
    weigh = partial(_class_totals, problem.objective, problem.n_outputs)
    totals = partitions.total(weigh, np.add)
    if len(totals) == 1 or schema.n_targets > 1:  # a row has no one class
        totals = np.array([problem.n_rows * problem.mean_weight])
    units = totals * np.count_nonzero(totals) / count
    drawn = partitions.gather(partial(_draw, units, int(rng.integers(2**63))))
    rows, *columns = zip(*drawn, strict=True)
    targets, weights = map(np.concatenate, columns)
    order = rng.permutation(len(targets))
    weights *= problem.mean_weight / weights.mean()
    return Dataset.of(stack(list(rows))[order], targets[order], weights[order], schema)


def _class_totals(
    objective: Objective, n_outputs: int, data: Dataset, number: int
) -> np.ndarray:
    return objective.class_totals(data, n_outputs)


def _draw(
    units: np.ndarray, seed: int, data: Dataset, number: int
) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """Poisson sampling: keep a row with probability weight / unit, and reweight it."""
    # Targets are class numbers, with -1 for 0. Other targets have one unit.
    unit = units[np.clip(data.columns_of_y[:, 0], 0, len(units) - 1).astype(np.intp)]
    weights = data.all_weights
    uniform = np.random.default_rng([seed, number]).random(len(weights))
    kept = np.flatnonzero(uniform * unit < weights)
    return data.X[kept], data.y[kept], np.maximum(weights, unit)[kept]
