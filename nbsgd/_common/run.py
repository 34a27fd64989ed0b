"""The circumstances of one fit: threads, time limit, callback, bar and Ctrl-C."""

import math
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any, Self, TypeAlias

from nbsgd._common.cancel import CancelToken
from nbsgd._common.parameters import ParameterError
from nbsgd._common.threads import resolve_threads

Callback: TypeAlias = Callable[[dict[str, Any]], object]


class Run:
    """All that steers a fit but does not define its problem.

    The clock starts when it is made. A run that `is_nested` fits a part of a larger
    model, such as a fold or a cell. Only the outer run warns about the data.
    """

    def __init__(
        self,
        n_threads: int = 1,
        max_time: float | None = None,
        *,
        verbose: bool = False,
        callback: Callback | None = None,
        is_nested: bool = True,
    ) -> None:
        if callback is not None and not callable(callback):
            raise ParameterError(
                f"callback must be a function of one record or None, got {callback!r}."
            )
        self.n_threads, self.max_time, self.is_nested = n_threads, max_time, is_nested
        self.verbose, self.callback, self.asked_to_stop = verbose, callback, False
        self.token = CancelToken()  # cancelled along with any enclosing fit
        self._start = perf_counter()

    @classmethod
    def of(
        cls, parameters: Mapping[str, Any], callback: Callback | None = None
    ) -> Self:
        """Start the outermost run of an estimator with these checked parameters."""
        return cls(
            resolve_threads(parameters["n_threads"]),
            parameters.get("max_time"),
            verbose=bool(parameters["verbose"]),
            callback=callback,
            is_nested=False,
        )

    def nested(self) -> "Run":
        """Return a silent run with the same threads and deadline."""
        return Run(self.n_threads, self.max_time and self.time_left)

    @property
    def elapsed(self) -> float:
        """Seconds since the run began."""
        return perf_counter() - self._start

    @property
    def time_left(self) -> float:
        """Seconds until `max_time`, which may be negative or infinite."""
        return math.inf if self.max_time is None else self.max_time - self.elapsed

    @property
    def stopped(self) -> bool:
        """Whether the callback has asked to stop, or the time is up."""
        self.token.check()
        return self.asked_to_stop or self.time_left <= 0
