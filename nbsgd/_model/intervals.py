"""Conformal prediction intervals: a prediction, plus a size times a past residual."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._model.embedding import Embedding
from nbsgd._model.fitted import Fitted

_FLOOR = 0.2  # of the typical size, added so that a tiny residual has no huge logarithm
_BULK = 0.95
_ROUNDING = 1 - 1e-12


@stored("Residuals")
@dataclass(frozen=True, eq=False)
class Residuals:
    """Residuals of held-out rows, each divided by its expected size."""

    values: Annotated[np.ndarray, Array("n_residuals")]
    weights: Annotated[np.ndarray, Array("n_residuals")]

    def limits(self, coverage: float) -> np.ndarray:
        """Return the lower and upper quantile, or infinity if there are too few.

        Of n equal weights, they are the ``ceil((n + 1) (1 + coverage) / 2)``-th values
        from either end. So a further residual of the same kind is covered.
        """
        values, weights = self._sorted
        total = weights.sum() * (1 + 1 / max(len(weights), 1))
        wanted = total * (1 + coverage) / 2 * _ROUNDING
        lower, upper = (
            np.cumsum(w).searchsorted(wanted) for w in (weights[::-1], weights)
        )
        if max(lower, upper) == len(values):
            return np.array([-math.inf, math.inf])
        return np.array([values[-1 - lower], values[upper]])

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = self.values.argsort()
        return self.values[order], self.weights[order]


@stored("ResidualSize", own_sizes=True)
class ResidualSize(NamedTuple):
    """`model` predicts the `log_sizes` from the `size_rows`, within the `ends`."""

    model: Fitted
    embedding: Embedding | None
    centre: float
    factor: float
    ends: Annotated[np.ndarray, Array(2)]

    def validate(self) -> None:
        width = 1 + (len(self.embedding.kept) if self.embedding else 0)
        if (self.model.schema.n_features, self.model.n_outputs) != (width, 1):
            raise ValueError("the model of the residuals is of another width")

    def __call__(
        self, features: Any, predictions: np.ndarray, n_threads: int | None
    ) -> np.ndarray:
        rows = size_rows(
            features, predictions, self.embedding, self.centre, self.factor
        )
        return np.exp(self.model.scores(rows, n_threads)[:, 0].clip(*self.ends))


@stored("Intervals")
class Intervals(NamedTuple):
    """The `residuals` of held-out rows, and the `size` that they are divided by."""

    size: ResidualSize
    residuals: Residuals


def size_rows(
    features: Any,
    predictions: np.ndarray,
    embedding: Embedding | None,
    centre: float,
    factor: float,
) -> np.ndarray:
    """Return the embedded features, if any, and the standardised prediction."""
    last = factor * (predictions[:, None] - centre)
    return np.hstack([embedding.apply(features), last]) if embedding else last


def typical_size(residuals: np.ndarray) -> float:
    """Return their mean size, with the largest ones clipped."""
    sizes = np.abs(residuals)
    return float(sizes.clip(0, np.quantile(sizes, _BULK)).mean() or sizes.mean())


def log_sizes(residuals: np.ndarray, typical: float) -> np.ndarray:
    """Return what a model of the residuals' size learns."""
    return np.log(np.abs(residuals) + _FLOOR * typical)
