"""Cross-validation: one path for each fold and gamma, run through joblib."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.base import clone, is_classifier
from sklearn.utils.parallel import Parallel, delayed

from nbsgd._common.cancel import CancelToken
from nbsgd._common.monitor import Monitor
from nbsgd._common.parameters import ParameterError, check_Cs, check_gamma, check_number
from nbsgd._common.threads import resolve_threads
from nbsgd._common.validation import TrainingData
from nbsgd._common.warning import collect_warnings, warn_caller
from nbsgd._kernel.gamma import default_rule, resolve_gamma
from nbsgd._kernel.targets import tame_limits
from nbsgd._search.folds import (
    FoldScorer,
    accuracy,
    check_folds,
    check_scorer,
    fold_of,
    r2_within,
)
from nbsgd._search.protocol import PathEstimator
from nbsgd._search.results import MEASURES, Candidate, tabulate
from nbsgd._search.routing import Arguments
from nbsgd._search.walk import extend, walk

_KERNELS_WITHOUT_GAMMA = ("linear", "precomputed")
_TYPICAL_WALK = 6  # values of gamma, among which `max_time` is shared


class Search:
    """The checked grid and folds of a cross-validating estimator's `params`."""

    def __init__(
        self,
        params: Mapping[str, Any],
        model: Any,
        data: TrainingData,
        given: Arguments,
    ) -> None:
        self._began, self._params, self._data = perf_counter(), params, data
        self._Cs, gammas = check_Cs(params["Cs"]), params["gammas"]
        is_count = isinstance(params["Cs"], int | np.integer)
        if gammas is None:
            gammas = "search" if is_count else default_rule(model.kernel)
        self._walks = isinstance(gammas, str) and gammas == "search"
        self._extends = is_count or self._walks
        self._uses_gamma = not (
            callable(model.kernel) or model.kernel in _KERNELS_WITHOUT_GAMMA
        )
        rule = default_rule(model.kernel)
        self._gammas = _check_gammas(rule if self._walks else gammas)
        self._n_jobs = check_number(
            "n_jobs", params["n_jobs"], integer=True, optional=True
        )
        self._scorer = check_scorer(model, params["scoring"])
        if is_classifier(model) and params["scoring"] in (None, "accuracy"):
            self._scorer = accuracy
        elif params["scoring"] is None and model.normalize_y:
            self._scorer = partial(r2_within, tame_limits(data.X, data.y, data.weight))
        self.folds = check_folds(params["cv"], model, data, given)
        # Only a scorer of the caller's can need the caller's own tables.
        is_table = hasattr(given.X, "columns") or hasattr(given.y, "iloc")
        keeps_tables = is_table and callable(params["scoring"])
        self._given = given if keeps_tables else given._replace(X=None, y=None)
        self._n_paths = len(self.folds) * len(self._gammas)
        self._at_once = min(effective_n_jobs(self._n_jobs), self._n_paths)
        self._model = clone(model).set_params(
            n_threads=self._threads_of_a_path(),
            max_time=self._time_share(),
            verbose=False,
        )
        # Whatever is wrong with the columns is said here, once.
        gamma = "scale" if "scale" in self._gammas else self._gammas[0]
        self._first_gamma = resolve_gamma(
            gamma, data.X, data.weight, model.kernel, feature_names=data.feature_names
        )
        if is_count and model.kernel == "linear":
            # Small rows need a large C, and below it all models are the same constant.
            rule_gamma = resolve_gamma(
                "variance", data.X, data.weight, "linear", warn=False
            )
            self._Cs = self._Cs * max(1.0, rule_gamma)
        self._outcomes: list[_PathOutcome] = []

    def run(self) -> tuple[dict[str, Any], float | None]:
        """Return `cv_results_`, and the largest gap of a fit that missed `tol`."""
        total = None if self._extends else self._n_paths
        verbose = self._params["verbose"]
        with Monitor(["step"], verbose=verbose, total=total) as self._bar:
            if self._walks:
                start = self._first_gamma if self._uses_gamma else "scale"
                candidates = walk(self._step, self._Cs, start, self._uses_gamma)
            elif self._extends:
                candidates = extend(self._step, self._Cs, self._gammas)
            else:
                candidates = self._measure(self._Cs, self._gammas)
        results = tabulate(candidates)
        self._report_failures(np.isnan(results["mean_test_score"]).all())
        gaps = [gap for each in self._outcomes for gap in each.gaps]
        return results, max(gaps, default=None)

    def time_left(self) -> float | None:
        """The seconds of `max_time` for the fit to all rows: its share, at least."""
        share = self._time_share()
        if share is None:
            return None
        return max(share, self._params["max_time"] - (perf_counter() - self._began))

    def _step(self, Cs: np.ndarray, gammas: Sequence[float | str]) -> list[Candidate]:
        is_late = (left := self.time_left()) is not None and left == self._time_share()
        return [] if is_late and self._outcomes else self._measure(Cs, gammas)

    def _measure(
        self, Cs: np.ndarray, gammas: Sequence[float | str]
    ) -> list[Candidate]:
        """Score a grid on all folds. Gamma varies fastest, as in GridSearchCV."""
        token, n_earlier = CancelToken(), len(self._outcomes)
        task = _PathTask(self._model, self._scorer, Cs, token)
        calls = (
            delayed(task)(self._data, self._given, number, *fold, gamma)
            for number, fold in enumerate(self.folds)
            for gamma in gammas
        )
        streams = get_active_backend(prefer="threads")[0].supports_return_generator
        form = "generator" if streams else "list"
        with token:
            for each in Parallel(self._n_jobs, prefer="threads", return_as=form)(calls):
                self._outcomes.append(each)
                self._bar.record(step=len(self._outcomes))
        measures = np.reshape(
            [outcome.measures for outcome in self._outcomes[n_earlier:]],
            (len(self.folds), len(gammas), len(Cs)),
        )
        return [
            Candidate(float(C), gamma, measures[:, column, place])
            for place, C in enumerate(Cs)
            for column, gamma in enumerate(gammas)
        ]

    def _report_failures(self, is_hopeless: bool) -> None:
        """Say once what the paths had to say, wherever they ran."""
        notes = {str(note): note for each in self._outcomes for note in each.warnings}
        for note in notes.values():
            warn_caller(str(note), type(note))
        failures = [failure for each in self._outcomes for failure in each.failures]
        if failures and is_hopeless:
            raise ValueError(f"No value of C has a score in all folds. {failures[0]}")
        scores = np.concatenate(
            [each.measures["test_score"] for each in self._outcomes]
        )
        if (n_missing := np.isnan(scores).sum()) and not is_hopeless:
            warn_caller(
                f"{n_missing} of {len(scores)} scores are NaN. Their candidates rank "
                "last, but a fold without any score is left out of the means. "
                + "".join(failures[:1])
            )

    def _threads_of_a_path(self) -> int | None:
        n_threads = self._params["n_threads"]
        if self._at_once == 1:  # or the path would take itself for one worker of many
            return resolve_threads(n_threads)
        return n_threads and max(1, n_threads // self._at_once)

    def _time_share(self) -> float | None:
        if self._params["max_time"] is None:
            return None
        n_turns = math.ceil(self._n_paths / self._at_once)
        n_turns *= _TYPICAL_WALK if self._walks else 1 + self._extends
        return self._params["max_time"] / (n_turns + 1)


@dataclass
class _PathOutcome:
    """One fold's path: its `MEASURES` at each C, and what went wrong."""

    measures: np.ndarray
    gaps: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    warnings: list[Warning] = field(default_factory=list)


@dataclass(frozen=True)
class _PathTask:
    """Solves and scores one fold's path. It pickles, so any backend can run it."""

    model: PathEstimator
    scorer: Any
    Cs: np.ndarray
    token: CancelToken

    def __call__(
        self,
        data: TrainingData,
        given: Arguments,
        number: int,
        train: np.ndarray,
        test: np.ndarray,
        gamma: Any,
    ) -> _PathOutcome:
        Cs, places = np.unique(self.Cs, return_inverse=True)
        outcome = _PathOutcome(np.array([(0, 0, np.nan, np.nan)] * len(Cs), MEASURES))
        with self.token.held(), collect_warnings() as outcome.warnings:
            model = clone(self.model).set_params(gamma=gamma)
            scorer = FoldScorer(self.scorer, data, given, test)
            path = model._fit_path(fold_of(data, train), Cs, self.token)
            try:
                for place, point in enumerate(path):
                    began = perf_counter()
                    score, error = scorer.score(model)
                    times = point.seconds, perf_counter() - began
                    outcome.measures[place] = *times, score, point.n_support
                    if point.shortfall is not None:
                        outcome.gaps.append(point.shortfall)
                    if error is not None:
                        outcome.failures.append(
                            f"In fold {number} at C={Cs[place]:g}, scoring raised "
                            f"{type(error).__name__}: {error}"
                        )
            except ParameterError:
                raise
            except ValueError as error:
                outcome.failures.append(f"Fold {number} of cv cannot be used. {error}")
        outcome.measures = outcome.measures[places]
        return outcome


def _check_gammas(gammas: Any) -> list[float | str]:
    values = np.atleast_1d(np.asarray(gammas, dtype=object))
    if values.ndim != 1 or not len(values):
        raise ParameterError(
            "gammas must be None, 'search', one gamma or a non-empty list, got "
            f"{gammas!r}."
        )
    for gamma in values:
        if gamma != 0 or isinstance(gamma, bool):
            check_gamma("Each of gammas", gamma)
    return [str(gamma) if isinstance(gamma, str) else float(gamma) for gamma in values]
