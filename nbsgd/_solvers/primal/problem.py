"""What defines the objective lam/2 |w|^2 + mean loss, apart from the rows."""

from typing import NamedTuple, Self

import numpy as np

from nbsgd._core.sgd.losses import Loss
from nbsgd._data.dataset import Dataset
from nbsgd._kernel.precision import steps_suit_float32
from nbsgd._objective.base import Objective
from nbsgd._solvers.primal.feature_space import FeatureSpace
from nbsgd._solvers.primal.settings import BudgetedSettings

_STEP_RANGE = (1e-60, 1e40)
_MAX_REDUCIBLE = 200  # loss units: about twice the objective of a constant model
# A class is rare below this share of the mean class weight. `balance` has this floor.
_RARE_SHARE = 0.25
_LEAST_BALANCE = 0.01


def check_step_size(size: float) -> None:
    """Refuse a step whose coefficients would overflow or vanish."""
    if not _STEP_RANGE[0] <= size <= _STEP_RANGE[1]:
        raise ValueError(
            f"C times the weights, or 1 / alpha, is {size:.3g}, but must lie within "
            f"{list(_STEP_RANGE)}. Bring C, alpha or the weights nearer to 1."
        )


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
    is_float32: bool  # whether X is float32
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
        is_float32: bool,
        value_cost: float,
        class_weights: np.ndarray,
    ) -> Self:
        """Derive lam, and refuse one with which the steps would overflow.

        `class_weights` is what `Objective.class_totals` returns, summed over all rows.
        """
        first_step = (
            settings.C * total_weight if settings.alpha is None else 1 / settings.alpha
        )
        check_step_size(first_step)
        if settings.objective.is_classification:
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
            is_float32,
            value_cost,
            _balance(class_weights),
        )

    @property
    def objective(self) -> Objective:
        return self.settings.objective

    def make_loss(self) -> Loss:
        """The compiled loss."""
        return self.objective.compiled(self.n_outputs)

    def bounds(self, data: Dataset) -> np.ndarray:
        """Each row's C: the factor of its loss in |w|^2 / 2 + summed losses."""
        return data.all_weights / (self.lam * self.n_rows * self.mean_weight)

    @property
    def allows_float32(self) -> bool:
        """Whether training may use float32 kernel values and coefficients."""
        sizes = (1 / (self.lam * self.n_rows), self.y_max, self.y_spread)
        return all(map(steps_suit_float32, sizes))

    @property
    def loss_unit(self) -> float:
        """The fall in the objective that is worth about 1% of accuracy or of R2."""
        return self.objective.n_targets * self.objective.loss_unit(self.y_spread)

    def reducible(self, objective: float) -> float:
        """Cap an objective: the excess comes from outliers, which no model can fit."""
        return min(objective, _MAX_REDUCIBLE * self.loss_unit)
