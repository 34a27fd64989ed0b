"""What a learner returns: a model, with its columns and classes."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit

from nbsgd._common.features import check_features
from nbsgd._common.parameters import check_option
from nbsgd._common.validation import encode_known_labels
from nbsgd._data.schema import Schema
from nbsgd._io.fields import stored
from nbsgd._io.format import CLASSES, stored_class
from nbsgd._model.base import Wrapper, as_scores

UNSEEN_CLASS = math.log(1e-4)  # the log probability of a class that it never saw
UNOPPOSED = 2.0  # the score of a class against one that the model never saw


@stored("Fitted", own_sizes=True)
@dataclass(frozen=True, eq=False)
class Fitted(Wrapper):
    """A model and its schema. Each learner's subclass adds what its fit reports."""

    schema: Schema

    @property
    def fitted(self) -> Self:
        """Itself. A running stream has the same property, for its present model."""
        return self

    @property
    def classes(self) -> np.ndarray | None:
        return self.schema.classes

    @property
    def n_dual_steps(self) -> int:
        """The steps that an exact solver took for it."""
        return 0

    def validate(self) -> None:
        if self.n_outputs != self.schema.n_outputs:
            raise ValueError(
                f"classes_ calls for {self.schema.n_outputs} output(s), but the model "
                f"has {self.n_outputs}"
            )

    def read(self, X: Any) -> Any:
        """Check the values of a user's rows, and return them as `scores` takes them."""
        objects = self.schema.objects
        return check_features(objects.kernel_values(X) if objects else X)

    def classify(self, X: Any, n_threads: int | None) -> np.ndarray:
        """Return each row's class, or 0 or 1 for each of its labels."""
        if self.schema.is_multilabel:
            return (self.scores(X, n_threads) > 0).astype(np.int64)
        return super().classify(X, n_threads)

    def probabilities(self, X: Any, n_threads: int | None) -> np.ndarray:
        if self.schema.is_multilabel:
            return expit(self.scores(X, n_threads))
        return super().probabilities(X, n_threads)

    def log_probabilities(self, X: Any, n_threads: int | None) -> np.ndarray:
        if self.schema.is_multilabel:
            return log_expit(self.scores(X, n_threads))
        return self.model.log_probabilities(X, n_threads)

    def codes_among(self, classes: np.ndarray) -> np.ndarray:
        """Return the index of each of its classes among all `classes`."""
        return encode_known_labels(self.schema.labels, classes, None)

    def logits_among(
        self, classes: np.ndarray, X: Any, n_threads: int | None
    ) -> np.ndarray:
        """Return the log odds of two `classes`, or the log probabilities of more."""
        logs = np.full((X.shape[0], len(classes)), UNSEEN_CLASS)
        logs[:, self.codes_among(classes)] = self.log_probabilities(X, n_threads)
        return as_scores(logs)

    def pair_scores_among(
        self, classes: np.ndarray, X: Any, n_threads: int | None
    ) -> np.ndarray:
        """Return `pair_scores` for all `classes`, of which it may have seen some."""
        seen = self.codes_among(classes)
        if len(seen) == len(classes):
            return self.pair_scores(X, n_threads)
        first, second = np.triu_indices(len(classes), 1)
        has_first, has_second = np.isin(first, seen), np.isin(second, seen)
        scores = np.tile(UNOPPOSED * (has_first * 1.0 - has_second), (X.shape[0], 1))
        if len(seen) > 1:
            own = self.pair_scores(X, n_threads)
            scores[:, has_first & has_second] = -own if len(seen) == 2 else own
        return -scores if len(classes) == 2 else scores


@stored("EstimatorSpec")
class EstimatorSpec(NamedTuple):
    """An estimator's stored name and parameters, which expose a nested fit."""

    name: str
    parameters: dict[str, Any]

    def validate(self) -> None:
        check_option("estimator", self.name, CLASSES)

    def estimator(self) -> Any:
        """Return the estimator, unfitted."""
        return stored_class(self.name)(**self.parameters)

    def replace(self, **changes: Any) -> Self:
        """Change those of these parameters that the estimator has."""
        own = {key: changes[key] for key in changes.keys() & self.parameters.keys()}
        return self._replace(parameters=self.parameters | own)
