"""A sample of all partitions' rows, mixed in one table."""

from functools import partial

import numpy as np

from nbsgd._budgeted.primal.problem import PrimalProblem
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._cluster.partitions import Partitions
from nbsgd._common.arrays import stack
from nbsgd._common.features import Matrix


def mixed_sample(
    problem: PrimalProblem, tables: Partitions, count: float, rng: np.random.Generator
) -> TrainingRows:
    """Draw up to about `count` rows by weight. They keep the problem's mean weight."""
    unit = problem.n_rows * problem.mean_weight / count
    drawn = tables.gather(partial(_draw, unit, int(rng.integers(2**63))))
    rows, *columns = zip(*drawn, strict=True)
    targets, weights = map(np.concatenate, columns)
    order = rng.permutation(len(targets))
    weights *= problem.mean_weight / weights.mean()
    return TrainingRows.of(stack(list(rows))[order], targets[order], weights[order])


def _draw(
    unit: float, seed: int, table: TrainingRows, number: int
) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """Keep a row with the chance weight / unit, and divide its weight by that."""
    weights = table.all_weights
    luck = np.random.default_rng([seed, number]).random(len(weights))
    kept = np.flatnonzero(luck * unit < weights)
    return table.X[kept], table.targets[kept], np.maximum(weights[kept], unit)
