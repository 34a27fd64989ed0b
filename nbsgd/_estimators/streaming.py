"""The base of the estimators that have `partial_fit`."""

import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from nbsgd._common.lock import lock_of
from nbsgd._common.validation import encode_known_labels
from nbsgd._data.dataset import Dataset
from nbsgd._estimators.base import Estimator
from nbsgd._io.encoding import Record
from nbsgd._model.base import Model


class StreamingEstimator(Estimator):
    """A stream may learn in place, so whatever reads or changes the state is locked."""

    def _learner(self) -> Any:
        """Check the parameters, unless they are the very objects last checked."""
        own = self.__dict__
        if (known := own.get("_learner_cache")) is None or not all(
            map(operator.is_, map(own.get, known.parameters), known.parameters.values())
        ):
            own["_learner_cache"] = known = super()._learner()
        return known

    def _state_or_none(self) -> Any:
        return self._consistent_state() if "_state" in vars(self) else None

    @property
    def _fitted(self) -> Any:
        with lock_of(self):
            return self._current.fitted

    @property
    def _consistent(self) -> Any:
        with lock_of(self):
            return self._consistent_state().fitted

    def _install(self, state: Any) -> Self:
        with lock_of(self):
            return super()._install(state)

    def _edit(self, node: type[Model], change: Callable[[Any], Model]) -> None:
        with lock_of(self):
            super()._edit(node, change)

    def _export_fitted(self) -> Record | None:
        with lock_of(self):
            return super()._export_fitted()


def with_stream_classes(
    chunk: Dataset, classes: np.ndarray, class_weight: Any
) -> Dataset:
    """Turn a chunk's labels into indices of `classes`, which extend its schema's."""
    known = chunk.schema.classes
    if known is classes and class_weight is None:
        return chunk._replace(y=encode_known_labels(chunk.y, classes, chunk.weight))
    if isinstance(class_weight, str) and class_weight == "balanced":
        if known is None:
            raise ValueError(
                "class_weight='balanced' needs all of y, which partial_fit never "
                "sees. Pass a dict, such as compute_class_weight gives on a sample."
            )
        weights = np.asarray(chunk.schema.class_weight)
        class_weight = dict(zip(known, weights, strict=True))
    return chunk.with_classes(class_weight, classes)
