"""What defines the objective lam/2 |w|^2 + mean loss, apart from the rows."""

from typing import NamedTuple, Self

import numpy as np

from nbsgd._budgeted.primal.feature_space import FeatureSpace
from nbsgd._budgeted.primal.settings import CLASSIFICATION_LOSSES, BudgetedSettings
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._core.sgd.losses import Loss, make_loss
from nbsgd._kernel.precision import steps_suit_single

_STEP_RANGE = (1e-60, 1e40)
_MOST_POINTS = 200  # about twice the objective of a constant model
# A class is rare below this share of the mean class's weight, and no rarer than this.
_RARE_SHARE = 0.25
_LEAST_BALANCE = 0.01


def check_step_size(size: float) -> None:
    """Refuse a step whose coefficients would overflow or vanish."""
    if not _STEP_RANGE[0] <= size <= _STEP_RANGE[1]:
        raise ValueError(
            f"C times the weights, or 1 / alpha, is {size:.3g}, but must lie within "
            f"{list(_STEP_RANGE)}. Bring C, alpha or the weights nearer to 1."
        )


def weigh_classes(loss: str, table: TrainingRows, n_outputs: int) -> np.ndarray:
    """Sum the weights of each class. A regression has one."""
    if loss not in CLASSIFICATION_LOSSES:
        return np.ones(1)
    codes = np.maximum(table.targets, 0).astype(np.intp)
    return np.bincount(codes, table.weights, max(n_outputs, 2))


def _balance(class_weights: np.ndarray) -> float:
    present = class_weights[class_weights > 0]
    share = present.min() / present.mean() / _RARE_SHARE
    return float(np.clip(share, _LEAST_BALANCE, 1))


class PrimalProblem(NamedTuple):
    """`n_rows` counts the rows of positive weight. y is as the solver sees it."""

    settings: BudgetedSettings
    space: FeatureSpace
    n_outputs: int
    lam: float
    n_rows: int
    mean_weight: float
    y_max: float
    y_spread: float  # the typical targets' deviation; 1 for classes and a constant
    is_single: bool  # whether X is float32
    value_cost: float  # of a kernel value, in multiply-adds
    balance: float  # 1, or less where a class is rare and small gains count for more

    @classmethod
    def pose(
        cls,
        settings: BudgetedSettings,
        space: FeatureSpace,
        n_outputs: int,
        *,
        n_rows: int,
        total_weight: float,
        y_max: float,
        y_spread: float,
        is_single: bool,
        value_cost: float,
        class_weights: np.ndarray,
    ) -> Self:
        """Derive lam, and refuse one with which the steps would overflow.

        `class_weights` is what `weigh_classes` returns, summed over all rows.
        """
        first_step = (
            settings.C * total_weight if settings.alpha is None else 1 / settings.alpha
        )
        check_step_size(first_step)
        if settings.loss in CLASSIFICATION_LOSSES:
            y_max = y_spread = 1.0
        lam, mean_weight = settings.alpha or 1 / first_step, total_weight / n_rows
        return cls(
            settings,
            space,
            n_outputs,
            lam,
            n_rows,
            mean_weight,
            y_max,
            y_spread or 1.0,
            is_single,
            value_cost,
            _balance(class_weights),
        )

    def make_loss(self) -> Loss:
        """The compiled loss."""
        return make_loss(self.settings.loss, self.n_outputs, self.settings.epsilon)

    def bounds(self, table: TrainingRows) -> np.ndarray:
        """Each row's C: the factor of its loss in |w|^2 / 2 + summed losses."""
        return table.all_weights / (self.lam * self.n_rows * self.mean_weight)

    @property
    def allows_single(self) -> bool:
        """Whether training may use float32 kernel values and coefficients."""
        sizes = (1 / (self.lam * self.n_rows), self.y_max, self.y_spread)
        return all(map(steps_suit_single, sizes))

    @property
    def point(self) -> float:
        """The fall in the objective that is worth about 1% of accuracy or of R2."""
        if self.settings.loss in CLASSIFICATION_LOSSES:
            return 0.02  # a wrong row costs about 2
        if self.settings.loss == "squared_error":
            return 0.01 * self.y_spread**2 / 2
        return 0.01 * self.y_spread / 2

    def reducible(self, objective: float) -> float:
        """Leave out what only outlying targets can have added, which no model mends."""
        return min(objective, _MOST_POINTS * self.point)
