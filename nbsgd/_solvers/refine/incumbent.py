"""The best model so far, and the records that follow it."""

import math

from nbsgd._common.monitor import Monitor
from nbsgd._solvers.primal.feature_space import Iterate


class Incumbent:
    """Keeps the model of least objective among those evaluated on all rows."""

    def __init__(self, monitor: Monitor, model: Iterate, step: int) -> None:
        self.monitor, self.best, self.step = monitor, model, step
        self.objective = self.loss = math.inf
        self.is_recorded = True

    @property
    def stopped(self) -> bool:
        """Whether the callback or the clock has ended the fit."""
        return self.monitor.stopped

    def offer(self, model: Iterate, objective: float, loss: float) -> None:
        """Keep the model if it is the best."""
        if objective < self.objective:
            self.best, self.objective, self.loss = model, objective, loss
            self.is_recorded = False

    def record(self, stage: str, n_visited: int) -> None:
        """Report the best model, after `n_visited` rows beyond the SGD steps."""
        self.is_recorded = True
        self.monitor.record(
            step=self.step + n_visited,
            stage=stage,
            objective=self.objective,
            loss=self.loss,
            n_support=self.best.size,
        )
