"""The user's `scoring`, which is called once for each model."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from nbsgd._common.parameters import ParameterError
from nbsgd._common.warning import warn_caller
from nbsgd._data.dataset import Dataset
from nbsgd._data.targets import weights_within


class Scoring:
    """One scorer, its name, or None for the model's own `score`."""

    def __init__(self, scoring: Any) -> None:
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ParameterError(
                f"scoring must be one scorer, its name or None, got {scoring!r}."
            )
        self.is_named = isinstance(scoring, str)
        self._scorer = _own_score if scoring is None else check_scoring(scoring=scoring)
        # A scorer from `make_scorer` passes its keywords on to its metric.
        function = getattr(self._scorer, "_score_func", self._scorer)
        self.takes_weights = any(
            name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD
            for name, parameter in inspect.signature(function).parameters.items()
        )

    def warn_if_unweighted(self, data: Dataset) -> None:
        """Say so if the user's weights cannot reach the scores."""
        if data.sample_weight is not None and not self.takes_weights:
            warn_caller("scoring takes no sample_weight, so its scores are unweighted.")

    def __call__(
        self, model: Any, X: Any, y: Any, weight: np.ndarray | None, /, **keywords: Any
    ) -> float:
        if weight is not None and self.takes_weights:
            keywords["sample_weight"] = weight
        score = self._scorer(model, X, y, **keywords)
        if isinstance(score, Mapping) or np.ndim(score):
            raise ParameterError(f"scoring must return one number, got {score!r}.")
        return float(score)


def _own_score(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    return float(model.score(X, y, sample_weight))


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
    """Score the targets within the limits. Gross outliers would decide R2 alone."""
    return float(model.score(X, y, weights_within(limits, y, sample_weight)))
