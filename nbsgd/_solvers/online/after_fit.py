"""A stream that goes on from a refined fit.

SGD steps would undo the refinement: they are as long as on the first row, and their
merges ruin coefficients that cancel each other. So the model keeps its vectors and
takes Newton steps. Those can neither follow drift nor outgrow the vectors, so an
ordinary stream learns the same rows beside it, and takes over once it does better.
"""

from time import perf_counter
from typing import Annotated, Self

import numpy as np

from nbsgd._common.threads import single_threaded_blas
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.scaler import TargetScaler
from nbsgd._data.schema import NO_SCHEMA, Schema
from nbsgd._io.constraints import Array, Count
from nbsgd._io.fields import stored
from nbsgd._model.expansion import Expansion
from nbsgd._solvers.online.curvature import Curvature
from nbsgd._solvers.online.drift import is_significant, row_errors
from nbsgd._solvers.online.held import HeldRows, part
from nbsgd._solvers.online.newton import NewtonLearner
from nbsgd._solvers.online.online_sgd import short_lag
from nbsgd._solvers.online.records import StreamLog
from nbsgd._solvers.online.stream import Stream
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import BudgetedFit, Counters, to_expansion, to_iterate

# A block has an eighth of the rows so far, or a row for each vector, within limits.
_BLOCK_SHARE = 8
_BLOCK_ROWS = (64, 1024)
# The rival's average is dear. Unless it may be ahead, it is tried once in so many rows
# for each vector.
_TRIAL_STEPS = 8
_WORTHWHILE = 0.03  # the share of the errors that the rival must save


def can_continue(fitted: BudgetedFit, settings: BudgetedSettings) -> bool:
    """Whether the model is a minimum of the objective that these settings pose."""
    old, size = fitted.settings, fitted.model.n_vectors
    is_alike = old.objective == settings.objective
    is_allowed = 0 < size <= (settings.largest_size or size)
    return old.refine and settings.refine and is_alike and is_allowed


