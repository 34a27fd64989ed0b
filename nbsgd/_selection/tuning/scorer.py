"""Show held-out predictions to a scorer, through a proxy for the model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from nbsgd._data.table.reading import read_table
from nbsgd._model.base import highest
from nbsgd._selection.tuning.copies import row_keys
from nbsgd._selection.tuning.rows import TuningRows
from nbsgd._selection.tuning.settings import TuningSettings


class HeldOutScorer:
    """Calls `scoring`. A callable one gets the held-out rows of the user's X."""

    def __init__(self, settings: TuningSettings, rows: TuningRows) -> None:
        self._scoring, self._X = settings.scoring, settings.given.X
        self._reads_X = settings.has_scoring and not settings.scoring.is_named
        self._origin = rows.origin
        self._n_copies = np.bincount(rows.place + 1, minlength=len(rows.origin) + 1)[1:]

    def __call__(
        self, model: "_HeldOut", rows: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> float:
        shown = np.arange(len(rows))
        if not self._scoring.takes_weights:  # so merged copies are repeated again
            shown = shown.repeat(self._n_copies[rows].clip(1))
        X = shown[:, None]
        if self._reads_X:
            X = _take_rows(self._X, self._origin[rows[shown]])
            model.locate = partial(_locate, X, shown)
        return self._scoring(model, X, y[shown], weight if np.ptp(weight) else None)


def _take_rows(X: Any, rows: np.ndarray) -> Any:
    if sparse.issparse(X):
        return X.tocsr()[rows]
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame[rows].to_native()
    return np.asanyarray(X)[rows]


def _locate(held: Any, positions: np.ndarray, X: Any) -> np.ndarray:
    """Return the positions of the rows of X, which are among those `held`."""
    if X is held:
        return positions
    known, keys = row_keys(read_table(held)), row_keys(read_table(X))
    if np.array_equal(known, keys):
        return positions
    if not np.isin(keys, known).all():
        raise ValueError(
            "scoring asked for predictions of other rows than it was given. Its model "
            "knows only those: pass it X, or some rows of X."
        )
    order = known.argsort(kind="stable")
    return positions[order[known[order].searchsorted(keys)]]


class _HeldOut(BaseEstimator):
    """`locate` finds the predictions of X. By default, a row is its own index."""

    locate: Callable[[Any], np.ndarray] = staticmethod(np.ravel)


class HeldOutRegressor(RegressorMixin, _HeldOut):
    """A proxy that gives a scorer the predictions."""

    def __init__(self, predictions: np.ndarray) -> None:
        self.predictions = predictions

    def predict(self, X: Any) -> np.ndarray:
        return self.predictions[self.locate(X)]


class HeldOutClassifier(ClassifierMixin, _HeldOut):
    """The same for a classifier. Scorers refuse a column for a class that `y` lacks."""

    def __init__(
        self,
        classes: np.ndarray,
        y: np.ndarray,
        scores: np.ndarray,
        probabilities: np.ndarray,
    ) -> None:
        self.labels, shown = classes[highest(scores)], np.unique(y)
        if 1 < len(shown) < len(classes):
            scores = np.diff(scores[:, shown]) if len(shown) == 2 else scores[:, shown]
            probabilities = probabilities[:, shown] / probabilities[:, shown].sum(
                axis=1, keepdims=True
            )
        self.classes_ = classes[shown] if len(shown) > 1 else classes
        self.scores = scores[:, 0] if scores.shape[1] == 1 else scores
        self.probabilities = probabilities

    def predict(self, X: Any) -> np.ndarray:
        return self.labels[self.locate(X)]

    def decision_function(self, X: Any) -> np.ndarray:
        return self.scores[self.locate(X)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.probabilities[self.locate(X)]
