"""Prediction with expert advice: weights for models, from their prequential errors.

The weights are exponential (Littlestone and Warmuth 1994), in units of the paired
differences' deviation, so that neither a learning rate nor a unit of y has to be given.
"""

import math
from typing import Annotated, NamedTuple, Self

import numpy as np

from nbsgd._core.sgd.race import add_errors, exponential_weights, statistic
from nbsgd._data.dataset import Dataset
from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._objective.base import Objective

# The race remembers this many rows, or this many of the user's chunks if that is more.
_MEMORY_ROWS, _MEMORY_CHUNKS = 300, 10
_RATE = 2.0
# Discounting leaves t a deviation of 0.7, so this is 3.5 standard errors.
_SIGNIFICANT = 2.5
_LEAST_WEIGHT = 0.15  # beside the heaviest member's; lighter ones only cost time


@stored("Race")
class Race(NamedTuple):
    """The sums that _core/sgd/race.pyx explains. They are changed in place."""

    sums: Annotated[np.ndarray, Array(2, "n_members", "n_members")]

    @classmethod
    def of(cls, n_members: int) -> Self:
        return cls(np.zeros((2, n_members, n_members)))

    @property
    def n_members(self) -> int:
        return int(self.sums.shape[1])

    def keep(self, members: list[int], n_new: int = 0) -> Self:
        """Return the race of some members, followed by new ones."""
        size, sums = len(members), self.of(len(members) + n_new).sums
        sums[:, :size, :size] = self.sums[:, members][:, :, members]
        return type(self)(sums)

    def record(
        self,
        objective: Objective,
        scores: np.ndarray,
        data: Dataset,
        share_of_chunk: float,
    ) -> None:
        """Add the errors of scores, rows x members x outputs, on a part of a chunk."""
        rate = min(len(scores) / _MEMORY_ROWS, share_of_chunk / _MEMORY_CHUNKS)
        error = objective.error_power, objective.quantile
        add_errors(
            self.sums, scores, data.columns_of_y, data.weight, *error, math.exp(-rate)
        )

    def weights(self, handicaps: np.ndarray) -> np.ndarray:
        """Return weights for the first members, which sum to one.

        A handicap is the t statistic by which a member must lead to draw level.
        """
        return exponential_weights(self.sums, handicaps, _RATE, _LEAST_WEIGHT)

    def beats(self, winner: int, loser: int) -> bool:
        """Whether one member's errors are significantly smaller than another's."""
        return statistic(*self.sums[:, loser, winner]) > _SIGNIFICANT
