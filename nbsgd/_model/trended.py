"""A regression that adds a linear trend, which a kernel cannot carry on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbsgd._io.constraints import Count
from nbsgd._io.fields import stored
from nbsgd._model.base import Wrapper


@stored("Trend")
class Trend(NamedTuple):
    """``slope * (features[:, feature] - centre)``."""

    feature: Count
    centre: float
    slope: float

    def apply(self, features: Any) -> np.ndarray:
        return self.slope * (features[:, self.feature] - self.centre)


@stored("Trended")
@dataclass(frozen=True, eq=False)
class Trended(Wrapper):
    """`model` predicts what the `trend` leaves."""

    trend: Trend

    def accepts(self, width: int) -> bool:
        return self.trend.feature < width and super().accepts(width)

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        return self.model.scores(X, n_threads) + self.trend.apply(X)[:, None]
