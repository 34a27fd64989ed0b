"""Fit one cell, with the learner adapted to a small and unbalanced sample."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbsgd._common.run import Run
from nbsgd._common.warning import collect_warnings, warn_caller
from nbsgd._data.dataset import Dataset
from nbsgd._model.constant import constant_fit
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._solvers.learner import Learner

# What the local model decides, or needs, of every learner that has these parameters.
_IN_ANY_CELL = {"verbose": False, "decision_function_shape": "ovr"}
_AMONG_CELLS = {"n_jobs": None, "break_ties": True}


class Cell(NamedTuple):
    """A fit, the estimator that it stands for, its rows' number, and its warnings."""

    fitted: Fitted
    spec: EstimatorSpec | None
    n_rows: int
    warnings: Sequence[Warning] = ()


@dataclass(frozen=True)
class CellFitter:
    """What all cells share. Only identical rows can outnumber `most_rows`."""

    learner: Learner
    most_rows: int
    seed: int

    def fit_alone(self, data: Dataset, n_threads: int) -> Cell:
        """Fit the only cell, which gives the learner's own model."""
        data = data.without_absent_classes()
        if data.schema.n_classes == 1:
            return self.fit(data)
        return self._fit(data, {}, n_threads)

    def fit(self, data: Dataset, n_threads: int = 1) -> Cell:
        """Fit one cell of several."""
        if (data.y == data.y[0]).all():
            fitted = constant_fit(data.schema.of_array(), data.y[0])
            return Cell(fitted, None, len(data.y))
        if len(data.y) > self.most_rows:
            return self.fit(_condense(data, self.most_rows), n_threads)
        changes, data = self.learner.adapt_to_cell(data.without_absent_classes())
        if self.learner.class_weight is not None:  # as computed on all rows
            labels, weights = data.schema.labels, np.asarray(data.schema.class_weight)
            changes["class_weight"] = dict(zip(labels, weights.tolist(), strict=True))
        return self._fit(data, _AMONG_CELLS | changes, n_threads)

    def _fit(self, data: Dataset, changes: dict[str, Any], n_threads: int) -> Cell:
        # Each cell gets a copy of a RandomState, so that their order does not matter.
        seed = deepcopy(self.learner.parameters["random_state"])
        learner = self.learner.replace(
            **_IN_ANY_CELL | changes,
            n_threads=n_threads,
            random_state=self.seed if seed is None else seed,
        )
        run = Run(n_threads, learner.parameters.get("max_time"))
        with collect_warnings() as caught:
            fitted = learner.fit(data._replace(schema=data.schema.of_array()), run)
        return Cell(fitted, learner.spec.replace(n_threads=1), len(data.y), caught)


def fit_constant(data: Dataset) -> Cell:
    """Return the heaviest class, or the mean, for a cell whose fit was cancelled."""
    if data.schema.n_classes:
        y = np.bincount(data.y, data.weight).argmax()
    else:
        y = np.average(data.y, weights=data.weight)
    return Cell(constant_fit(data.schema.of_array(), y), None, 1)


def warn_once(cells: Sequence[Cell]) -> None:
    """Pass on the cells' warnings, one for each category."""
    by_category: dict[type[Warning], dict[int, Warning]] = {}
    for number, cell in enumerate(cells):
        for warning in cell.warnings:
            by_category.setdefault(type(warning), {}).setdefault(number, warning)
    for category, warned in by_category.items():
        number, first = next(iter(warned.items()))
        where = f"{len(warned)} of {len(cells)} cells warned, first cell {number}: "
        warn_caller(f"{where if len(cells) > 1 else ''}{first}", category)


def _condense(data: Dataset, count: int) -> Dataset:
    """Keep up to `count` of identical rows, with weights that keep y's distribution.

    Equal targets are merged and, if too many are left, replaced by their quantiles.
    """
    _, rows, codes = np.unique(data.y, return_index=True, return_inverse=True)
    totals = np.bincount(codes, data.sample_weight).astype(np.float64)
    if len(rows) > count:
        step = totals.sum() / count
        chosen = totals.cumsum().searchsorted((np.arange(count) + 0.5) * step)
        chosen, repeats = np.unique(chosen, return_counts=True)
        rows, totals = rows[chosen], repeats * step
    return data.take(rows).with_sample_weight(totals)
