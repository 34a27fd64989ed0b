"""Ctrl-C for work that runs on other threads."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from threading import get_ident
from time import sleep

_HELD: ContextVar["CancelToken | None"] = ContextVar("held", default=None)


class CancelToken:
    """Lets the thread that gets Ctrl-C end the work of threads that do not.

    Leaving its `with` block turns it off, and waits for the threads that hold it.
    A token made by a thread that holds one has that as its master, unless it is given
    another. A copy in another process is never turned off: joblib ends those workers
    itself.
    """

    def __init__(self, master: "CancelToken | None" = None) -> None:
        self._master, self._is_off = master or _HELD.get(), False
        self._holders: set[int] = set()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._is_off = True
        while self._holders - {get_ident()}:
            sleep(0.001)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return CancelToken, ()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holders.add(get_ident())
        previous = _HELD.set(self)
        try:
            self.check()
            yield
        finally:
            _HELD.reset(previous)
            self._holders.discard(get_ident())

    def check(self) -> None:
        """Raise if this token or its master is off."""
        if self._is_off:
            raise CancelledError
        if self._master is not None:
            self._master.check()
