"""What a running solver tells the world, and how it learns that it must stop."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from threading import get_ident
from time import sleep
from typing import NamedTuple

import numpy as np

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


class Switch:
    """Lets the thread that gets Ctrl-C end the work of threads that do not.

    Leaving its `with` block turns it off, and waits for the threads that hold it.
    A copy in another process is never turned off: joblib ends those workers itself.
    """

    def __init__(self, master: "Switch | None" = None) -> None:
        self._master, self._is_off = master, False
        self._holders: set[int] = set()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._is_off = True
        while self._holders - {get_ident()}:
            sleep(0.001)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Switch, ()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holders.add(get_ident())
        try:
            self.check()
            yield
        finally:
            self._holders.discard(get_ident())

    def check(self) -> None:
        """Raise if this switch or its master is off."""
        if self._is_off:
            raise CancelledError
        if self._master is not None:
            self._master.check()


class Progress:
    """Counts finished solves on a monitor, and knows when to stop."""

    detailed = False  # whether states within a solve are wanted

    def __init__(self, monitor: Monitor, switch: Switch | None = None) -> None:
        self.monitor, self.switch = monitor, switch or Switch()
        self._n_finished = 0

    def follower(self) -> "Progress":
        """Return a progress for other threads to poll."""
        return Progress(self.monitor, Switch(self.switch))

    def poll(self) -> bool:
        """Tell whether the solver should return what it has."""
        self.switch.check()
        return self.monitor.stopped

    def report(self, status: Status) -> None:
        """Note the state of the problem being solved."""

    def finish(self, status: Status) -> None:
        """Note the last state of a solve."""
        self._n_finished += 1
        self.monitor.record(step=self._n_finished)


class FitProgress(Progress):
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
