"""The first rows of a stream, which decide gamma, the centre and the targets' scale.

They are held back until there are enough, so that a tiny first chunk spoils nothing.
Until then a trial stream gives the model, and starts anew as they grow in number.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.primal.state import FittedState, Predictor
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.stream.frame import Frame
from nbsgd._budgeted.stream.held import HeldRows, part, weights_of
from nbsgd._budgeted.stream.online import Stream
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._io.persistence import take_number

WARM_UP_ROWS = 1000

# The trial's frame rests on the rows' count rounded down to so many binary digits. That
# is four fifths of them or more, and four new trials for each doubling.
_DIGITS = 3
_TAME = 1e15  # targets and steps below this cannot overflow under a radial kernel


@dataclass
class WarmUp:
    """`cached` is a trial that may lack the last rows, with the count of its frame."""

    settings: BudgetedSettings
    n_outputs: int
    seed: int
    feature_names: np.ndarray | None = None
    held: HeldRows = HeldRows()  # noqa: RUF009  (it is immutable)
    cached: tuple[int, Stream] | None = None

    def retune(self, settings: BudgetedSettings) -> Self:
        """Go on under other settings, which then hold for the rows so far too."""
        cached = self.cached if settings == self.settings else None
        return replace(self, settings=settings, cached=cached)

    def feed(self, table: TrainingRows, pool: ThreadPool) -> Self | Stream:
        """Return what takes this one's place. This one keeps its rows."""
        if table.n_rows == 0 and self.held.pieces:
            return self
        count = min(WARM_UP_ROWS - self.held.n_rows, table.n_rows)
        longer = replace(self, held=self.held.plus(table, 0, count))
        self.cached = None
        if longer.held.n_rows == WARM_UP_ROWS:
            stream = longer._start(WARM_UP_ROWS).feed(longer.held.table(), pool)
            return stream.feed(part(table, count), pool)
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
            stream = stream.feed(self.held.table(stream.sgd.step), ThreadPool(1))
        self.cached = count, stream
        return stream

    @property
    def predictor(self) -> Predictor:
        return self.trial().predictor

    @property
    def fitted(self) -> FittedState:
        return self.trial().fitted

    def export(self) -> dict[str, Any]:
        """Return what it takes to go on, beside the fitted state."""
        return self.held.export() | {"seed": self.seed}

    @classmethod
    def restore(cls, state: Mapping[str, Any], fitted: FittedState) -> Self:
        """Undo `export`, and check the state."""
        n_outputs = len(fitted.model.intercept)
        held = HeldRows.restore(state, fitted.model.vectors.shape[1], n_outputs)
        if not (held.pieces and held.n_rows < WARM_UP_ROWS):
            raise ValueError("the first rows of the stream are out of range")
        seed = take_number(state, "seed", low=0, high=2**63, integer=True)
        warm_up = cls(fitted.settings, n_outputs, seed, None, held)
        trial = warm_up.trial()
        trial.remember(fitted.predictor)
        trial.log.history = fitted.history
        return warm_up

    def _start(self, count: int) -> Stream:
        frame = Frame.choose(
            self.settings,
            self.n_outputs,
            self.held.table(0, count),
            warn=count == WARM_UP_ROWS,
            feature_names=self.feature_names,
        )
        return Stream.begin(self.settings, frame, self.seed)


def _is_tame(settings: BudgetedSettings, piece: TrainingRows) -> bool:
    """Whether these rows cannot make the stream overflow."""
    largest = max(piece.y_max, settings.C * weights_of(piece).max())
    return settings.kernel_spec(1.0).is_radial and bool(largest < _TAME)
