"""A user's subclass in a cell. Its own `fit` and predictions are the ones called."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from nbsgd._common.run import Run
from nbsgd._common.validation import encode_known_labels
from nbsgd._common.warning import collect_warnings, warn_caller
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import count_outputs
from nbsgd._io.fields import stored
from nbsgd._kernel.gamma import ColumnWarning
from nbsgd._model.base import Model
from nbsgd._model.fitted import Fitted
from nbsgd._solvers.learner import Learner


@stored("UserModel")
@dataclass(frozen=True, eq=False)
class UserModel(Model):
    """Predicts through a fitted estimator, which only pickle can store."""

    estimator: Any

    @property
    def n_outputs(self) -> int:
        return count_outputs(getattr(self.estimator, "classes_", None))

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    @property
    def counts_votes(self) -> bool:
        return bool(self.estimator._fitted.counts_votes)

    @property
    def calls_user_code(self) -> bool:
        return bool(self.estimator._fitted.calls_user_code)

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        answer = getattr(self.estimator, "decision_function", self.estimator.predict)
        return answer(X).reshape(X.shape[0], -1)

    def classify(self, X: Any, n_threads: int | None) -> np.ndarray:
        labels = self.estimator.predict(X)
        return encode_known_labels(labels, self.estimator.classes_, None)

    def probabilities(self, X: Any, n_threads: int | None) -> np.ndarray:
        return self.estimator.predict_proba(X)


@dataclass(frozen=True, eq=False)
class UserLearner(Learner):
    """Fits clones of `estimator`. `base` is the learner of its base class."""

    estimator: Any
    base: Learner

    def check(self) -> None:
        """`base` has checked the parameters."""

    def advise(self, data: Dataset) -> None:
        self.base.advise(data)

    def check_divisible(self) -> None:
        self.base.check_divisible()

    def adapt_to_cell(self, data: Dataset) -> tuple[dict[str, Any], Dataset]:
        return self.base.adapt_to_cell(data)

    def fit(self, data: Dataset, run: Run, start: Fitted | None = None) -> Fitted:
        model = clone(self.estimator)
        vars(model).update(self.parameters)
        with collect_warnings() as caught:
            model.fit(data.X, data.labels, sample_weight=data.sample_weight)
        for warning in caught:
            if not isinstance(warning, ColumnWarning):  # it was raised for all rows
                warn_caller(str(warning), type(warning))
        model.n_threads = 1  # the threads predict one cell each
        return Fitted(UserModel(model), data.schema)
