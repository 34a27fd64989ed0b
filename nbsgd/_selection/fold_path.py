"""One task of a grid search: solve a fold's path, and score each of its models."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import _safe_indexing, indexable

from nbsgd._common.cancel import CancelToken
from nbsgd._common.parameters import ParameterError
from nbsgd._common.run import Run
from nbsgd._common.threads import resolve_threads
from nbsgd._common.warning import collect_warnings
from nbsgd._data.dataset import Dataset
from nbsgd._data.folds import Fold
from nbsgd._data.targets import gross_outlier_limits
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._selection.out_of_fold import FoldData, fit_fold
from nbsgd._selection.results import MEASURES
from nbsgd._selection.scoring import Scoring, accuracy, r2_within
from nbsgd._solvers.dual.learner import ExactFit
from nbsgd._solvers.learner import Learner


class UserArguments(NamedTuple):
    """X and y as the user gave them, and the keywords of `split` and the scorer."""

    X: Any
    y: Any
    for_splitter: dict[str, Any]
    for_scorer: dict[str, Any]
    weighs_scores: bool


class Validator(NamedTuple):
    """The learner of a search, and how its fits are scored."""

    learner: Learner
    scoring: Scoring
    given: UserArguments
    as_estimator: Callable[[Fitted, EstimatorSpec], Any]

    @classmethod
    def of(
        cls,
        scoring: Any,
        learner: Learner,
        data: Dataset,
        given: UserArguments,
        as_estimator: Callable[[Fitted, EstimatorSpec], Any],
    ) -> Self:
        """Only a scorer of the user's gets the user's own X and y."""
        if not callable(scoring):
            given = given._replace(X=None, y=None)
        if data.schema.n_classes and scoring in (None, "accuracy"):
            scoring = accuracy
        elif scoring is None and learner.parameters["normalize_y"]:
            limits = gross_outlier_limits(data.X, data.y, data.weight)
            scoring = partial(r2_within, limits)
        validator = cls(learner, Scoring(scoring), given, as_estimator)
        if given.weighs_scores:
            validator.scoring.warn_if_unweighted(data)
        return validator

    def scorer(self, split: FoldData) -> Callable[[Fitted, EstimatorSpec], float]:
        """Return what scores a fit on the rows that this split holds out."""
        given, test, rows = self.given, split.test, split.fold.test
        X, y = test.X, test.labels
        if given.X is not None:
            X, y = (_safe_indexing(each, rows) for each in indexable(given.X, given.y))
        keywords = {
            name: _safe_indexing(value, rows)
            if np.shape(value)[:1] == split.train.y.shape
            else value
            for name, value in given.for_scorer.items()
        }
        weight = test.sample_weight if given.weighs_scores else None

        def score(fitted: Fitted, spec: EstimatorSpec) -> float:
            if given.X is None:
                fitted = replace(fitted, schema=fitted.schema.of_array())
            model = self.as_estimator(fitted, spec)
            return self.scoring(model, X, y, weight, **keywords)

        return score


@dataclass
class PathOutcome:
    """One fold's path: its `MEASURES` at each C, and what went wrong."""

    measures: np.ndarray
    gaps: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    warnings: list[Warning] = field(default_factory=list)


@dataclass(frozen=True)
class PathTask:
    """Solves and scores one fold's path. It pickles, so any backend can run it."""

    Cs: np.ndarray
    n_threads: int | None
    max_time: float | None
    token: CancelToken

    def __call__(
        self, validator: Validator, data: Dataset, number: int, fold: Fold, gamma: Any
    ) -> PathOutcome:
        Cs, inverse = np.unique(self.Cs, return_inverse=True)
        outcome = PathOutcome(np.array([(0, 0, np.nan, np.nan)] * len(Cs), MEASURES))
        with self.token.held(), collect_warnings() as outcome.warnings:
            try:
                split = FoldData.of(data, fold)
                self._score_path(validator, split, number, gamma, Cs, outcome)
            except ParameterError:
                raise
            except ValueError as error:
                outcome.failures.append(f"Fold {number} of cv cannot be used. {error}")
        outcome.measures = outcome.measures[inverse]
        return outcome

    def _score_path(
        self,
        validator: Validator,
        split: FoldData,
        number: int,
        gamma: Any,
        Cs: np.ndarray,
        outcome: PathOutcome,
    ) -> None:
        if split.train.without_absent_classes().schema.n_classes == 1:
            raise ValueError("Its training rows have only 1 class.")
        run = Run(resolve_threads(self.n_threads), self.max_time)
        learner = validator.learner.replace(gamma=gamma, n_threads=run.n_threads)
        scorer = validator.scorer(split)
        path = fit_fold(learner, split, Cs.tolist(), run)
        for index, (fitted, _, seconds) in enumerate(path):
            fitted, began, score = fitted.find(ExactFit), perf_counter(), np.nan
            try:
                score = scorer(fitted, learner.spec.replace(C=fitted.C))
            except (CancelledError, MemoryError, ParameterError):
                raise
            except Exception as error:  # as in GridSearchCV, its score is NaN
                outcome.failures.append(
                    f"In fold {number} at C={fitted.C:g}, scoring raised "
                    f"{type(error).__name__}: {error}"
                )
            times = seconds, perf_counter() - began
            outcome.measures[index] = *times, score, fitted.n_vectors
            if not fitted.has_converged:
                outcome.gaps.append(fitted.dual_gap)
