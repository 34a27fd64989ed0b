"""A weighted sum of models. For classes it is a logarithmic opinion pool."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from scipy.special import log_softmax

from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._model.base import LogitModel, Model


@stored("Ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble(LogitModel):
    """``sum_i weights[i] * members[i] + offset``. The heaviest member is the first."""

    members: tuple[Model, ...]
    weights: Annotated[np.ndarray, Array(None)]
    offset: Annotated[np.ndarray, Array("n_outputs")]

    def validate(self) -> None:
        widths = [member.n_outputs for member in self.members]
        if not widths or widths != [self.n_outputs] * len(self.weights):
            raise ValueError("the members of the ensemble do not fit together")

    @property
    def n_outputs(self) -> int:
        return len(self.offset)

    @property
    def n_vectors(self) -> float:
        return sum(member.n_vectors for member in self.members)

    @property
    def parts(self) -> tuple[Model, ...]:
        return self.members

    def with_parts(self, parts: tuple[Model, ...]) -> Self:
        return replace(self, members=parts)

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        scores = [member.scores(X, n_threads) for member in self.members]
        return pool(scores, self.weights, self.offset)


def pool(scores: list[np.ndarray], weights: np.ndarray, offset: Any) -> np.ndarray:
    """Return predictions, the log odds of two classes, or log probabilities."""
    total = offset + sum(w * each for w, each in zip(weights, scores, strict=True))
    return log_softmax(total, axis=1) if total.shape[1] > 1 else total
