"""A classifier that decides at another threshold than its probabilities' own."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._model.base import Model, Wrapper


@stored("Thresholded")
@dataclass(frozen=True, eq=False)
class Thresholded(Wrapper):
    """The `thresholds` are taken off the scores. The probabilities stay as they are."""

    thresholds: Annotated[np.ndarray, Array("n_outputs")]

    def validate(self) -> None:
        if len(self.thresholds) != self.n_outputs:
            raise ValueError("the thresholds are for another number of classes")

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        return self.model.scores(X, n_threads) - self.thresholds

    classify, pair_scores = Model.classify, Model.pair_scores
