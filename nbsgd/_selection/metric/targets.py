"""The targets and weights of a self-tuning fit, in the forms that its stages take."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._data.dataset import Dataset
from nbsgd._data.targets import (
    outlier_limits,
    quantiles,
    target_moments,
    weights_within,
)
from nbsgd._model.bounded import sign_bounds
from nbsgd._objective.base import Objective
from nbsgd._objective.regression import SquaredError

_MOST_SUMMARY_CLASSES = 8
_TAIL = 0.001  # of the targets at each end, which are too few to steer a metric
_GAP = 3.0  # between two targets' distances from the median, as a ratio
# An outlier's error counts linearly, since its square would dominate the loss.
_OUTLIER_SLOPE = 0.2


@dataclass(frozen=True)
class Targets:
    """Views of a Dataset's y. Outliers beyond the `outer_limits` are gross.

    Rows with the same number in `parts` must not be predicted from each other.
    `objective` says whether their mean is to be predicted, or a quantile.
    """

    data: Dataset
    outer_limits: tuple[float, float] = (-np.inf, np.inf)
    parts: np.ndarray | None = None
    objective: Objective = field(default_factory=SquaredError)

    @property
    def y(self) -> np.ndarray:
        return self.data.y

    @cached_property
    def weight(self) -> np.ndarray:
        """The weights at a mean of one, so that their unit does not matter."""
        return self.data.all_weights / self.data.all_weights.mean()

    @cached_property
    def row_weight(self) -> np.ndarray | None:
        """The same without the classes' weights, or None if all are equal."""
        weight = self.data.sample_weight
        return None if weight is None or not np.ptp(weight) else weight / weight.mean()

    @property
    def n_classes(self) -> int:
        """Zero for a regression."""
        return self.data.schema.n_classes

    def less(self, offsets: np.ndarray) -> Self:
        """Return a regression's targets with these taken off."""
        low, high = self.outer_limits
        limits = low - offsets.max(), high - offsets.min()
        data = self.data._replace(y=self.y - offsets)
        return replace(self, data=data, outer_limits=limits)

    def dataset(self, X: Matrix, rows: np.ndarray) -> Dataset:
        """Return these rows, whose embedding is X."""
        schema, weight = self.data.schema.of_array(X.shape[1]), self.weight[rows]
        if self.n_classes:  # the rows' weights include the classes' already
            schema = schema._replace(class_weight=np.ones(self.n_classes))
        is_plain = (weight == 1).all() or not weight.any()
        return Dataset.of(X, self.y[rows], None if is_plain else weight, schema)

    @cached_property
    def for_least_squares(self) -> Self:
        """The targets with gross outliers dropped, and other outliers clipped."""
        if not self.is_outlier.any():
            return self
        radius = self._outlier_radius
        y = self.y.clip(self._median - radius, self._median + radius)
        data = self.data.with_sample_weight(self.weight * ~self.is_gross_outlier)
        return replace(self, data=data._replace(y=y))

    @cached_property
    def bounds(self) -> np.ndarray:
        """What a regression's predictions are clipped to."""
        return sign_bounds(self.y[~self.is_gross_outlier])

    def errors(self, predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the losses of a regression's predictions, in the unit `spread`."""
        residuals = (self.y[rows] - predictions.clip(*self.bounds)) / self.spread
        sizes = np.abs(residuals) * ~self.is_gross_outlier[rows]
        if self.objective.is_quadratic:
            return sizes * np.where(self.is_outlier[rows], _OUTLIER_SLOPE, sizes)
        quantile = self.objective.quantile
        return 2 * sizes * np.where(residuals > 0, quantile, 1 - quantile)

    def offset(
        self, predictions: np.ndarray, rows: np.ndarray, share: Any = 1
    ) -> float:
        """Return the residuals' mean or quantile, whichever is to be predicted."""
        residuals = self.y[rows] - predictions
        if not (
            weight := self.weight[rows] * share * ~self.is_gross_outlier[rows]
        ).any():
            return 0.0
        if not self.objective.is_quadratic:
            return float(quantiles(residuals, weight, self.objective.quantile))
        radii = np.where(self.is_outlier[rows], self._outlier_radius, np.inf)
        return float(np.average(residuals.clip(-radii, radii), weights=weight))

    @cached_property
    def is_gross_outlier(self) -> np.ndarray:
        """A long tail may pass the `outer_limits` too, but it is part of the mean."""
        low, high = self.outer_limits
        return self.is_outlier & ((self.y < low) | (high < self.y))

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        """Return targets for least squares: standardised, or a column a class."""
        if not self.n_classes:
            return self.summary[rows]
        return (self.y[rows, None] == np.arange(self.n_classes)).astype(np.float64)

    @cached_property
    def summary(self) -> np.ndarray:
        """A few columns that stand for the target: itself, or codes of its classes."""
        if self.n_classes > _MOST_SUMMARY_CLASSES:  # a random projection of indicators
            shape = self.n_classes, min(self.n_classes, 2 * _MOST_SUMMARY_CLASSES)
            return np.linalg.qr(np.random.default_rng(0).normal(size=shape))[0][self.y]
        if self.n_classes:
            common = np.argsort(-np.bincount(self.y), kind="stable")
            count = 1 if len(common) == 2 else _MOST_SUMMARY_CLASSES
            return (self.y[:, None] == common[:count]).astype(np.float64)
        y = self._winsorised
        mean, spread = target_moments(y, self.weight)
        return (y[:, None] - mean) / (spread or 1.0)

    @cached_property
    def spread(self) -> float:
        """The unit of a regression's `summary`."""
        return target_moments(self._winsorised, self.weight)[1] or 1.0

    @cached_property
    def tail_weight(self) -> float:
        """`spread` in the unit of ``normalize_y``, which leaves the outliers out."""
        bulk = weights_within(self._limits, self.y, self.weight)
        return self.spread / (target_moments(self.y, bulk)[1] or self.spread)

    @cached_property
    def is_outlier(self) -> np.ndarray:
        return np.abs(self.y - self._median) > self._outlier_radius

    @cached_property
    def _outlier_radius(self) -> float:
        """The distance from the median at which the targets are winsorised.

        A long tail thins out gradually. Outliers lie beyond a gap.
        """
        low, high = self._limits
        radius, distances = (high - low) / 2, np.abs(self.y - self._median)
        far = np.r_[radius, np.sort(distances[distances > radius]), np.inf]
        return float(far[np.argmax(far[1:] > _GAP * far[:-1])])

    @cached_property
    def _limits(self) -> tuple[float, float]:
        return outlier_limits(
            self.y, weights_within(self.outer_limits, self.y, self.weight)
        )

    @cached_property
    def _median(self) -> float:
        return float(quantiles(self.y, self.weight, 0.5))

    @cached_property
    def _winsorised(self) -> np.ndarray:
        y = self.y.clip(
            self._median - self._outlier_radius, self._median + self._outlier_radius
        )
        low, high = np.quantile(y, [_TAIL, 1 - _TAIL], method="nearest")
        return y.clip(low, high) if low < high else y

    def stratified_order(self, rng: np.random.Generator) -> np.ndarray:
        """Shuffle the rows so that any first few have each class, in its share."""
        order = rng.permutation(len(self.y))
        if not self.n_classes:
            return order
        order = order[np.argsort(self.y[order], kind="stable")]
        codes, counts = self.y[order], np.bincount(self.y)
        rank = np.arange(len(order)) - (counts.cumsum() - counts)[codes]
        return order[np.argsort(rank / counts[codes], kind="stable")]