@stored("NewtonStream")
class NewtonStream:
    """Holds the rows of a block. `scores` are those of the ones already stepped on.

    The `challenger` learns each block at its end, after it has been scored on it.
    `gain` has the sum of its gains since it was last behind, and that of their squares.
    """

    def __init__(
        self,
        newton: NewtonLearner,
        challenger: Stream,
        scaler: TargetScaler,
        log: StreamLog,
        n_steps: Count,
        model: Expansion,
        held: HeldRows,
        scores: Annotated[np.ndarray, Array(None, "n_outputs")],
        gain: Annotated[np.ndarray, Array(2)],
    ) -> None:
        self.newton, self.challenger, self.scaler = newton, challenger, scaler
        self.log, self.n_steps = log, n_steps  # the steps before this block
        self.held, self.scores, self.gain = held, scores, gain
        self._cached_model: Expansion | None = model

    def validate(self) -> None:
        (batch, length), n_scored = self._lengths(), len(self.scores)
        is_whole = n_scored % batch == 0 and n_scored <= self.held.n_rows <= length
        if not (is_whole and self.gain[1] >= 0):
            raise ValueError("the held rows of the stream are out of range")
        self.held.require_classes(self.scores.shape[1])

    @classmethod
    def after(cls, fitted: BudgetedFit, settings: BudgetedSettings, seed: int) -> Self:
        """Go on from a model of which `can_continue` holds."""
        old, counters = fitted.settings, fitted.counters
        challenger = Stream.after(fitted, settings, seed)
        weight = counters.total_weight / max(counters.n_passes, 1) or 1.0
        mean_weight = counters.total_weight / max(counters.n_steps, 1) or 1.0
        if old.alpha is None:
            weight = 1 / (old.C * counters.lam)
        curvature = Curvature(counters.lam * weight, weight, mean_weight)
        model, scaler = fitted.model, fitted.scaler
        start = to_iterate(model, scaler)
        return cls(
            NewtonLearner(settings, model.kernel, start, curvature, weight),
            challenger,
            scaler,
            StreamLog.after(fitted),
            counters.n_steps,
            model,
            HeldRows(),
            scores=np.empty((0, model.n_outputs)),
            gain=np.zeros(2),
        )

    @property
    def settings(self) -> BudgetedSettings:
        return self.newton.settings

    def retune(self, settings: BudgetedSettings) -> Self | Stream:
        """Go on under other settings: by SGD, unless they allow Newton steps."""
        if not can_continue(self.fitted(), settings):
            return self.hand_over(settings)
        self.challenger = self.challenger.retune(settings)
        self.newton.settings = settings
        return self

    def hand_over(self, settings: BudgetedSettings) -> Stream:
        """Go on by SGD from the present model."""
        stream = Stream.after(self.fitted(), settings, self.challenger.sgd.seed)
        if len(self.scores) == self.held.n_rows:
            return stream
        return stream.feed(self.held.data(len(self.scores)), ThreadPool(1))

    def feed(self, data: Dataset, pool: ThreadPool) -> Self | Stream:
        """Learn the rows, and return what goes on. Bad rows are refused first."""
        self.challenger.check(data)
        self.scaler.apply(data.y)
        place = 0
        while place < data.n_rows:
            batch, length = self._lengths()
            end = min(place + length - self.held.n_rows, data.n_rows)
            self.held, place = self.held.plus(data, place, end), end
            if self.held.n_rows < min(len(self.scores) + batch, length):
                break
            began = perf_counter()
            with single_threaded_blas():
                self._step(batch, pool)
                is_beaten = self.held.n_rows == length and self._close_block(pool)
            self.log.seconds += perf_counter() - began
            if is_beaten:
                self.log.offset += self.n_steps - self.challenger.sgd.step
                self.challenger.log = self.log
                return self.challenger.feed(part(data, place), pool)
        return self

    @property
    def model(self) -> Expansion:
        if self._cached_model is None:
            self._cached_model = to_expansion(
                self.newton.kernel, self.newton.model, self.scaler
            )
        return self._cached_model

    def fitted(self, schema: Schema = NO_SCHEMA) -> BudgetedFit:
        newton, n_steps = self.newton, self.n_steps + len(self.scores)
        y_max = self.challenger.sgd.run.descent.export_state()["y_max"]
        counters = Counters(
            n_steps, 1, newton.weight, newton.lam, y_max, self.challenger.sgd.beta
        )
        history = self.log.history
        return BudgetedFit(
            self.model, schema, self.settings, self.scaler, counters, history
        )

    def _lengths(self) -> tuple[int, int]:
        """The rows of a Newton step, and those of this block."""
        batch = short_lag(self.n_steps)
        length = max(self.n_steps // _BLOCK_SHARE, self.newton.model.size)
        length = min(max(length, _BLOCK_ROWS[0]), _BLOCK_ROWS[1])
        return batch, length - length % batch

    def _rows(self, first: int = 0, end: int | None = None) -> Dataset:
        data = self.held.data(first, end)
        return data._replace(y=self.scaler.apply(data.y))

    def _step(self, batch: int, pool: ThreadPool) -> None:
        for first in range(len(self.scores), self.held.n_rows - batch + 1, batch):
            self._cached_model = None
            scores = self.newton.step(self._rows(first, first + batch), pool)
            self.scores = np.concatenate([self.scores, scores])

    def _close_block(self, pool: ThreadPool) -> bool:
        """Pass the block on to the rival, and tell whether that has won."""
        data, scaled, scores = self.held.data(), self._rows(), self.scores
        self._compare(scaled)
        self.held, self.scores = HeldRows(), scores[:0]
        self.n_steps, self._cached_model = self.n_steps + data.n_rows, None
        newton = self.newton
        loss = newton.review(scaled, scores, pool)
        penalty = newton.lam / 2 * newton.space.squared_norm(newton.model, pool)
        record = {"objective": penalty + loss, "loss": loss, "stage": "sgd"}
        self.log.record(self.n_steps, n_support=newton.model.size, **record)
        self.challenger = self.challenger.feed(data, pool)
        return bool(is_significant(*self.gain))

    def _compare(self, block: Dataset) -> None:
        """Add what the rival's average gains on the block to its lead."""
        challenger, objective = self.challenger, self.settings.objective
        offset, scale = self.scaler
        allowed = (1 - _WORTHWHILE) * row_errors(objective, self.scores, block)

        def gains_of(model: Expansion) -> np.ndarray:
            # In float64, so that no score depends on how the rows were stored.
            scores = model.scores(block.X.astype(np.float64), 1)
            return allowed - row_errors(objective, (scores - offset) / scale, block)

        period = _TRIAL_STEPS * self.newton.model.size
        if (
            self.gain[0] > 0
            or self.n_steps % period < block.n_rows
            or gains_of(
                challenger.statistics.unscale(challenger.sgd.run.iterate())
            ).sum()
            > 0
        ):
            gains = gains_of(challenger.model)
            gain = self.gain + np.array([gains.sum(), gains @ gains])
            self.gain = gain if gain[0] > 0 and np.isfinite(gain[1]) else np.zeros(2)
