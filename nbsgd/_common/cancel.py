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

    Leaving its `with` block cancels it, and waits for the threads that hold it.
    A token made by a thread that holds one has that as its parent, unless it is given
    another. A copy in another process is never cancelled: joblib ends those workers
    itself.
    """

    def __init__(self, parent: "CancelToken | None" = None) -> None:
        self._parent, self._is_cancelled = parent or _HELD.get(), False
        self._holders: set[int] = set()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._is_cancelled = True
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
        """Raise if this token or its parent is cancelled."""
        if self._is_cancelled:
            raise CancelledError
        if self._parent is not None:
            self._parent.check()
