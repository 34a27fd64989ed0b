"""The first rows of a stream, which decide gamma, the centre and the targets' scale.

They are held back until there are enough, so that a tiny first chunk spoils nothing.
Until then a trial stream gives the model, and starts anew as they grow in number.
"""

import copy
from typing import Annotated, Any, Self

from nbsgd._common.monitor import History
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import NO_SCHEMA, ColumnNames, Schema
from nbsgd._io.constraints import Range, Seed
from nbsgd._io.fields import stored
from nbsgd._model.expansion import Expansion
from nbsgd._solvers.online.held import HeldRows, part, weights_of
from nbsgd._solvers.online.statistics import StreamStatistics
from nbsgd._solvers.online.stream import Stream
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import BudgetedFit, StepHistory

WARM_UP_ROWS = 1000

# The trial's frame rests on the rows' count rounded down to so many binary digits. That
# is four fifths of them or more, and four new trials for each doubling.
_DIGITS = 3
_TAME = 1e15  # targets and steps below this cannot overflow under a radial kernel


@stored("WarmUp")
class WarmUp:
    """Holds the first rows. A stored `model` and `history` are those of its trial."""

    def __init__(
        self,
        settings: BudgetedSettings,
        n_outputs: Annotated[int, Range(low=1, integer=True, size="n_outputs")],
        seed: Seed,
        feature_names: ColumnNames | None = None,
        held: HeldRows | None = None,
        model: Expansion | None = None,
        history: StepHistory | None = None,
    ) -> None:
        self.settings, self.n_outputs, self.seed = settings, n_outputs, seed
        self.feature_names, self.held = feature_names, held or HeldRows()
        # A trial that may lack the last rows, with the count behind its statistics.
        self.cached: tuple[int, Stream] | None = None
        if model and history:
            self.validate()
            self.trial().remember(model)
            self.trial().log.history = history

    def validate(self) -> None:
        if not (self.held.pieces and self.held.n_rows < WARM_UP_ROWS):
            raise ValueError("the first rows of the stream are out of range")
        self.held.require_classes(self.n_outputs)

    def changed(self, **changes: Any) -> Self:
        """Return a copy with other attributes."""
        twin = copy.copy(self)
        vars(twin).update(changes)
        return twin

    def retune(self, settings: BudgetedSettings) -> Self:
        """Go on under other settings, which then hold for the rows so far too."""
        cached = self.cached if settings == self.settings else None
        return self.changed(settings=settings, cached=cached)

    def feed(self, data: Dataset, pool: ThreadPool) -> Self | Stream:
        """Return what takes this one's place. This one keeps its rows."""
        if data.n_rows == 0 and self.held.pieces:
            return self
        count = min(WARM_UP_ROWS - self.held.n_rows, data.n_rows)
        longer = self.changed(held=self.held.plus(data, 0, count))
        self.cached = None
        if longer.held.n_rows == WARM_UP_ROWS:
            stream = longer._start(WARM_UP_ROWS).feed(longer.held.data(), pool)
            return stream.feed(part(data, count), pool)
        if not (self.held.pieces and _is_tame(self.settings, longer.held.pieces[-1])):
            longer.trial()  # so that any error comes now
        return longer

    def trial(self) -> Stream:
        """A stream that has learned the rows so far."""
        n_rows = self.held.n_rows
        count = n_rows - n_rows % (1 << max(n_rows.bit_length() - _DIGITS, 0))
        cached, self.cached = self.cached, None  # until it is whole again
        stream = cached[1] if cached and cached[0] == count else self._start(count)
        if stream.sgd.step < n_rows:
            stream = stream.feed(self.held.data(stream.sgd.step), ThreadPool(1))
        self.cached = count, stream
        return stream

    @property
    def model(self) -> Expansion:
        return self.trial().model

    @property
    def history(self) -> History:
        return self.trial().log.history

    def fitted(self, schema: Schema = NO_SCHEMA) -> BudgetedFit:
        return self.trial().fitted(schema)

    def _start(self, count: int) -> Stream:
        statistics = StreamStatistics.choose(
            self.settings,
            self.n_outputs,
            self.held.data(0, count),
            warn=count == WARM_UP_ROWS,
            feature_names=self.feature_names,
        )
        return Stream.begin(self.settings, statistics, self.seed)


def _is_tame(settings: BudgetedSettings, piece: Dataset) -> bool:
    """Whether these rows cannot make the stream overflow."""
    largest = max(piece.y_max, settings.C * weights_of(piece).max())
    return settings.kernel_spec(1.0).is_radial and bool(largest < _TAME)
