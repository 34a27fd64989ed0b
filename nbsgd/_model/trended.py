"""A regression on a table that adds a linear trend, which a kernel cannot carry on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbsgd._common.arrays import row_blocks
from nbsgd._io.constraints import Count
from nbsgd._io.fields import stored
from nbsgd._model.transformed import Transformed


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
class Trended(Transformed):
    """`model` predicts what the `trend` leaves."""

    trend: Trend

    def validate(self) -> None:
        super().validate()
        if self.trend.feature not in self.embedding.kept:
            raise ValueError("the trend does not fit the features")

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        table, encoding = self.read(X), self.encoding
        blocks = row_blocks(table.shape[0], len(encoding.sources))
        trend = [self.trend.apply(encoding.features(table[rows])) for rows in blocks]
        return super().scores(table, n_threads) + np.concatenate(trend)[:, None]
