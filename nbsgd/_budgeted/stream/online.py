"""A running stream: the steps on each chunk, and what is checked between them."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any, Self

import numpy as np

from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.primal.state import FittedState, Predictor
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.sgd.averaging import Snapshots
from nbsgd._budgeted.stream.drift import better_start, may_mislead
from nbsgd._budgeted.stream.frame import UNKNOWN, Frame, Misfit
from nbsgd._budgeted.stream.held import HeldRows, part
from nbsgd._budgeted.stream.records import StreamLog
from nbsgd._budgeted.stream.spans import EndlessRun
from nbsgd._budgeted.stream.stepping import SteppingStream
from nbsgd._budgeted.stream.watch import BLOCK_STEPS, Watch, next_block
from nbsgd._common.threads import single_threaded_blas
from nbsgd._common.warning import warn_caller
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._io.persistence import take_array

# An untypical start of up to so many rows is dropped, with all that it taught.
_START_STEPS = 5000
# After drift, SGD starts anew if that has at most this share of the loss on a probe.
_FRESH_SHARE = 0.8


class Stream(SteppingStream):
    """A stream that watches its rows, and may pass its place to one that suits them."""

    def __init__(self, sgd: EndlessRun, log: StreamLog) -> None:
        super().__init__(sgd, log)
        self.watch = Watch.after(sgd.step)

    @classmethod
    def begin(cls, settings: BudgetedSettings, frame: Frame, seed: int) -> Self:
        """Start at w = 0."""
        sgd = EndlessRun(settings, frame, settings.beta, 0)
        sgd.run.descent.restore(seed=seed)
        return cls(sgd, StreamLog())

    @classmethod
    def after(
        cls,
        fitted: FittedState,
        settings: BudgetedSettings,
        seed: int,
        frame: Frame | None = None,
    ) -> Self:
        """Go on from a model: in its own frame, unless one is given."""
        frame, tally = frame or Frame.of_model(fitted), fitted.tally
        model = frame.space.to_solver(frame.scaling.to_solver(fitted.model))
        beta = settings.beta if settings.beta_fraction is None else tally.beta
        sgd = EndlessRun(settings, frame, beta, model.size)
        sgd.run.descent.restore(
            seed=seed, y_max=tally.y_max, total_weight=tally.total_weight
        )
        with single_threaded_blas():
            sgd.run.start_from(model, tally.n_steps, ThreadPool(1))
        sgd.begin_span()
        return cls(sgd, StreamLog.after(fitted))

    def feed(self, table: TrainingRows, pool: ThreadPool) -> "Stream":
        """Take a step on each row, and return the stream that goes on.

        Bad rows are refused before the first step.
        """
        stream, place = self._learn(table, pool)
        while place < table.n_rows:
            table = part(table, place)
            stream, place = stream._learn(table, pool)
        return stream

    def export(self) -> dict[str, Any]:
        """Return what it takes to go on, beside the fitted state."""
        steps = [self.sgd.span_end, self.log.offset, self.learner.descent.budget]
        return {
            **self.frame.export(),
            **self.sgd.export(),
            "steps": np.array(steps, np.int64),
            "seconds": np.array([self.log.seconds]),
            "watch": self.watch.export(),
            "far": self.far.export(),
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any], fitted: FittedState) -> Self:
        """Undo `export`, and check the state."""
        frame = Frame.restore(state, fitted)
        span_end, offset, budget = take_array(state, "steps", (3,), np.int64).tolist()
        sgd = EndlessRun(fitted.settings, frame, fitted.tally.beta, budget)
        sgd.restore(state, span_end)
        seconds = float(take_array(state, "seconds", (1,))[0])
        stream = cls(sgd, StreamLog(fitted.history, offset, seconds))
        if "watch" in state:  # since release 0.1.0
            shape = fitted.model.vectors.shape[1], frame.n_outputs
            stream.watch = Watch.restore(state["watch"], frame)
            stream.far = HeldRows.restore(state["far"], *shape)
        stream.remember(fitted.predictor)
        return stream

    def _learn(self, table: TrainingRows, pool: ThreadPool) -> tuple["Stream", int]:
        """Step until the frame or the precision changes. Returns the rows taken."""
        targets, rows, sgd = self.check(table), Rows(table.X), self.sgd
        n_rows = self._count_suitable(table, rows, targets)
        place, last, clock = 0, sgd.step + n_rows, perf_counter()
        while place < n_rows:
            step, refresh = sgd.step, sgd.last_refresh(last)
            stop = max(min(sgd.next_event(), next_block(step)), step)
            if step < refresh < stop:
                stop = refresh
            first, end = place, place + min(stop, last) - step
            place = sgd.run.descent.run(
                rows, targets, table.weights, table.chosen, first, end, pool
            )
            if step >= self.watch.due and first < place:
                self.watch.probe = self.watch.probe.plus(table, first, place)
            self._hold_far_rows(table, first, place)
            began, clock = clock, perf_counter()
            self.log.seconds += clock - began
            if sgd.step >= stop:
                stream = self._attend(sgd.step == refresh, place > first, pool)
                if stream is not self:
                    return stream, place
        if n_rows < table.n_rows:
            self.space.allows_single = False
            sgd.keep_budget(renew=True)
        return self, n_rows

    def _attend(self, refresh: bool, has_stepped: bool, pool: ThreadPool) -> "Stream":
        """See to what is due at this step, and return the stream that goes on."""
        sgd, watch = self.sgd, self.watch
        if sgd.step >= sgd.span_end:
            self._close_span()
        sgd.attend(refresh)
        if sgd.step % BLOCK_STEPS or not has_stepped:
            return self
        loss = sgd.run.take_block_loss()
        is_jump = watch.sees_jump(loss)
        if watch.probe.n_rows:
            probe, watch.probe = watch.probe.table(), HeldRows()
            with single_threaded_blas():
                if (stream := self._examine(probe, loss, pool)) is not self:
                    return stream
        if is_jump:  # a block of steps on the new rows, and then the probe
            watch.hurry(sgd.step + BLOCK_STEPS)
        if sgd.step == watch.due:
            self._begin_probe()
        return self

    def _begin_probe(self) -> None:
        """Keep the iterate, in case the last snapshot is from before a change."""
        if self.settings.average:
            step, iterate = self.sgd.step, self.learner.iterate()
            self.watch.recent = [
                Snapshots.of(iterate, iterate.size, step - BLOCK_STEPS, step)
            ]

    def _examine(self, probe: TrainingRows, loss: float, pool: ThreadPool) -> "Stream":
        """Check the frame and the average on the last rows, of this mean loss."""
        sgd, watch = self.sgd, self.watch
        if not self.frame.is_measured:  # a given model says nothing of its rows
            frame = self.frame.centred(self.settings, probe.X).measured(probe.X)
            if frame.space is not self.space:
                return self._move_to(frame, probe)
            sgd.frame, self._published = frame, None
            sgd.keep_budget(renew=True)
        recent, watch.recent = watch.recent, []
        misfit = self.frame.misfit(self.settings, probe, loss)
        watch.relax(sgd.step, sgd.step - sgd.run.origin)
        if watch.has_lasted(misfit, sgd.step):
            return self._reframe(misfit, probe, pool)
        if misfit.is_wide:
            watch.look_again(sgd.step)
        start = better_start(sgd.run, recent, self._scaled(probe), pool)
        if start is None:
            return self
        self.shorten_average(start)
        if may_mislead(sgd.run, self._scaled(probe), loss):
            fresh = Stream.begin(self.settings, self.frame, sgd.seed).feed(probe, pool)
            if 0 < fresh.watch.mean < _FRESH_SHARE * loss:
                return self._pass_to(fresh)
        return self

    def _pass_to(self, stream: "Stream") -> "Stream":
        """Let another stream go on with this one's history."""
        stream.log = self.log
        stream.log.offset += self.sgd.step - stream.sgd.step
        return stream

    def shorten_average(self, start: int) -> None:
        """Leave the earlier steps out of the average, and look again soon."""
        self._close_span()
        self.learner.forget_before(start)
        self.sgd.begin_span()
        self.watch.probe, self.far, self._published = HeldRows(), HeldRows(), None
        self.watch.hurry(next_block(self.sgd.step - 1))

    def _reframe(
        self, misfit: Misfit, probe: TrainingRows, pool: ThreadPool
    ) -> "Stream":
        """Start anew if the kernel or the model is of no use, or else scale anew."""
        settings, frame, sgd = self.settings, self.frame, self.sgd
        is_early = self.watch.misfit_since <= _START_STEPS
        if frame.own and (is_early or misfit is Misfit.WIDE_ROWS):
            frame = Frame.choose(settings, frame.n_outputs, probe)
            return self._pass_to(
                Stream.begin(settings, frame, sgd.seed).feed(probe, pool)
            )
        if misfit.is_of_rows:
            sgd.frame = frame._replace(variance=UNKNOWN)
            _warn_of_gamma(misfit, frame.space.spec.gamma)
            return self
        return self._move_to(frame.rescaled(settings, probe), probe)

    def _move_to(self, frame: Frame, probe: TrainingRows) -> "Stream":
        """Go on from the last iterate in another frame of the same kernel."""
        settings, run = self.settings, self.learner
        last = self.frame.publish(run.iterate())
        if settings.normalize_y and settings.fit_intercept:
            # Steps that were too short have left the level of the targets unlearned.
            shift = np.median(probe.targets - last.scores(probe.X, 1)[:, 0])
            model = last.model._replace(intercept=last.model.intercept + shift)
            last = Predictor(last.spec, model)
        stream = Stream.after(self.fitted_with(last), settings, self.sgd.seed, frame)
        stream.shorten_average(self.sgd.step - 1)
        return self._pass_to(stream)


def _warn_of_gamma(misfit: Misfit, gamma: float) -> None:
    spread, size = ("more", "large") if misfit.is_wide else ("less", "small")
    warn_caller(
        f"The rows of the stream now vary far {spread} than those from which "
        f"gamma={gamma:.3g} was chosen, so that it is too {size}, and it cannot change "
        "under a model. Start anew with a clone, or set gamma to a number."
    )
