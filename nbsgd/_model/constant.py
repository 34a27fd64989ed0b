"""The model of rows that all have the same y."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nbsgd._data.schema import Schema
from nbsgd._io.fields import stored
from nbsgd._model.base import Model
from nbsgd._model.fitted import Fitted


@stored("Constant")
@dataclass(frozen=True, eq=False)
class Constant(Model):
    """Always predicts `value` or, as a classifier, the only class of its schema."""

    value: float = 0.0

    @property
    def n_outputs(self) -> int:
        return 1

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        return np.full((X.shape[0], 1), self.value)

    def probabilities(self, X: Any, n_threads: int | None) -> np.ndarray:
        return np.ones((X.shape[0], 1))


def constant_fit(schema: Schema, y: Any) -> Fitted:
    """Return the fit that always predicts this target, or the class of this index."""
    if schema.classes is None:
        return Fitted(Constant(float(y)), schema)
    return Fitted(Constant(), schema.take_classes([y]))
