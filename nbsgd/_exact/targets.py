"""The unit of a regression's targets: standardising them, and warning where C errs."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from nbsgd._common.validation import TrainingData
from nbsgd._common.warning import warn_caller
from nbsgd._exact.one_vs_one import OneVsOneModel
from nbsgd._exact.solver.problem import TrainingSet
from nbsgd._kernel.targets import target_moments, without_outliers

# A row moves the model by about C. With a spread of y this many times larger, and this
# share of a constant model's loss still left, C is what holds the fit back.
_DWARFING_SPREAD = 30
_LOSS_LEFT = 1 / 3


class TargetUnit(NamedTuple):
    """The solver sees ``(y - origin) / size``."""

    origin: float = 0.0
    size: float = 1.0

    @classmethod
    def standardising(cls, data: TrainingData, has_intercept: bool) -> Self:
        """Only a model with an intercept can take the mean back."""
        typical = without_outliers(data.X, data.y, data.weight)
        mean, spread = target_moments(data.y, typical)
        return cls(mean * has_intercept, spread or 1.0)

    def apply(self, data: TrainingData) -> TrainingData:
        if self == TargetUnit():
            return data
        return data._replace(y=(data.y - self.origin) / self.size)

    def undo(self, model: OneVsOneModel) -> OneVsOneModel:
        """Return the model that predicts in the caller's unit."""
        if self == TargetUnit():
            return model
        intercept = model.intercept * self.size + self.origin
        return replace(model, coef=model.coef * self.size, intercept=intercept)


def warn_of_small_C(rows: TrainingSet, C: float, loss: float) -> None:
    """Warn if targets in a large unit have left a model of this summed `loss` flat."""
    least_spread = _DWARFING_SPREAD * C * rows.weight[rows.present].mean()
    if np.ptp(rows.y) <= least_spread:
        return
    mean, spread = target_moments(
        rows.y, typical := without_outliers(rows.X, rows.y, rows.weight)
    )
    errors = np.abs(rows.y - mean)
    flat_loss = np.sum(typical * errors)
    # No model follows the outliers, so their loss says nothing of C.
    loss -= np.sum(rows.weight * errors) - flat_loss
    if loss > _LOSS_LEFT * flat_loss and spread > least_spread:
        warn_caller(
            f"The spread of y, {spread:.3g}, dwarfs C={C:g}, so the model can hardly "
            "follow it. Set normalize_y=True, or raise C to about that spread."
        )
