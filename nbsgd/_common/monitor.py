"""Follow a fit: its history, the caller's callback, the time limit and the bar."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from time import perf_counter
from typing import Any, Self, TypeAlias

import numpy as np

from nbsgd._common.cancel import CancelToken
from nbsgd._common.parameters import ParameterError

Callback: TypeAlias = Callable[[dict[str, Any]], object]
History: TypeAlias = dict[str, np.ndarray]

MAX_RECORDS = 500


class Monitor:
    """Collect records, each with the same `keys`, among which is "step".

    `total` is the step at which the bar is full, if known. With `history`, records
    and their times go on from that one; `max_time` counts from now all the same.
    At most `limit` records are kept, or as many as that history has.
    """

    def __init__(
        self,
        keys: Iterable[str],
        *,
        callback: Callback | None = None,
        max_time: float | None = None,
        verbose: bool = False,
        total: int | None = None,
        history: Mapping[str, np.ndarray] | None = None,
        limit: int = MAX_RECORDS,
    ) -> None:
        if callback is not None and not callable(callback):
            raise ParameterError(
                f"callback must be a function of one record or None, got {callback!r}."
            )
        self._columns: dict[str, list[Any]] = {
            key: history[key].tolist() if history else [] for key in (*keys, "time")
        }
        self._earlier_time = self._last("time")
        self._limit = max(limit, len(self._columns["step"]))
        self.first_step = int(self._last("step"))
        self._callback = callback
        self._max_time = max_time
        self._verbose = verbose
        self._total = total
        self._bar: Any = None
        self._token = CancelToken()  # off once a fit that started this one is cancelled
        self.asked_to_stop = False
        self._start = perf_counter()

    def __enter__(self) -> Self:
        if self._verbose:
            self._bar = _bar_type()(
                total=self._total,
                initial=self.first_step,
                unit=" steps",
                unit_scale=True,
                miniters=0,
            )
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    @property
    def elapsed(self) -> float:
        """Seconds since this monitor was made."""
        return perf_counter() - self._start

    @property
    def time_left(self) -> float:
        """Seconds until `max_time`, which may be negative or infinite."""
        return (self._max_time or math.inf) - self.elapsed

    @property
    def stopped(self) -> bool:
        """Whether the callback has asked to stop, or the time is up."""
        self._token.check()
        if self._bar is not None:  # long work has no records, but it asks this often
            self._bar.update(0)
        return self.asked_to_stop or self.time_left <= 0

    def record(self, **values: Any) -> None:
        """Keep one record, show it, and pass it to the callback."""
        self._token.check()
        values.setdefault("time", self._earlier_time + self.elapsed)
        for key, column in self._columns.items():
            column.append(values[key])
        if len(self._columns["step"]) > self._limit:
            self._drop_one()
        if self._bar is not None:
            self._show(values)
        if self._callback is not None and self._callback(values):
            self.asked_to_stop = True

    def history(self) -> History:
        """Return the records kept, as one array for each key."""
        return {key: np.array(column) for key, column in self._columns.items()}

    def _last(self, key: str) -> float:
        return self._columns[key][-1] if self._columns[key] else 0

    def _drop_one(self) -> None:
        """Drop the inner record that leaves the least gap, sparing stages' ends."""
        # The root keeps more of the early records, where the curves bend.
        position = np.sqrt(self._columns["step"])
        gap = np.abs(position[2:] - position[:-2])
        if "stage" in self._columns:
            stage = np.array(self._columns["stage"], dtype=object)
            gap[stage[1:-1] != stage[2:]] += position.max() + 1
        dropped = 1 + gap.argmin()
        for column in self._columns.values():
            del column[dropped]

    def _show(self, values: dict[str, Any]) -> None:
        shown = {key: values[key] for key in values if key not in ("step", "time")}
        self._bar.set_description(shown.pop("stage", None), refresh=False)
        self._bar.set_postfix(shown, refresh=False)
        if self._bar.total is not None:
            self._bar.total = max(self._bar.total, values["step"])
        self._bar.update(values["step"] - self._bar.n)


@cache
def _bar_type() -> type:
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # or tqdm leaves a thread running for good

    return Bar
