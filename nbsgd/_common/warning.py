"""Warnings that point at the user's code, however deep they are raised."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_COLLECTED: ContextVar[list[Warning] | None] = ContextVar("collected", default=None)


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest frame outside nbsgd."""
    if (collected := _COLLECTED.get()) is not None:
        collected.append(category(message))
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("nbsgd."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def collect_warnings() -> Iterator[list[Warning]]:
    """Gather this thread's calls of `warn_caller` in a list, and show none of them.

    `warnings.catch_warnings` would change the filters of all threads.
    """
    collected: list[Warning] = []
    previous = _COLLECTED.set(collected)
    try:
        yield collected
    finally:
        _COLLECTED.reset(previous)
