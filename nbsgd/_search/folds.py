"""The folds of a search, and the scorer of their held-out rows.

A fold is a set of weights, zero for the rows that it holds out, so X is not copied.
Splitters and scorers may be written for the caller's table, as in GridSearchCV, or
for the checked array. One that fails on either gets the other.
"""

from collections.abc import Mapping
from concurrent.futures import CancelledError
from copy import copy
from typing import Any, TypeAlias

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from nbsgd._common.column_names import record_names
from nbsgd._common.parameters import ParameterError, check_number
from nbsgd._common.validation import TrainingData
from nbsgd._common.warning import warn_caller
from nbsgd._kernel.targets import weights_within
from nbsgd._search.routing import Arguments

Fold: TypeAlias = tuple[np.ndarray, np.ndarray]  # training rows and held-out rows

# What code that is written for a table raises on an array, and the reverse.
_MISREADS = (AttributeError, LookupError, TypeError, ValueError)


def check_folds(
    cv: Any, model: Any, data: TrainingData, given: Arguments
) -> list[Fold]:
    """Return the training and test rows of each fold, less those of zero weight."""
    present = model._row_weights(data) > 0
    rows, groups = np.arange(len(data.y)), given.for_splitter["groups"]
    if groups is not None and np.shape(groups)[:1] != rows.shape:
        raise ValueError(
            f"groups has shape {np.shape(groups)}, but X has {len(rows)} rows. Pass "
            "one group for each row."
        )
    is_classifier = not model._numeric_target
    if cv is None or isinstance(cv, int | np.integer):
        check_number("cv", cv, low=2, integer=True, optional=True)
        rows = rows[present]
        y = data.y[rows]
        splitter = check_cv(cv, y, classifier=is_classifier)
        if groups is None:
            splits = splitter.split(rows, y)
        else:
            groups = np.asarray(groups)[rows]
            splits = _split_groups(splitter.n_splits, y, groups, is_classifier)
    else:
        splits = _split(check_cv(cv, data.y, classifier=is_classifier), data, given)
    folds = []
    for number, split in enumerate(splits):
        try:
            train, test = (rows[part][present[rows[part]]] for part in split)
            if not (len(train) and len(test)):
                raise ValueError("It has no training rows or no test rows.")
        except (ValueError, IndexError) as error:
            raise ValueError(f"Fold {number} of cv cannot be used. {error}") from None
        folds.append((train, test))
    if not folds:
        raise ValueError("cv gave no folds. An iterator of folds serves only one fit.")
    return folds


def fold_of(data: TrainingData, train: np.ndarray) -> TrainingData:
    """Weigh each row by how often the fold lists it."""
    counts = np.bincount(train, minlength=len(data.y)).astype(np.float64)
    return data._replace(weight=counts if data.weight is None else counts * data.weight)


def _split_groups(
    n_folds: int, y: np.ndarray, groups: np.ndarray, is_classifier: bool
) -> list[Fold]:
    """Keep each group in one fold. Few groups give fewer folds."""
    if (n_groups := len(np.unique(groups))) < 2:
        raise ValueError("groups holds one group, so none can be held out.")
    kind = StratifiedGroupKFold if is_classifier else GroupKFold
    codes = np.unique(y, return_inverse=True)[1]
    splits = kind(min(n_folds, n_groups)).split(codes, codes, groups)
    return [(train, test) for train, test in splits if len(test)]


def _split(splitter: Any, data: TrainingData, given: Arguments) -> list[Any]:
    keywords = dict(given.for_splitter)
    groups = keywords.pop("groups")
    try:
        return list(splitter.split(given.X, given.y, groups, **keywords))
    except Exception as error:
        try:
            return list(splitter.split(data.X, data.y, groups, **keywords))
        except _MISREADS:
            raise error from None


class FoldScorer:
    """Scores fitted models on one fold's held-out rows."""

    def __init__(
        self, scorer: Any, data: TrainingData, given: Arguments, test: np.ndarray
    ) -> None:
        self._scorer, self._given, self._test = scorer, given, test
        self._arrays, self._names = (data.X[test], data.y[test]), data.feature_names
        self._keywords = {
            name: _take(value, test) if np.shape(value)[:1] == data.y.shape else value
            for name, value in given.for_scorer.items()
        }
        self._weights = {}
        if given.weighs_scores and data.weight is not None:
            self._weights = {"sample_weight": data.weight[test]}

    def score(self, model: Any) -> tuple[float, Exception | None]:
        """Return the score, or NaN and the scorer's error."""
        try:
            score = self._score_either_form(model)
        except (CancelledError, MemoryError):
            raise
        except Exception as error:
            return np.nan, error
        if isinstance(score, Mapping) or np.ndim(score):
            raise ParameterError(f"scoring must return one number, got {score!r}.")
        return float(score), None

    def _score_either_form(self, model: Any) -> Any:
        try:
            return self._call(model, *self._arrays)
        except _MISREADS:
            if self._given.X is None:
                raise
        if self._names is not None:
            model = copy(model)
            record_names(model, self._names)
        X, y = (_take(values, self._test) for values in self._given[:2])
        return self._call(model, X, y)

    def _call(self, model: Any, X: Any, y: Any) -> Any:
        try:
            return self._scorer(model, X, y, **self._keywords, **self._weights)
        except TypeError as error:
            if not (self._weights and "sample_weight" in str(error)):
                raise
        warn_caller(
            "scoring takes no sample_weight, so the folds' scores are unweighted."
        )
        return self._scorer(model, X, y, **self._keywords)


def check_scorer(model: Any, scoring: Any) -> Any:
    """Return the one scorer that `scoring` stands for."""
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ParameterError(
            f"scoring must be one scorer, its name or None, got {scoring!r}."
        )
    return check_scoring(model, scoring)


def accuracy(model: Any, X: Any, y: np.ndarray, sample_weight: Any = None) -> float:
    """Score checked labels. Checking them again takes longer than a small fit."""
    return float(np.average(model.predict(X) == y, weights=sample_weight))


def r2_within(
    limits: tuple[float, float],
    model: Any,
    X: Any,
    y: np.ndarray,
    sample_weight: Any = None,
) -> float:
    """Score the targets within the limits. Wild ones would decide R2 alone."""
    return float(model.score(X, y, weights_within(limits, y, sample_weight)))


def _take(values: Any, rows: np.ndarray) -> Any:
    if hasattr(values, "iloc"):
        return values.iloc[rows]
    return (values if hasattr(values, "shape") else np.asarray(values))[rows]
