"""What is to be learned: each row's target and weight."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nbsgd._common.validation import check_target, check_weights, encode_weighted_labels
from nbsgd._kernel.targets import (
    outlier_limits,
    quantiles,
    target_moments,
    weights_within,
)

_MOST_SUMMARY_CLASSES = 8
_TAIL = 0.001  # of the targets at each end, which are too few to steer a metric
_GAP = 3.0  # between two targets' distances from the median, as a ratio


@dataclass(frozen=True)
class Task:
    """`y` has numbers, or indices into `classes`. `weight` includes the classes'."""

    y: np.ndarray
    classes: np.ndarray | None
    weight: np.ndarray
    sample_weight: np.ndarray | None
    tame: tuple[float, float] = (-np.inf, np.inf)  # see `tame_limits`

    @classmethod
    def of_targets(cls, y: Any, sample_weight: Any, n_rows: int) -> Self:
        y = check_target(y, n_rows, numeric=True)
        weight = check_weights(sample_weight, n_rows)
        return cls(y, None, np.ones(n_rows) if weight is None else weight, weight)

    @classmethod
    def of_labels(
        cls, y: Any, sample_weight: Any, n_rows: int, class_weight: Any
    ) -> Self:
        y = check_target(y, n_rows, numeric=False)
        own = check_weights(sample_weight, n_rows)
        classes, codes, weight, _ = encode_weighted_labels(y, None, own, class_weight)
        return cls(codes, classes, np.ones(n_rows) if weight is None else weight, own)

    @property
    def n_classes(self) -> int:
        """Zero for a regression."""
        return 0 if self.classes is None else len(self.classes)

    def labels_of(self, rows: np.ndarray) -> np.ndarray:
        """Return targets as the user gave them."""
        return self.y[rows] if self.classes is None else self.classes[self.y[rows]]

    def take(self, rows: np.ndarray) -> Self:
        """Keep these rows, with weights of mean one so that their unit is no matter."""
        weight = self.weight[rows] / self.weight[rows].mean()
        own = None if self.sample_weight is None else self.sample_weight[rows]
        return replace(self, y=self.y[rows], weight=weight, sample_weight=own)

    def balanced(self, power: float) -> np.ndarray:
        """Return the weights, moved this far towards equal totals for all classes."""
        if not power:
            return self.weight
        weight = self.weight / np.bincount(self.y, self.weight)[self.y] ** power
        return weight / weight.mean()

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        """Return targets for least squares: standardised, or a column a class."""
        if self.classes is None:
            return self.summary[rows]
        return (self.y[rows, None] == np.arange(self.n_classes)).astype(np.float64)

    @cached_property
    def summary(self) -> np.ndarray:
        """A few columns that stand for the target: itself, or the commonest classes."""
        if self.classes is not None:
            common = np.argsort(-np.bincount(self.y), kind="stable")
            count = 1 if len(common) == 2 else _MOST_SUMMARY_CLASSES
            return (self.y[:, None] == common[:count]).astype(np.float64)
        y = self._tame_targets
        mean, spread = target_moments(y, self.weight)
        return (y[:, None] - mean) / (spread or 1.0)

    @cached_property
    def spread(self) -> float:
        """The unit of a regression's `summary`."""
        return target_moments(self._tame_targets, self.weight)[1] or 1.0

    @cached_property
    def tail_weight(self) -> float:
        """`spread` in the unit of ``normalize_y``, which leaves the outliers out."""
        bulk = weights_within(self._limits, self.y, self.weight)
        return self.spread / (target_moments(self.y, bulk)[1] or self.spread)

    @cached_property
    def is_wild(self) -> np.ndarray:
        return np.abs(self.y - self._median) > self._reach

    @cached_property
    def _reach(self) -> float:
        """How far from the median a target may lie and not be wild.

        A long tail thins out gradually. Wild values lie beyond a gap.
        """
        low, high = self._limits
        reach, distances = (high - low) / 2, np.abs(self.y - self._median)
        far = np.r_[reach, np.sort(distances[distances > reach]), np.inf]
        return float(far[np.argmax(far[1:] > _GAP * far[:-1])])

    @cached_property
    def _limits(self) -> tuple[float, float]:
        return outlier_limits(self.y, weights_within(self.tame, self.y, self.weight))

    @cached_property
    def _median(self) -> float:
        return float(quantiles(self.y, self.weight, 0.5))

    @cached_property
    def _tame_targets(self) -> np.ndarray:
        y = self.y.clip(self._median - self._reach, self._median + self._reach)
        low, high = np.quantile(y, [_TAIL, 1 - _TAIL], method="nearest")
        return y.clip(low, high) if low < high else y

    def stratified_order(self, rng: np.random.Generator) -> np.ndarray:
        """Shuffle the rows so that any first few have each class, in its share."""
        order = rng.permutation(len(self.y))
        if self.classes is None:
            return order
        order = order[np.argsort(self.y[order], kind="stable")]
        codes, counts = self.y[order], np.bincount(self.y)
        rank = np.arange(len(order)) - (counts.cumsum() - counts)[codes]
        return order[np.argsort(rank / counts[codes], kind="stable")]
