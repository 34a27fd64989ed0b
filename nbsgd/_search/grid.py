"""Cross-validation: one path for each fold and gamma, run through joblib.

A fold is a set of weights, zero for the rows that it holds out, so X is not copied.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from nbsgd._common.cancel import CancelToken
from nbsgd._common.monitor import Monitor
from nbsgd._common.parameters import ParameterError, check_Cs, check_gamma, check_number
from nbsgd._common.threads import resolve_threads
from nbsgd._common.validation import TrainingData
from nbsgd._common.warning import warn_caller
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._search.protocol import PathEstimator
from nbsgd._search.results import MEASURES, tabulate


class Search:
    """The checked grid and folds of a cross-validating estimator's `params`."""

    def __init__(
        self,
        params: Mapping[str, Any],
        kind: Any,
        data: TrainingData,
        groups: Any,
    ) -> None:
        self._began, self._params, self._data = perf_counter(), params, data
        self.Cs = check_Cs(params["Cs"])
        self._gammas = _check_gammas(params["gammas"])
        self._n_jobs = check_number(
            "n_jobs", params["n_jobs"], integer=True, optional=True
        )
        shared = kind._defaults().keys() & params.keys()
        self._model = kind(**{name: params[name] for name in shared})
        self._scorer = _check_scoring(self._model, params["scoring"])
        self._folds = _check_folds(params["cv"], self._model, data, groups)
        self._n_paths = len(self._folds) * len(self._gammas)
        self._at_once = min(effective_n_jobs(self._n_jobs), self._n_paths)
        # Whatever is wrong with the columns is said here, once.
        gamma = "scale" if "scale" in self._gammas else self._gammas[0]
        names = data.feature_names
        resolve_gamma(gamma, data.X, data.weight, params["kernel"], feature_names=names)

    def run(self) -> tuple[dict[str, Any], float | None]:
        """Return `cv_results_`, and the largest gap of a fit that missed `tol`."""
        n_threads = self._params["n_threads"]
        if self._at_once == 1:  # or the path would take itself for one worker of many
            n_threads = resolve_threads(n_threads)
        elif n_threads is not None:
            n_threads = max(1, n_threads // self._at_once)
        model = clone(self._model).set_params(
            n_threads=n_threads, max_time=self._time_share(), verbose=False
        )
        token = CancelToken()
        task = _PathTask(model, self._scorer, self.Cs, token)
        calls = (
            delayed(task)(self._data, *fold, gamma)
            for fold in self._folds
            for gamma in self._gammas
        )
        parallel = Parallel(self._n_jobs, prefer="threads", return_as="generator")
        outcomes = []
        verbose = self._params["verbose"]
        with Monitor(["step"], verbose=verbose, total=self._n_paths) as bar, token:
            for outcome in parallel(calls):
                outcomes.append(outcome)
                bar.record(step=len(outcomes))
        shape = (len(self._folds), len(self._gammas), len(self.Cs))
        measures = np.reshape([measures for measures, _ in outcomes], shape)
        gap = max((gap for _, gap in outcomes if gap is not None), default=None)
        return tabulate(self.Cs, self._gammas, measures), gap

    def time_left(self) -> float | None:
        """The seconds of `max_time` for the fit to all rows: its share, at least."""
        share = self._time_share()
        if share is None:
            return None
        return max(share, self._params["max_time"] - (perf_counter() - self._began))

    def _time_share(self) -> float | None:
        if self._params["max_time"] is None:
            return None
        return self._params["max_time"] / (math.ceil(self._n_paths / self._at_once) + 1)


@dataclass(frozen=True)
class _PathTask:
    """Solves and scores one fold's path. It pickles, so any backend can run it."""

    model: PathEstimator
    scorer: Any
    Cs: np.ndarray
    token: CancelToken

    def __call__(
        self, data: TrainingData, train: np.ndarray, test: np.ndarray, gamma: Any
    ) -> tuple[np.ndarray, float | None]:
        with self.token.held():
            Cs, places = np.unique(self.Cs, return_inverse=True)
            model = clone(self.model).set_params(gamma=gamma)
            weight = None if data.weight is None else data.weight[test]
            held_out = data.X[test], data.y[test]
            measures, gaps = np.empty(len(Cs), MEASURES), []
            path = model._fit_path(_fold_of(data, train), Cs, self.token)
            for place, point in enumerate(path):
                began = perf_counter()
                score = self._score(model, held_out, weight)
                score_time = perf_counter() - began
                measures[place] = point.seconds, score_time, score, point.n_support
                gaps.append(point.shortfall)
        return measures[places], max((g for g in gaps if g is not None), default=None)

    def _score(self, model: Any, held_out: tuple[Any, Any], weight: Any) -> float:
        try:
            weights = {} if weight is None else {"sample_weight": weight}
            score = self.scorer(model, *held_out, **weights)
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
            warn_caller(
                "scoring takes no sample_weight, so the folds' scores are unweighted."
            )
            score = self.scorer(model, *held_out)
        if isinstance(score, Mapping) or np.ndim(score):
            raise ParameterError(f"scoring must return one number, got {score!r}.")
        return float(score)


def _fold_of(data: TrainingData, train: np.ndarray) -> TrainingData:
    """Weigh each row by how often the fold lists it."""
    counts = np.bincount(train, minlength=len(data.y)).astype(np.float64)
    return data._replace(weight=counts if data.weight is None else counts * data.weight)


def _check_gammas(gammas: Any) -> list[float | str]:
    values = np.atleast_1d(np.asarray(gammas, dtype=object))
    if values.ndim != 1 or not len(values):
        raise ParameterError(
            f"gammas must be one gamma or a non-empty list of them, got {gammas!r}."
        )
    for gamma in values:
        check_gamma("Each of gammas", gamma)
    return [str(gamma) if isinstance(gamma, str) else float(gamma) for gamma in values]


def _check_scoring(model: Any, scoring: Any) -> Any:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ParameterError(
            f"scoring must be one scorer, its name or None, got {scoring!r}."
        )
    return check_scoring(model, scoring)


def _check_folds(
    cv: Any, model: Any, data: TrainingData, groups: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the training and test rows of each fold, less those of zero weight."""
    present = model._row_weights(data) > 0
    rows = np.arange(len(data.y))
    is_classifier = not model._numeric_target
    if cv is None or isinstance(cv, int | np.integer):
        check_number("cv", cv, low=2, integer=True, optional=True)
        rows = rows[present]
        y = data.y[rows]
        splits = check_cv(cv, y, classifier=is_classifier).split(rows, y)
    else:
        splitter = check_cv(cv, data.y, classifier=is_classifier)
        splits = splitter.split(data.X, data.y, groups)
    folds = []
    for number, split in enumerate(splits):
        try:
            train, test = (rows[part][present[rows[part]]] for part in split)
            if not (len(train) and len(test)):
                raise ValueError("It has no training rows or no test rows.")
            model._row_weights(_fold_of(data, train))
        except (ValueError, IndexError) as error:
            raise ValueError(f"Fold {number} of cv cannot be used. {error}") from None
        folds.append((train, test))
    if not folds:
        raise ValueError("cv gave no folds. An iterator of folds serves only one fit.")
    return folds
