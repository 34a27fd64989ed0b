"""A stream that goes on from a refined fit.

SGD steps would undo the refinement: they are as long as on the first row, and their
merges ruin coefficients that cancel each other. So the model keeps its vectors and
takes Newton steps. Those can neither follow drift nor outgrow the vectors, so an
ordinary stream learns the same rows beside it, and takes over once it does better.
"""

from collections.abc import Mapping
from time import perf_counter
from typing import Any, Self

import numpy as np

from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.primal.state import FittedState, Predictor, Scaling, Tally
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.stream.curvature import Curvature
from nbsgd._budgeted.stream.drift import is_significant, row_errors
from nbsgd._budgeted.stream.frame import Frame
from nbsgd._budgeted.stream.held import HeldRows, part
from nbsgd._budgeted.stream.newton import NewtonLearner
from nbsgd._budgeted.stream.online import Stream
from nbsgd._budgeted.stream.records import StreamLog
from nbsgd._budgeted.stream.spans import short_lag
from nbsgd._common.threads import single_threaded_blas
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._io.persistence import take_array

# A block has an eighth of the rows so far, or a row for each vector, within limits.
_BLOCK_SHARE = 8
_BLOCK_ROWS = (64, 1024)
# The rival's average is dear. Unless it may be ahead, it is tried once in so many rows
# for each vector.
_TRIAL_STEPS = 8
_WORTHWHILE = 0.03  # the share of the errors that the rival must save


def can_continue(fitted: FittedState, settings: BudgetedSettings) -> bool:
    """Whether the model is a minimum of the objective that these settings pose."""
    old, size = fitted.settings, fitted.model.size
    is_alike = (old.loss, old.epsilon) == (settings.loss, settings.epsilon)
    is_allowed = 0 < size <= (settings.largest_size or size)
    return old.refine and settings.refine and is_alike and is_allowed


