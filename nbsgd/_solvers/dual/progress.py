"""A running solver's progress records, and its checks for a request to stop."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nbsgd._common.cancel import CancelToken
from nbsgd._common.monitor import Monitor

HISTORY_KEYS = ("step", "objective", "n_support", "gap", "n_active", "n_screened")


class Status(NamedTuple):
    """The state of one solve. `support` holds row numbers of X."""

    step: int
    objective: float
    gap: float
    n_active: int
    n_screened: int
    support: np.ndarray


class SolveProgress:
    """Counts finished solves on a monitor, and knows when to stop."""

    detailed = False  # whether states within a solve are wanted

    def __init__(self, monitor: Monitor, token: CancelToken | None = None) -> None:
        self.monitor, self.token = monitor, token or CancelToken()
        self._n_finished = 0

    def follower(self) -> "SolveProgress":
        """Return a progress for other threads to poll."""
        return SolveProgress(self.monitor, CancelToken(self.token))

    def poll(self) -> bool:
        """Tell whether the solver should return what it has."""
        self.token.check()
        return self.monitor.stopped

    def report(self, status: Status) -> None:
        """Note the state of the problem being solved."""

    def finish(self, status: Status) -> None:
        """Note the last state of a solve."""
        self._n_finished += 1
        self.monitor.record(step=self._n_finished)

    def finish_many(self, measures: np.ndarray, support: np.ndarray) -> None:
        """Note the last states of several solves at once."""
        self._n_finished += len(measures)
        self.monitor.record(step=self._n_finished)


class FitProgress(SolveProgress):
    """Records `history_`: each record sums the finished problems and the current."""

    detailed = True

    def __init__(self, monitor: Monitor, n_rows: int) -> None:
        super().__init__(monitor)
        self._sums = dict.fromkeys(Status._fields[:-1], 0)
        self._is_support = np.zeros(n_rows, bool)

    def report(self, status: Status) -> None:
        values = {
            key: total + getattr(status, key) for key, total in self._sums.items()
        }
        n_new = np.count_nonzero(~self._is_support[status.support])
        n_support = int(np.count_nonzero(self._is_support) + n_new)
        self.monitor.record(**values, n_support=n_support)

    def finish(self, status: Status) -> None:
        self.report(status)
        for key in self._sums:
            self._sums[key] += getattr(status, key)
        self._is_support[status.support] = True

    def finish_many(self, measures: np.ndarray, support: np.ndarray) -> None:
        sums = {key: measures[key].sum().item() for key in self._sums}
        self.finish(Status(**sums, support=support))


class Deadline:
    """Stops a solver early enough that its last, exact product ends in time."""

    def __init__(self, progress: SolveProgress) -> None:
        self._progress, self._is_over = progress, False
        self.final_product_seconds: Callable[[], float] = lambda: 0.0

    def poll(self) -> bool:
        """Tell whether the solver should return what it has."""
        self._is_over |= self._progress.poll()
        left = self._progress.monitor.run.time_left
        if not self._is_over and left < np.inf:
            self._is_over = left <= self.final_product_seconds()
        return self._is_over
