"""What is to be learned: each row's target and weight."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nbsgd._common.validation import check_target, check_weights, encode_weighted_labels

_MOST_SUMMARY_CLASSES = 8
_TAIL = 0.001  # of the targets at each end, which may be wild


@dataclass(frozen=True)
class Task:
    """`y` has numbers, or indices into `classes`. `weight` includes the classes'."""

    y: np.ndarray
    classes: np.ndarray | None
    weight: np.ndarray
    sample_weight: np.ndarray | None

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
        low, high = np.quantile(self.y, [_TAIL, 1 - _TAIL], method="nearest")
        y = self.y.clip(low, high) if low < high else self.y
        y = y - np.average(y, weights=self.weight)
        return y[:, None] / (np.sqrt(np.average(y**2, weights=self.weight)) or 1.0)

    def stratified_order(self, rng: np.random.Generator) -> np.ndarray:
        """Shuffle the rows so that any first few have each class, in its share."""
        order = rng.permutation(len(self.y))
        if self.classes is None:
            return order
        order = order[np.argsort(self.y[order], kind="stable")]
        codes, counts = self.y[order], np.bincount(self.y)
        rank = np.arange(len(order)) - (counts.cumsum() - counts)[codes]
        return order[np.argsort(rank / counts[codes], kind="stable")]
