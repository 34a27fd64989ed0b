"""The records of a self-tuning fit, for the bar and the callback."""

import math

from nbsgd._common.monitor import Monitor
from nbsgd._common.run import Run
from nbsgd._selection.tuning.trials import Trial


class TuningMonitor(Monitor):
    """Numbers its own records, each of which has the best score so far."""

    def __init__(self, run: Run) -> None:
        super().__init__(run, ("step", "stage", "best_score"))
        self._best = math.inf, math.nan

    def note(self, stage: str, best_score: float = math.nan) -> None:
        self.record(step=self._last("step") + 1, stage=stage, best_score=best_score)

    def offer(self, trial: Trial) -> None:
        """Record the score of the trial with the least loss so far."""
        self._best = min(self._best, (trial.loss, trial.validation.score))
        self.note("search", self._best[1])
