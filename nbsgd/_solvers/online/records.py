"""The history of a stream."""

from dataclasses import dataclass, field
from typing import Any, Self

from nbsgd._common.monitor import Monitor
from nbsgd._common.run import Run
from nbsgd._io.fields import stored
from nbsgd._solvers.primal.state import HISTORY_KEYS, BudgetedFit, StepHistory

_RECORDS = 100


@stored("StreamLog")
@dataclass
class StreamLog:
    """A history whose steps are `offset` ahead of the learner's, and its clock."""

    history: StepHistory = field(
        default_factory=lambda: Monitor(Run(), HISTORY_KEYS).history()
    )
    offset: int = 0
    seconds: float = 0.0

    @classmethod
    def after(cls, fitted: BudgetedFit) -> Self:
        """Go on from a model's history."""
        seconds = float(fitted.history["time"].max(initial=0))
        return cls(
            fitted.history, max(fitted.last_step - fitted.counters.n_steps, 0), seconds
        )

    def record(self, step: int, **record: Any) -> None:
        """Add a record, at the learner's step."""
        monitor = Monitor(Run(), HISTORY_KEYS, history=self.history, limit=_RECORDS)
        monitor.record(step=self.offset + step, time=self.seconds, **record)
        self.history = monitor.history()
