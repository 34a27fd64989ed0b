"""A sample of all partitions' rows, mixed in one table."""

from functools import partial

import numpy as np

from nbsgd._budgeted.primal.problem import PrimalProblem, weigh_classes
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._cluster.partitions import Partitions
from nbsgd._common.arrays import stack
from nbsgd._common.features import Matrix


def mixed_sample(
    problem: PrimalProblem, tables: Partitions, count: float, rng: np.random.Generator
) -> TrainingRows:
    """Draw up to about `count` rows by weight, in equal numbers from each class.

    Their weights keep the classes' proportions, and the problem's mean weight.
    """
    weigh = partial(_weigh_classes, problem.settings.loss, problem.n_outputs)
    totals = tables.total(weigh, np.add)
    if len(totals) == 1:  # a regression
        totals = np.array([problem.n_rows * problem.mean_weight])
    units = totals * np.count_nonzero(totals) / count
    drawn = tables.gather(partial(_draw, units, int(rng.integers(2**63))))
    rows, *columns = zip(*drawn, strict=True)
    targets, weights = map(np.concatenate, columns)
    order = rng.permutation(len(targets))
    weights *= problem.mean_weight / weights.mean()
    return TrainingRows.of(stack(list(rows))[order], targets[order], weights[order])


def _weigh_classes(
    loss: str, n_outputs: int, table: TrainingRows, number: int
) -> np.ndarray:
    return weigh_classes(loss, table, n_outputs)


def _draw(
    units: np.ndarray, seed: int, table: TrainingRows, number: int
) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """Keep a row with the chance weight / its class's unit, and reweigh it."""
    # Targets are class numbers, with -1 for 0. A regression has one unit.
    unit = units[np.clip(table.targets, 0, len(units) - 1).astype(np.intp)]
    weights = table.all_weights
    luck = np.random.default_rng([seed, number]).random(len(weights))
    kept = np.flatnonzero(luck * unit < weights)
    return table.X[kept], table.targets[kept], np.maximum(weights, unit)[kept]
