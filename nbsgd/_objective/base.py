"""What the solvers ask of a loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from nbsgd._core.sgd.losses import Loss, make_loss
from nbsgd._data.dataset import Dataset
from nbsgd._data.targets import target_moments, without_outliers


@dataclass(frozen=True)
class Objective(ABC):
    """A loss, with its coding of targets, its errors and its dual box.

    `epsilon` is the residual that costs nothing, and zero for a loss without a tube.
    `quantile` tilts a regression's loss, which is symmetric at one half. With several
    `n_targets`, each has an output, and a row's loss is the sum of theirs.
    """

    epsilon: float = 0.0
    quantile: float = 0.5
    n_targets: int = 1

    name: ClassVar[str]
    is_classification: ClassVar[bool] = False
    # A quadratic loss has no largest slope, and its dual is one linear system.
    is_quadratic: ClassVar[bool] = False
    # Whether the dual is a quadratic programme, which the exact solvers can take.
    has_quadratic_dual: ClassVar[bool] = True
    # Whether a row with a large enough margin has no slope, and so adds no vector.
    has_margin: ClassVar[bool] = False
    has_probabilities: ClassVar[bool] = False
    # Whether an outlying target pulls no harder than another, and so sets no scale.
    is_robust: ClassVar[bool] = False
    # Whether implicit steps would miss the minimum: see `Paced` in the core's losses.
    needs_pace: ClassVar[bool] = False
    # Models are compared by this power of their residuals, or with 0 by their misses.
    error_power: ClassVar[int] = 0

    def compiled(self, n_outputs: int, pace: np.ndarray | None = None) -> Loss:
        """Return the loss as the core evaluates it. Its steps may update `pace`."""
        own = self.epsilon, self.quantile, pace if self.needs_pace else None
        return make_loss(self.name, n_outputs, self.n_targets, *own)

    @abstractmethod
    def encode(self, data: Dataset) -> Dataset:
        """Return the rows with y as the compiled loss takes it."""

    @abstractmethod
    def class_totals(self, data: Dataset, n_outputs: int) -> np.ndarray:
        """Sum the weights of each class of encoded rows. A regression has one.

        Each of several labels has two.
        """

    @abstractmethod
    def kink_distance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return about how far each row's score is from where its slope changes."""

    @abstractmethod
    def loss_unit(self, y_spread: float) -> float:
        """Return the fall in the mean loss that is worth about 1% of accuracy or R2.

        It is that of one target.
        """

    @abstractmethod
    def value_at_zero(self, y_max: float) -> float:
        """Return the largest loss that a row can have at w = 0."""

    @abstractmethod
    def dual_box(
        self, y: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds on the rows' signed dual coefficients at C = 1."""

    def typical_moments(self, data: Dataset) -> tuple[Any, Any]:
        """Return the mean and deviation of the targets that set the scale.

        For several targets, they are arrays.
        """
        X, y, weight = data.X, data.y, data.weight
        if y.ndim == 2:
            each = [self.typical_moments(data._replace(y=own)) for own in y.T.copy()]
            means, deviations = map(np.array, zip(*each, strict=True))
            return means, deviations
        return target_moments(
            y, without_outliers(X, y, weight) if self.is_robust else weight
        )

    def residual_at(self, loss: float) -> float:
        """Return the size of a regression's residual that has this loss."""
        return loss + self.epsilon