class Continuation:
    """Holds the rows of a block. `scores` are those of the ones already stepped on.

    The `rival` learns each block at its end, after it has been scored on it. `lead` has
    the sum of its gains since it was last behind, and that of their squares.
    """

    def __init__(
        self,
        newton: NewtonLearner,
        rival: Stream,
        scaling: Scaling,
        log: StreamLog,
        n_steps: int,
    ) -> None:
        self.newton, self.rival, self.scaling, self.log = newton, rival, scaling, log
        self.n_steps = n_steps  # before this block
        self.held, self.lead = HeldRows(), np.zeros(2)
        self.scores = np.empty((0, len(newton.model.intercept)))
        self._published: Predictor | None = None

    @classmethod
    def after(cls, fitted: FittedState, settings: BudgetedSettings, seed: int) -> Self:
        """Go on from a model of which `can_continue` holds."""
        old, tally = fitted.settings, fitted.tally
        rival = Stream.after(fitted, settings, seed)
        weight = tally.total_weight / max(tally.n_passes, 1) or 1.0
        mean_weight = tally.total_weight / max(tally.n_steps, 1) or 1.0
        if old.alpha is None:
            weight = 1 / (old.C * tally.lam)
        curvature = Curvature(tally.lam * weight, weight, mean_weight)
        model = fitted.scaling.to_solver(fitted.model)
        newton = NewtonLearner(settings, rival.frame.space, model, curvature, weight)
        log = StreamLog.after(fitted)
        continuation = cls(newton, rival, fitted.scaling, log, tally.n_steps)
        continuation._published = fitted.predictor
        return continuation

    @property
    def settings(self) -> BudgetedSettings:
        return self.newton.settings

    def retune(self, settings: BudgetedSettings) -> Self | Stream:
        """Go on under other settings: by SGD, unless they allow Newton steps."""
        if not can_continue(self.fitted, settings):
            return self.hand_over(settings)
        self.rival = self.rival.retune(settings)
        self.newton.settings = settings
        return self

    def hand_over(self, settings: BudgetedSettings) -> Stream:
        """Go on by SGD from the present model."""
        stream = Stream.after(self.fitted, settings, self.rival.sgd.seed)
        if len(self.scores) == self.held.n_rows:
            return stream
        return stream.feed(self.held.table(len(self.scores)), ThreadPool(1))

    def feed(self, table: TrainingRows, pool: ThreadPool) -> Self | Stream:
        """Learn the rows, and return what goes on. Bad rows are refused first."""
        self.rival.check(table)
        self.scaling.apply(table.targets)
        place = 0
        while place < table.n_rows:
            batch, length = self._lengths()
            end = min(place + length - self.held.n_rows, table.n_rows)
            self.held, place = self.held.plus(table, place, end), end
            if self.held.n_rows < min(len(self.scores) + batch, length):
                break
            began = perf_counter()
            with single_threaded_blas():
                self._step(batch, pool)
                is_beaten = self.held.n_rows == length and self._close_block(pool)
            self.log.seconds += perf_counter() - began
            if is_beaten:
                self.log.offset += self.n_steps - self.rival.sgd.step
                self.rival.log = self.log
                return self.rival.feed(part(table, place), pool)
        return self

    @property
    def predictor(self) -> Predictor:
        if self._published is None:
            self._published = self.scaling.publish(
                self.newton.space.spec, self.newton.model
            )
        return self._published

    @property
    def fitted(self) -> FittedState:
        newton, n_steps = self.newton, self.n_steps + len(self.scores)
        y_max = self.rival.sgd.run.descent.export_state()["y_max"]
        tally = Tally(n_steps, 1, newton.weight, newton.lam, y_max, self.rival.sgd.beta)
        history = self.log.history
        return FittedState(self.settings, self.predictor, self.scaling, tally, history)

    def export(self) -> dict[str, Any]:
        """Return what it takes to go on, beside the fitted state."""
        return {
            "newton": self.newton.export(),
            "rival": self.rival.fitted.export() | {"stream": self.rival.export()},
            "held": self.held.export(),
            "scores": self.scores,
            "sums": np.r_[self.lead, self.log.offset, self.log.seconds],
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any], fitted: FittedState) -> Self:
        """Undo `export`, and check the state."""
        settings, model = fitted.settings, fitted.model
        shape = model.vectors.shape[1], len(model.intercept)
        other = FittedState.restore(state["rival"], (settings.loss,), *shape)
        rival = Stream.restore(state["rival"]["stream"], other)
        space = Frame.of_model(fitted).space
        newton = NewtonLearner.restore(
            state["newton"], settings, space, model, fitted.tally.total_weight
        )
        scores = take_array(state, "scores", (None, shape[1]))
        sums = take_array(state, "sums", (4,))
        log = StreamLog(fitted.history, int(sums[2]), float(sums[3]))
        n_steps = fitted.tally.n_steps - len(scores)
        continuation = cls(newton, rival, fitted.scaling, log, n_steps)
        held = HeldRows.restore(state["held"], *shape)
        batch, length = continuation._lengths()
        is_whole = len(scores) % batch == 0 and len(scores) <= held.n_rows <= length
        if not (is_whole and n_steps >= 0 and sums[1] >= 0):
            raise ValueError("the held rows of the stream are out of range")
        continuation.held, continuation.scores = held, scores
        continuation.lead, continuation._published = sums[:2], fitted.predictor
        return continuation

    def _lengths(self) -> tuple[int, int]:
        """The rows of a Newton step, and those of this block."""
        batch = short_lag(self.n_steps)
        length = max(self.n_steps // _BLOCK_SHARE, self.newton.model.size)
        length = min(max(length, _BLOCK_ROWS[0]), _BLOCK_ROWS[1])
        return batch, length - length % batch

    def _rows(self, first: int = 0, end: int | None = None) -> TrainingRows:
        table = self.held.table(first, end)
        return table._replace(targets=self.scaling.apply(table.targets))

    def _step(self, batch: int, pool: ThreadPool) -> None:
        for first in range(len(self.scores), self.held.n_rows - batch + 1, batch):
            self._published = None
            scores = self.newton.step(self._rows(first, first + batch), pool)
            self.scores = np.concatenate([self.scores, scores])

    def _close_block(self, pool: ThreadPool) -> bool:
        """Pass the block on to the rival, and tell whether that has won."""
        table, scaled, scores = self.held.table(), self._rows(), self.scores
        self._compare(scaled)
        self.held, self.scores = HeldRows(), scores[:0]
        self.n_steps, self._published = self.n_steps + table.n_rows, None
        newton = self.newton
        loss = newton.review(scaled, scores, pool)
        penalty = newton.lam / 2 * newton.space.squared_norm(newton.model, pool)
        record = {"objective": penalty + loss, "loss": loss, "stage": "sgd"}
        self.log.record(self.n_steps, n_support=newton.model.size, **record)
        self.rival = self.rival.feed(table, pool)
        return bool(is_significant(*self.lead))

    def _compare(self, block: TrainingRows) -> None:
        """Add what the rival's average gains on the block to its lead."""
        rival, loss, (offset, scale) = self.rival, self.settings.loss, self.scaling
        allowed = (1 - _WORTHWHILE) * row_errors(loss, self.scores, block)

        def gains_of(predictor: Predictor) -> np.ndarray:
            # In float64, so that no score depends on how the rows were stored.
            scores = predictor.scores(block.X.astype(np.float64), 1)
            return allowed - row_errors(loss, (scores - offset) / scale, block)

        period = _TRIAL_STEPS * self.newton.model.size
        if (
            self.lead[0] > 0
            or self.n_steps % period < block.n_rows
            or gains_of(rival.frame.publish(rival.sgd.run.iterate())).sum() > 0
        ):
            gains = gains_of(rival.predictor)
            lead = self.lead + np.array([gains.sum(), gains @ gains])
            self.lead = lead if lead[0] > 0 and np.isfinite(lead[1]) else np.zeros(2)
