"""Two guards on a stream's targets: against outliers, and against a sorted order."""

import math
from dataclasses import dataclass, field
from itertools import groupby
from typing import Self

import numpy as np

from nbsgd._common.warning import warn_caller
from nbsgd._data.dataset import Dataset
from nbsgd._io.constraints import Count, Numbers
from nbsgd._io.fields import stored
from nbsgd._objective.base import Objective
from nbsgd._solvers.primal.state import BudgetedFit

_TAIL = 0.05
_TYPICAL_MAX = 4.0  # deviations, where a model does not know its largest target
_FEWEST_SORTED = 64
_LONG_RUN = 100


@stored("TargetBounds")
@dataclass
class TargetBounds:
    """Winsorises targets at bounds whose distance doubles whenever one is passed.

    So one outlier does little, and large targets that recur soon count in full.
    """

    low: Numbers
    high: Numbers

    @classmethod
    def around(cls, y: np.ndarray) -> Self:
        """Leave the range of the bulk of these targets free on either side of it."""
        n_outer = min(math.ceil(_TAIL * len(y)), (len(y) - 1) // 2)
        low, high = np.sort(y, axis=0)[[n_outer, -1 - n_outer]]
        return cls(2 * low - high, 2 * high - low)

    @classmethod
    def after(cls, fitted: BudgetedFit) -> Self:
        """Leave twice the range of a model's targets free."""
        offset, scale = fitted.scaler
        radius = 2 * scale * (fitted.counters.y_max or _TYPICAL_MAX)
        return cls(offset - radius, offset + radius)

    def winsorise(self, data: Dataset) -> Dataset:
        y = data.select(data.y)
        if not np.count_nonzero(is_outside := (y < self.low) | (y > self.high)):
            return data
        y = data.y.copy()
        for row in data.rows[is_outside.reshape(len(is_outside), -1).any(axis=1)]:
            width = np.where(self.high > self.low, self.high - self.low, math.inf)
            y[row] = value = np.clip(y[row], self.low - width, self.high + width)
            self.low = np.minimum(self.low, value)
            self.high = np.maximum(self.high, value)
        return data._replace(y=y)


def shuffled_if_sorted(
    data: Dataset, has_classes: bool, seed: tuple[int, int]
) -> Dataset:
    """Shuffle a chunk that is sorted by a target. Any other order may be time's."""
    if data.n_rows < _FEWEST_SORTED:
        return data
    if not any(_is_sorted(y, has_classes) for y in data.select(data.columns_of_y).T):
        return data
    return data._replace(chosen=np.random.default_rng(seed).permutation(data.rows))


def _is_sorted(y: np.ndarray, has_classes: bool) -> bool:
    runs = y[np.r_[True, y[1:] != y[:-1]]]
    if has_classes:
        return 1 < len(runs) == len(np.unique(runs))
    return len(np.unique(runs[1:] > runs[:-1])) == 1


@stored("FirstRuns")
@dataclass
class FirstRuns:
    """The labels and lengths of a stream's first runs of one label."""

    labels: list[float] = field(default_factory=list)
    lengths: list[Count] = field(default_factory=list)

    @classmethod
    def of(cls, objective: Objective) -> Self | None:
        has_classes = objective.is_classification and objective.n_targets == 1
        return cls() if has_classes else None

    def watch(self, y: np.ndarray) -> bool:
        """Warn if the first two are long. Return whether to go on watching."""
        for label, run in groupby(y.astype(float).tolist()):
            if self.labels[-1:] != [label]:
                if (
                    len(self.labels) == 2
                    or min(self.lengths, default=_LONG_RUN) < _LONG_RUN
                ):
                    return False
                self.labels.append(label)
                self.lengths.append(0)
            self.lengths[-1] += sum(1 for _ in run)
        # A chunk that holds both runs has been shuffled, and does no harm.
        if sum(self.lengths[1:]) < _LONG_RUN or y.min() < y.max():
            return True
        warn_caller(
            "The chunks seem to be sorted by class, so the model will forget the first "
            "classes. Unless that is their order in time, mix the classes in each "
            "chunk, or use fit on a memory map."
        )
        return False

    def validate(self) -> None:
        if len(self.labels) != len(self.lengths):
            raise ValueError("the first runs of the stream are out of range")
