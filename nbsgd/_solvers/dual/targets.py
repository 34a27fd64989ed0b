"""Warn where a regression's targets are too large for its C."""

import numpy as np

from nbsgd._common.warning import warn_caller
from nbsgd._data.targets import target_moments, without_outliers
from nbsgd._solvers.dual.problem import DualProblems

# A row moves the model by about C. With a spread of y this many times larger, and this
# share of a constant model's loss still left, C is what holds the fit back.
_SPREAD_RATIO = 30
_LOSS_LEFT = 1 / 3


def warn_of_small_C(rows: DualProblems, C: float, loss: float) -> None:
    """Warn if targets in a large unit have left a model of this summed `loss` flat."""
    least_spread = _SPREAD_RATIO * C * rows.weight[rows.present].mean()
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
