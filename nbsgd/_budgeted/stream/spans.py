"""SGD without an end: its spans, its growing budget, and its average on demand."""

from collections.abc import Mapping
from typing import Any

from nbsgd._budgeted.primal.feature_space import Model
from nbsgd._budgeted.primal.problem import check_step_size
from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.sgd.averaging import Snapshots
from nbsgd._budgeted.sgd.run import SGDRun, require_learner_memory
from nbsgd._budgeted.stream.basis import Basis, choose_anchor
from nbsgd._budgeted.stream.frame import Frame
from nbsgd._core.base.thread_pool import ThreadPool

_SPAN_SHARE = 2 ** (1 / 16) - 1  # of the average's age
_LEAST_SPAN = 64
# From this many steps for each vector on, a span is worth a projection of its own.
_COMPACT_STEPS = 16
# Working out the average costs as much as several steps for each vector. So it may lag
# by that many, as long as they are a small share of the steps that it spans.
_LAG_STEPS = 4
_LAG_SHARE = 1 / 8
_LEAST_LAG_LIMIT = 512


def short_lag(n_steps: int) -> int:
    """A lag that no average of so many steps shows: a power of two, up to 64."""
    return min(1 << max(n_steps.bit_length() - 5, 0), _LEAST_SPAN)


class EndlessRun:
    """An `SGDRun` whose spans lengthen with its age.

    The average ends with `latest`, the snapshot of the last refresh within the span.
    """

    def __init__(
        self, settings: BudgetedSettings, frame: Frame, beta: float | None, size: int
    ) -> None:
        self.settings, self.frame, self.beta = settings, frame, beta
        self.run = self._make_run(self._budget(0, size))
        self.span_end = _LEAST_SPAN
        self.latest: list[Snapshots] = []
        self._basis: Basis | None = None

    @property
    def step(self) -> int:
        return self.run.descent.step

    @property
    def seed(self) -> int:
        return int(self.run.descent.export_state()["seed"])

    @property
    def lam(self) -> float:
        weight = self.run.descent.export_state()["total_weight"] or 1.0
        return self.settings.alpha or 1 / (self.settings.C * weight)

    @property
    def version(self) -> tuple[int, ...]:
        """Changes whenever `average` does."""
        run = self.run
        if not self.settings.average:
            return (self.step,)
        end = int(self.latest[0].spans[0, 1]) if self.latest else run.span_start
        is_nested = run.descent.n_maintained == 0
        return end, run.origin, is_nested, run.expansion.kernel.single

    def average(self) -> Model:
        """The model as of the last refresh."""
        run, groups = self.run, self.run.snapshots + self.latest
        if not (self.settings.average and groups and run.descent.n_maintained):
            return run.result(ThreadPool(1), self.latest)
        start = run.average_start(groups[-1].spans[-1, 1])
        grows = self.settings.budget == "auto" or self.beta is not None
        anchor = choose_anchor(groups, start, run.origin, grows)
        if not (self._basis and self._basis.is_of(anchor)):
            self._basis = Basis(anchor, run.space, run.expansion.kernel.single, grows)
        return self._basis.mean_model(groups, start)

    def last_refresh(self, step: int) -> int:
        """The last step up to this one at which `latest` is due, in this span."""
        run, start = self.run, self.run.span_start
        age = start - run.origin
        n_projected = 0 if self.settings.budget is None else run.descent.budget
        limit = max(_LAG_STEPS * n_projected, _LEAST_LAG_LIMIT)
        lag = min(int(_LAG_SHARE * self.settings.average * age), limit)
        return step - (step - start) % max(lag, short_lag(age))

    def next_event(self) -> int:
        """The step at which a window opens or the span ends."""
        run = self.run
        is_waiting = self.settings.average and not run.expansion.keeps_retired
        return run.window_start(self.span_end) if is_waiting else self.span_end

    def attend(self, refresh: bool) -> None:
        """See to what is due within a span."""
        if self.step >= self.run.window_start(self.span_end):
            self.run.open_window()
        if refresh and self.settings.average and self.step > self.run.span_start:
            self.latest = [self.run.snapshot()]

    def close_span(self) -> None:
        """Add the span to the average, and begin the next."""
        length = self.step - self.run.span_start
        is_long = length >= _COMPACT_STEPS * self.run.descent.budget
        self.run.close_span(ThreadPool(1), is_long)
        self.begin_span()

    def begin_span(self) -> None:
        self.span_end, self.latest = self.step + self.span_length(), []
        self.keep_budget()

    def span_length(self) -> int:
        return max(round(_SPAN_SHARE * (self.step - self.run.origin)), _LEAST_SPAN)

    def keep_budget(self, renew: bool = False) -> None:
        """Apply the budget that is due, with the maintenance that suits it."""
        old, settings, wide = self.run, self.settings, self.frame.space.wide
        budget = self._budget(self.step, old.expansion.size)
        maintenance = settings.choose_maintenance(wide, self._size(budget))
        if renew or maintenance != old.maintenance:
            run = self._make_run(budget)
            run.restore(old.export(), ThreadPool(1))
            if old.expansion.size > run.descent.cap:
                run.settle()
                self.latest = [run.snapshot()]
            self.run, self._basis = run, None
        self.run.limit(budget, self.beta)

    def export(self) -> dict[str, Any]:
        """Return the run and the snapshot. `span_end` is left to the caller."""
        latest = [group.export() for group in self.latest]
        return {"learner": self.run.export(), "latest": latest}

    def restore(self, state: Mapping[str, Any], span_end: int) -> None:
        """Undo `export`, and check the state."""
        frame = self.frame
        self.run.restore(state["learner"], ThreadPool(1))
        self.latest = [
            Snapshots.restore(group, frame.space, frame.n_outputs)
            for group in state["latest"]
        ]
        self.span_end = span_end

    def _budget(self, step: int, size: int) -> int | None:
        settings = self.settings
        if not isinstance(settings.budget, str):
            return settings.budget
        return min(max(settings.stream_budget(step), size), settings.max_budget)

    def _size(self, budget: int | None) -> int:
        return self.settings.max_budget if self.beta is not None else budget or 0

    def _make_run(self, budget: int | None) -> SGDRun:
        settings, frame, size = self.settings, self.frame, self._size(budget)
        check_step_size(settings.C if settings.alpha is None else 1 / settings.alpha)
        require_learner_memory(settings, frame.space, frame.n_outputs, size)
        rules = frame.rules(settings)
        run = SGDRun(settings, frame.space, frame.n_outputs, size, True, rules)
        run.limit(budget, self.beta)
        return run
