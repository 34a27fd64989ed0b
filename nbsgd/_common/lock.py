"""The lock that gives one thread at a time access to an estimator's stream."""

import os
import threading
from typing import Any
from weakref import WeakKeyDictionary


class FairLock:
    """A re-entrant lock at which a waiting thread goes next.

    With a plain lock, a thread that learns in a loop would take it again and again.
    """

    def __init__(self) -> None:
        self._queue, self._lock = threading.Lock(), threading.RLock()
        self._owners: list[int] = []

    def __enter__(self) -> None:
        thread = threading.get_ident()
        if thread in self._owners:
            self._lock.acquire()
        else:
            with self._queue:
                self._lock.acquire()
        self._owners.append(thread)

    def __exit__(self, *exception: object) -> None:
        self._owners.pop()
        self._lock.release()


# Kept outside the estimators, which must stay copyable and unchanged by `predict`.
_LOCKS: WeakKeyDictionary[Any, FairLock] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):  # no holder of a lock survives a fork
    os.register_at_fork(after_in_child=_LOCKS.clear)


def lock_of(estimator: Any) -> FairLock:
    """Return the estimator's lock."""
    return _LOCKS.get(estimator) or _LOCKS.setdefault(estimator, FairLock())
