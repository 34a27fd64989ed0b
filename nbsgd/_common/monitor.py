"""The records of a fit: its history, the user's callback and the progress bar."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Self, TypeAlias

import numpy as np

from nbsgd._common.run import Run

History: TypeAlias = dict[str, np.ndarray]

MAX_RECORDS = 500


class Monitor:
    """Collect records, each with the same `keys`, among which is "step".

    `total` is the step at which the bar is full, if known. With `history`, records
    and their times go on from that one. At most `limit` records are kept, or as
    many as that history has.
    """

    def __init__(
        self,
        run: Run,
        keys: Iterable[str],
        *,
        total: int | None = None,
        history: Mapping[str, np.ndarray] | None = None,
        limit: int = MAX_RECORDS,
    ) -> None:
        self._columns: dict[str, list[Any]] = {
            key: history[key].tolist() if history else [] for key in (*keys, "time")
        }
        self._earlier_time = self._last("time")
        self._limit = max(limit, len(self._columns["step"]))
        self.run, self.first_step = run, int(self._last("step"))
        self._total = total
        self._bar: Any = None

    def __enter__(self) -> Self:
        if self.run.verbose:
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
    def stopped(self) -> bool:
        """Whether the callback has asked to stop, or the time is up."""
        if self._bar is not None:  # this keeps the bar's clock running between records
            self._bar.update(0)
        return self.run.stopped

    def record(self, **values: Any) -> None:
        """Keep one record, show it, and pass it to the callback."""
        self.run.token.check()
        values.setdefault("time", self._earlier_time + self.run.elapsed)
        for key, column in self._columns.items():
            column.append(values[key])
        if len(self._columns["step"]) > self._limit:
            self._drop_one()
        if self._bar is not None:
            self._show(values)
        if self.run.callback is not None and self.run.callback(values):
            self.run.asked_to_stop = True

    def history(self) -> History:
        """Return the records kept, as one array for each key."""
        return {key: np.array(column) for key, column in self._columns.items()}

    def _last(self, key: str) -> float:
        return self._columns[key][-1] if self._columns[key] else 0

    def _drop_one(self) -> None:
        """Drop the inner record that leaves the least gap, but not a stage's last."""
        # The square root keeps more of the early records, where the curves bend.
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
        monitor_interval = 0  # otherwise tqdm leaves a thread running

    return Bar
