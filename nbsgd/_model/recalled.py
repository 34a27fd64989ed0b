"""A model of a table whose rows recur: it recalls the targets of those it has seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._model.base import Model, Wrapper, as_scores
from nbsgd._model.embedding import Embedding


@stored("Recalled", own_sizes=True)
@dataclass(frozen=True, eq=False)
class Recalled(Wrapper):
    """At each of the `points`, a `share` of the prediction is its row of `means`.

    That is its mean target, or its classes' frequencies. Other rows get `model`'s. The
    points are rows of `embedding`.
    """

    embedding: Embedding
    points: Annotated[np.ndarray, Array("n_points", None, dtype=np.float32)]
    means: Annotated[np.ndarray, Array("n_points", None)]
    share: Annotated[np.ndarray, Array("n_points")]

    def validate(self) -> None:
        if self.points.shape[1] != len(self.embedding.kept):
            raise ValueError("the recalled rows are of another width")
        width = max(self.n_outputs, 1 + self.has_probabilities)
        if self.means.shape[1] != width or ((self.share < 0) | (self.share >= 1)).any():
            raise ValueError("the recalled targets do not fit the model")

    def accepts(self, width: int) -> bool:
        return self.embedding.accepts(width) and super().accepts(width)

    @cached_property
    def _index(self) -> dict[bytes, int]:
        return {key: number for number, key in enumerate(_as_bytes(self.points))}

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        scores = self.model.scores(X, n_threads)
        rows, points = self._find(X)
        if not self.has_probabilities:
            scores[rows] = self._blend(scores[rows], points)
        elif len(rows):
            own = self._blend(self.model.probabilities(X[rows], n_threads), points)
            scores[rows] = as_scores(np.log(own))
        return scores

    def probabilities(self, X: Any, n_threads: int | None) -> np.ndarray:
        probabilities = self.model.probabilities(X, n_threads)
        rows, points = self._find(X)
        probabilities[rows] = self._blend(probabilities[rows], points)
        return probabilities

    classify, pair_scores = Model.classify, Model.pair_scores

    def _find(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of X that are among the points, and which those are."""
        keys = _as_bytes(self.embedding.apply(X))
        found = np.array([self._index.get(key, -1) for key in keys], np.intp)
        return np.flatnonzero(found >= 0), found[found >= 0]

    def _blend(self, predictions: np.ndarray, points: np.ndarray) -> np.ndarray:
        share = self.share[points, None]
        return (1 - share) * predictions + share * self.means[points]


def _as_bytes(X: np.ndarray) -> list[bytes]:
    """Return a key for each row, in float32."""
    rows = np.ascontiguousarray(X, np.float32)
    return rows.view(f"V{4 * rows.shape[1]}")[:, 0].tolist()
