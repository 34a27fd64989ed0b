"""The clock, the bar and the callback of a self-tuning fit."""

import math

from nbsgd._common.monitor import Callback, Monitor


class TuningMonitor(Monitor):
    """Numbers its own records, each of which has the best score so far."""

    def __init__(
        self, callback: Callback | None, max_time: float | None, verbose: bool
    ) -> None:
        keys = ("step", "stage", "best_score")
        super().__init__(keys, callback=callback, max_time=max_time, verbose=verbose)

    def note(self, stage: str, best_score: float = math.nan) -> None:
        self.record(step=self._last("step") + 1, stage=stage, best_score=best_score)
