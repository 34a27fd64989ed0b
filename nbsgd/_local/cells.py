"""Fit one cell: a clone of the estimator, adapted to a small and lopsided sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from nbsgd._common.parameters import ParameterError
from nbsgd._common.validation import TrainingData
from nbsgd._common.warning import collect_warnings, warn_caller
from nbsgd._kernel.gamma import ColumnWarning, resolve_gamma

CONSTANTS = (DummyClassifier, DummyRegressor)

_DEFAULT_FOLDS = 5
# What the local model decides, or needs, of every estimator that has these arguments.
_IN_ANY_CELL = {"verbose": False, "decision_function_shape": "ovr"}
_AMONG_CELLS = {"n_jobs": None, "break_ties": True}


class Cell(NamedTuple):
    """A fitted estimator, the number of rows behind it, and what its fit warned of."""

    estimator: Any
    n_rows: int
    warnings: Sequence[Warning] = ()


@dataclass(frozen=True)
class CellFitter:
    """What all cells share. `class_weight` is None for a regression."""

    estimator: Any
    class_weight: Mapping[Any, float] | None
    seed: int

    def fit_alone(self, data: TrainingData, n_threads: int) -> Cell:
        """Fit the only cell, which gives the estimator's own model."""
        return self._fit(data, {"n_threads": n_threads})

    def fit(
        self, data: TrainingData, rows: np.ndarray, limit: int, n_threads: int = 1
    ) -> Cell:
        """Fit one cell of several. More than `limit` rows must be identical ones."""
        y = data.y[rows]
        if (y == y[0]).all():
            return Cell(constant(y[:1], self.class_weight is not None), len(rows))
        weight = None if data.weight is None else data.weight[rows]
        if len(rows) > limit:
            places, weight = _condense(y, weight, limit)
            thinned = TrainingData(data.X[rows[places]], y[places], weight, None)
            return self.fit(thinned, np.arange(len(places)), limit, n_threads)
        params = self.estimator.get_params(deep=False)
        if "cv" in params:
            rows, weight = self._fill_folds(params["cv"], rows, y, weight)
        own = TrainingData(data.X[rows], data.y[rows], weight, None)
        changes = (
            _AMONG_CELLS | {"n_threads": n_threads} | self._for_classes(own, params)
        )
        return self._fit(own, changes)

    def guess(self, data: TrainingData, rows: np.ndarray) -> Cell:
        """Stand in for a fit that was called off: the heaviest class, or the mean."""
        y, weight = data.y[rows], None if data.weight is None else data.weight[rows]
        if self.class_weight is None:
            return Cell(constant(np.average(y, weights=weight)[None], False), 1)
        labels, totals = self._weigh_classes(y, weight)
        return Cell(constant(labels[[totals.argmax()]], True), 1)

    def advise(self, data: TrainingData) -> None:
        """Warn of columns that spoil the kernel: a matter of all rows, not a cell."""
        params = self.estimator.get_params(deep=False)
        gamma = params.get("gamma", params.get("gammas"))
        gamma = gamma if isinstance(gamma, str) else "variance"
        kernel, names = params.get("kernel"), data.feature_names
        resolve_gamma(gamma, data.X, data.weight, kernel, feature_names=names)

    def _fit(self, data: TrainingData, changes: dict[str, Any]) -> Cell:
        model = clone(self.estimator)
        params = model.get_params(deep=False)
        changes = _IN_ANY_CELL | changes
        if params.get("random_state") is None:
            changes["random_state"] = self.seed
        model.set_params(**{name: changes[name] for name in changes.keys() & params})
        with collect_warnings() as caught:
            model.fit(data.X, data.y, sample_weight=data.weight)
        model.n_threads = 1  # predictions are shared out by cell
        kept = [each for each in caught if not isinstance(each, ColumnWarning)]
        return Cell(model, len(data.y), kept)

    def _for_classes(
        self, data: TrainingData, params: dict[str, Any]
    ) -> dict[str, Any]:
        """Return the arguments that must suit the classes which this cell has."""
        if self.class_weight is None:
            return {}
        changes: dict[str, Any] = {}
        labels, totals = self._weigh_classes(data.y, data.weight)
        if params.get("class_weight") is not None:
            changes["class_weight"] = {key: self.class_weight[key] for key in labels}
        if "nu" in params:
            # Above this no solution exists, and near it the rarest class is all errors.
            feasible = 2 * totals.min() / (totals.min() + totals.max())
            changes["nu"] = min(params["nu"], max(params["nu"], 0.5) * float(feasible))
        return changes

    def _weigh_classes(
        self, y: np.ndarray, weight: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self.class_weight is not None
        labels, codes = np.unique(y, return_inverse=True)
        factors = [self.class_weight[label] for label in labels]
        return labels, np.bincount(codes, weight) * factors

    def _fill_folds(
        self, cv: Any, rows: np.ndarray, y: np.ndarray, weight: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Repeat the rows of a class too rare to be in every fold, sharing the weight.

        That leaves the problem as it is. A regression needs two rows in a fold for R2.
        """
        n_folds = cv if isinstance(cv, int | np.integer) else _DEFAULT_FOLDS
        n_folds = getattr(cv, "n_splits", n_folds)
        if self.class_weight is None:
            repeats = np.full(len(rows), -(-2 * n_folds // len(rows)))
        else:
            _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
            repeats = -(-n_folds // counts)[codes]
        if repeats.max() == 1:
            return rows, weight
        shares = (1.0 if weight is None else weight) / repeats
        return rows.repeat(repeats), shares.repeat(repeats)


def constant(value: np.ndarray, is_label: bool) -> Any:
    """Return an estimator that always predicts the one entry of `value`."""
    return (DummyClassifier() if is_label else DummyRegressor()).fit([[0]], value)


def check_divisible(estimator: Any) -> None:
    """Refuse arguments that refer to the training rows by their numbers."""
    params = estimator.get_params(deep=False)
    if isinstance(kernel := params.get("kernel"), str) and kernel == "precomputed":
        raise ParameterError(
            "estimator must not have kernel='precomputed', since cells are cut from "
            "the rows' features. Pass the features, and the kernel as a callable."
        )
    if np.iterable(cv := params.get("cv")) and not isinstance(cv, str):
        raise ParameterError(
            "estimator must not have a list of folds as cv, since each cell has rows "
            "of its own. Pass a number of folds or a splitter."
        )
    if hasattr(cv, "set_split_request") and cv.get_metadata_routing().consumes(
        "split", ["groups"]
    ):
        raise ParameterError(
            f"estimator must not have cv={cv!r}, since the cells get no groups. Pass a "
            "number of folds, or tune on all rows first."
        )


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


def _condense(
    y: np.ndarray, weight: np.ndarray | None, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` places in y, with weights that keep its distribution.

    Equal values are merged and, if too many are left, replaced by their quantiles.
    """
    _, places, codes = np.unique(y, return_index=True, return_inverse=True)
    totals = np.bincount(codes, weight).astype(np.float64)
    if len(places) <= count:
        return places, totals
    step = totals.sum() / count
    chosen = totals.cumsum().searchsorted((np.arange(count) + 0.5) * step)
    chosen, repeats = np.unique(chosen, return_counts=True)
    return places[chosen], repeats * step
