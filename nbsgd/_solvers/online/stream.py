"""A running stream: the steps on each chunk, and what is checked between them."""

from dataclasses import replace
from time import perf_counter
from typing import Self

import numpy as np

from nbsgd._common.threads import single_threaded_blas
from nbsgd._common.warning import warn_caller
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._io.fields import stored
from nbsgd._model.expansion import Expansion
from nbsgd._solvers.online.detector import BLOCK_STEPS, DriftDetector, next_block
from nbsgd._solvers.online.drift import better_start, may_mislead
from nbsgd._solvers.online.held import HeldRows, part
from nbsgd._solvers.online.online_sgd import OnlineSGD
from nbsgd._solvers.online.records import StreamLog
from nbsgd._solvers.online.statistics import UNKNOWN, Shift, StreamStatistics
from nbsgd._solvers.online.stepping import SteppingStream
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import BudgetedFit, to_iterate
from nbsgd._solvers.sgd.averaging import Snapshots

# An untypical start of up to so many rows is dropped, with all that it taught.
_START_STEPS = 5000
# After drift, SGD starts anew if that has at most this share of the loss on a probe.
_FRESH_SHARE = 0.8


@stored("Stream")
class Stream(SteppingStream):
    """A stream that watches its rows, and may pass its place to one that suits them."""

    def __init__(
        self,
        sgd: OnlineSGD,
        log: StreamLog,
        detector: DriftDetector | None = None,
        leverage_rows: HeldRows | None = None,
        model: Expansion | None = None,
    ) -> None:
        super().__init__(sgd, log, leverage_rows or HeldRows(), model)
        self.detector = detector or DriftDetector.after(sgd.step)

    def validate(self) -> None:
        self.detector.validation.require_classes(self.statistics.n_outputs)

    @classmethod
    def begin(
        cls, settings: BudgetedSettings, statistics: StreamStatistics, seed: int
    ) -> Self:
        """Start at w = 0."""
        sgd = OnlineSGD(settings, statistics, settings.beta, 0)
        sgd.run.descent.restore(seed=seed)
        return cls(sgd, StreamLog())

    @classmethod
    def after(
        cls,
        fitted: BudgetedFit,
        settings: BudgetedSettings,
        seed: int,
        statistics: StreamStatistics | None = None,
    ) -> Self:
        """Go on from a model: in its own frame, unless one is given."""
        statistics, counters = (
            statistics or StreamStatistics.of_model(fitted),
            fitted.counters,
        )
        model = statistics.space.to_solver(to_iterate(fitted.model, statistics.scaler))
        beta = settings.beta if settings.beta_fraction is None else counters.beta
        sgd = OnlineSGD(settings, statistics, beta, model.size)
        sgd.run.descent.restore(
            seed=seed, y_max=counters.y_max, total_weight=counters.total_weight
        )
        with single_threaded_blas():
            sgd.run.start_from(model, counters.n_steps, ThreadPool(1))
        sgd.begin_window()
        return cls(sgd, StreamLog.after(fitted))

    def feed(self, data: Dataset, pool: ThreadPool) -> "Stream":
        """Take a step on each row, and return the stream that goes on.

        Bad rows are refused before the first step.
        """
        stream, place = self._learn(data, pool)
        while place < data.n_rows:
            data = part(data, place)
            stream, place = stream._learn(data, pool)
        return stream

    def _learn(self, data: Dataset, pool: ThreadPool) -> tuple["Stream", int]:
        """Step until the frame or the precision changes. Returns the rows taken."""
        targets, rows, sgd = self.check(data), Rows(data.X), self.sgd
        n_rows = self._count_suitable(data, rows, targets)
        place, last, clock = 0, sgd.step + n_rows, perf_counter()
        while place < n_rows:
            step, refresh = sgd.step, sgd.last_refresh(last)
            stop = max(min(sgd.next_event(), next_block(step)), step)
            if step < refresh < stop:
                stop = refresh
            first, end = place, place + min(stop, last) - step
            place = sgd.run.descent.run(
                rows, targets, data.weight, data.chosen, first, end, pool
            )
            if step >= self.detector.due and first < place:
                self.detector.validation = self.detector.validation.plus(
                    data, first, place
                )
            self._hold_leverage_rows(data, first, place)
            began, clock = clock, perf_counter()
            self.log.seconds += clock - began
            if sgd.step >= stop:
                stream = self._attend(sgd.step == refresh, place > first, pool)
                if stream is not self:
                    return stream, place
        if n_rows < data.n_rows:
            self.space.allows_float32 = False
            sgd.keep_budget(renew=True)
        return self, n_rows

    def _attend(self, refresh: bool, has_stepped: bool, pool: ThreadPool) -> "Stream":
        """See to what is due at this step, and return the stream that goes on."""
        sgd, detector = self.sgd, self.detector
        if sgd.step >= sgd.window_end:
            self._close_window()
        sgd.attend(refresh)
        if sgd.step % BLOCK_STEPS or not has_stepped:
            return self
        loss = sgd.run.take_block_loss()
        is_jump = detector.sees_jump(loss)
        if detector.validation.n_rows:
            validation, detector.validation = detector.validation.data(), HeldRows()
            with single_threaded_blas():
                if (stream := self._examine(validation, loss, pool)) is not self:
                    return stream
        if is_jump:  # a block of steps on the new rows, and then the probe
            detector.check_soon(sgd.step + BLOCK_STEPS)
        if sgd.step == detector.due:
            self._begin_validation()
        return self

    def _begin_validation(self) -> None:
        """Keep the iterate, in case the last snapshot is from before a change."""
        if self.settings.average:
            step, iterate = self.sgd.step, self.learner.iterate()
            self.detector.recent = [
                Snapshots.of(iterate, iterate.size, step - BLOCK_STEPS, step)
            ]

    def _examine(self, validation: Dataset, loss: float, pool: ThreadPool) -> "Stream":
        """Check the frame and the average on the last rows, of this mean loss."""
        sgd, detector = self.sgd, self.detector
        if not self.statistics.is_measured:  # a given model says nothing of its rows
            statistics = self.statistics.centred(self.settings, validation.X).measured(
                validation.X
            )
            if statistics.space is not self.space:
                return self._move_to(statistics, validation)
            sgd.statistics, self._cached_model = statistics, None
            sgd.keep_budget(renew=True)
        recent, detector.recent = detector.recent, []
        shift = self.statistics.shift(self.settings, validation, loss)
        detector.back_off(sgd.step, sgd.step - sgd.run.origin)
        if detector.has_lasted(shift, sgd.step):
            return self._adapt(shift, validation, pool)
        if shift.is_wide:
            detector.look_again(sgd.step)
        start = better_start(sgd.run, recent, self._scaled(validation), pool)
        if start is None:
            return self
        self.shorten_average(start)
        if may_mislead(sgd.run, self._scaled(validation), loss):
            fresh = Stream.begin(self.settings, self.statistics, sgd.seed).feed(
                validation, pool
            )
            if 0 < fresh.detector.mean < _FRESH_SHARE * loss:
                return self._pass_to(fresh)
        return self

    def _pass_to(self, stream: "Stream") -> "Stream":
        """Let another stream go on with this one's history."""
        stream.log = self.log
        stream.log.offset += self.sgd.step - stream.sgd.step
        return stream

    def shorten_average(self, start: int) -> None:
        """Leave the earlier steps out of the average, and look again soon."""
        self._close_window()
        self.learner.forget_before(start)
        self.sgd.begin_window()
        self.detector.validation, self.leverage_rows, self._cached_model = (
            HeldRows(),
            HeldRows(),
            None,
        )
        self.detector.check_soon(next_block(self.sgd.step - 1))

    def _adapt(self, shift: Shift, validation: Dataset, pool: ThreadPool) -> "Stream":
        """Start anew if the kernel or the model is of no use, or else scale anew."""
        settings, statistics, sgd = self.settings, self.statistics, self.sgd
        is_early = self.detector.shift_since <= _START_STEPS
        if statistics.own and (is_early or shift is Shift.WIDE_ROWS):
            statistics = StreamStatistics.choose(
                settings, statistics.n_outputs, validation
            )
            return self._pass_to(
                Stream.begin(settings, statistics, sgd.seed).feed(validation, pool)
            )
        if shift.is_of_rows:
            sgd.statistics = statistics._replace(variance=UNKNOWN)
            _warn_of_gamma(shift, statistics.space.spec.gamma)
            return self
        return self._move_to(statistics.rescaled(settings, validation), validation)

    def _move_to(self, statistics: StreamStatistics, validation: Dataset) -> "Stream":
        """Go on from the last iterate in another frame of the same kernel."""
        settings, run = self.settings, self.learner
        last = self.statistics.unscale(run.iterate())
        if settings.normalize_y and settings.fit_intercept:
            # Steps that were too short have left the level of the targets unlearned.
            shift = np.median(validation.y - last.scores(validation.X, 1)[:, 0])
            last = replace(last, intercept=last.intercept + shift)
        stream = Stream.after(
            self.fitted(model=last), settings, self.sgd.seed, statistics
        )
        stream.shorten_average(self.sgd.step - 1)
        return self._pass_to(stream)


def _warn_of_gamma(shift: Shift, gamma: float) -> None:
    spread, size = ("more", "large") if shift.is_wide else ("less", "small")
    warn_caller(
        f"The rows of the stream now vary far {spread} than those from which "
        f"gamma={gamma:.3g} was chosen, so that it is too {size}, and it cannot change "
        "under a model. Start anew with a clone, or set gamma to a number."
    )
