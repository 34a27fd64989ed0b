"""An exact fit whose C and gamma are chosen by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object

from nbsgd._common.parameters import ParameterError, check_number
from nbsgd._common.run import Run
from nbsgd._data.dataset import Dataset
from nbsgd._data.folds import N_FOLDS, user_folds
from nbsgd._io.fields import stored
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._objective.regression import AbsoluteError
from nbsgd._selection.calibration import CalibratingLearner
from nbsgd._selection.fold_path import UserArguments, Validator
from nbsgd._selection.grid import Grid, GridSearch
from nbsgd._selection.results import best_index
from nbsgd._selection.scoring import Scoring
from nbsgd._selection.search_fit import SearchFit
from nbsgd._solvers.dual.learner import ExactFit
from nbsgd._solvers.dual.training import warn_of_gap
from nbsgd._solvers.learner import Learner

_EPSILON = 0.1  # what None stands for


@stored("GridFit", own_sizes=True)
@dataclass(frozen=True, eq=False)
class GridFit(SearchFit):
    """The fit to all rows at the best point. Its schema is that fit's."""

    model: ExactFit

    def validate(self) -> None:
        super().validate()
        if self.model.schema.n_features != self.schema.n_features:
            raise ValueError("the best fit is of another width")

    def with_parts(self, parts: Any) -> Self:
        return replace(self, model=parts[0], schema=parts[0].schema)


@dataclass(frozen=True, eq=False)
class GridLearner(Learner):
    """Searches over fits like those of `prototype`.

    A scorer gets each fit through `as_estimator`. `given` is None in a cell.
    """

    prototype: CalibratingLearner
    as_estimator: Callable[[Fitted, EstimatorSpec], Any]
    given: UserArguments | None = None

    def check(self) -> None:
        self.prototype.replace(**self.parameters | self._units(None))
        _ = self.grid, Scoring(self.parameters["scoring"])
        check_number("n_jobs", self.parameters["n_jobs"], integer=True, optional=True)

    @cached_property
    def grid(self) -> Grid:
        return Grid.check(self.parameters)

    def advise(self, data: Dataset) -> None:
        self._first_gamma(data, warn=True)

    def check_divisible(self) -> None:
        super().check_divisible()
        if np.iterable(cv := self.parameters["cv"]) and not isinstance(cv, str):
            raise ParameterError(
                "estimator must not have a list of folds as cv, since each cell has "
                "rows of its own. Pass a number of folds or a splitter."
            )
        if get_routing_for_object(cv).consumes("split", ["groups"]):
            raise ParameterError(
                f"estimator must not have cv={cv!r}, since the cells get no groups. "
                "Pass a number of folds, or tune on all rows first."
            )

    def adapt_to_cell(self, data: Dataset) -> tuple[dict[str, Any], Dataset]:
        """Repeat the rows of a class too rare to be in every fold, sharing the weight.

        That leaves the problem as it is. A regression needs two rows in a fold for R2.
        """
        cv = self.parameters["cv"]
        n_folds = cv if isinstance(cv, int | np.integer) else N_FOLDS
        n_folds, n_rows = getattr(cv, "n_splits", n_folds), len(data.y)
        repeats = np.full(n_rows, -(-2 * n_folds // n_rows))
        if data.schema.n_classes:
            repeats = -(-n_folds // np.bincount(data.y))[data.y]
        if repeats.max() == 1:
            return {}, data
        shares = (1.0 if data.sample_weight is None else data.sample_weight) / repeats
        repeated = data.take(np.arange(n_rows).repeat(repeats))
        return {}, repeated.with_sample_weight(shares.repeat(repeats))

    def fit(self, data: Dataset, run: Run, start: Fitted | None = None) -> GridFit:
        learner = self.prototype.replace(**self.parameters | self._units(data))
        given = self.given or UserArguments(data.X, data.labels, {}, {}, True)
        cv, scoring = self.parameters["cv"], self.parameters["scoring"]
        folds = user_folds(cv, data, given.X, given.y, given.for_splitter)
        validator = Validator.of(scoring, learner, data, given, self.as_estimator)
        search = GridSearch(validator, data, folds, self.parameters["n_jobs"], run)
        gamma = self._first_gamma(data, warn=not run.is_nested)
        results = search.run(self.grid.scaled_to(data), gamma)

        best = best_index(results)
        C, gamma = (results[key].tolist()[best] for key in ("param_C", "param_gamma"))
        final = replace(learner.replace(C=C, gamma=gamma), folds=folds)
        last = Run(
            run.n_threads,
            search.time_left(),
            verbose=run.verbose,
            callback=run.callback,
        )
        fitted = final.fit(data, last).find(ExactFit)
        if fitted.has_converged:
            warn_of_gap(search.largest_gap, "A fit to a fold")
        return GridFit(fitted, data.schema, results, final.spec)

    def _first_gamma(self, data: Dataset, warn: bool) -> float:
        gammas, kernel = self.grid.gammas, self.parameters["kernel"]
        return resolve_gamma(
            "scale" if "scale" in gammas else gammas[0],
            data.X,
            data.sample_weight,
            kernel,
            warn=warn,
            feature_names=data.schema.feature_names,
        )

    def _units(self, data: Dataset | None) -> dict[str, Any]:
        """Resolve the parameters of a regression that depend on the targets' unit."""
        if "epsilon" not in self.parameters:
            return {}
        epsilon, normalize_y = (self.parameters[k] for k in ("epsilon", "normalize_y"))
        if normalize_y is None:
            normalize_y = self.grid.is_count
            if normalize_y and epsilon is not None and data:  # it is in y's units
                epsilon = epsilon / (AbsoluteError().typical_moments(data)[1] or 1.0)
        epsilon = _EPSILON if epsilon is None else epsilon
        return {"epsilon": epsilon, "normalize_y": normalize_y}
