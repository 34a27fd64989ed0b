"""SGD without an end: its windows, its growing budget, and its average on demand."""

from typing import Annotated

import scipy.sparse as sp

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._io.constraints import Count, NonNegative, Range
from nbsgd._io.fields import stored
from nbsgd._solvers.online.basis import Basis, choose_anchor
from nbsgd._solvers.online.statistics import StreamStatistics
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.primal.problem import check_step_size
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.sgd.averaging import Snapshots
from nbsgd._solvers.sgd.checkpoint import Checkpoint
from nbsgd._solvers.sgd.run import SGDRun, require_learner_memory

_WINDOW_SHARE = 2 ** (1 / 16) - 1  # of the average's age
_LEAST_WINDOW = 64
# From this many steps for each vector on, a window is worth a projection of its own.
_COMPACT_STEPS = 16
# Working out the average costs as much as several steps for each vector. So it may lag
# by that many, as long as they are a small share of the steps that it covers.
_LAG_STEPS = 4
_LAG_SHARE = 1 / 8
_LEAST_LAG_LIMIT = 512


def short_lag(n_steps: int) -> int:
    """A lag that no average of so many steps shows: a power of two, up to 64."""
    return min(1 << max(n_steps.bit_length() - 5, 0), _LEAST_WINDOW)


@stored("OnlineSGD")
class OnlineSGD:
    """An `SGDRun` whose windows lengthen with its age.

    The average ends with `latest`, the snapshot of the last refresh within the window.
    """

    def __init__(
        self,
        settings: BudgetedSettings,
        statistics: StreamStatistics,
        beta: NonNegative | None,
        size: Annotated[int, Range(low=0, integer=True)],
        checkpoint: Checkpoint | None = None,
        window_end: Count = _LEAST_WINDOW,
        latest: list[Snapshots] | None = None,
    ) -> None:
        self.settings, self.statistics, self.beta = settings, statistics, beta
        self.run = self._make_run(self._budget(0, size))
        if checkpoint:
            self.run.restore(checkpoint, ThreadPool(1))
        self.window_end, self.latest = window_end, latest or []
        self._basis: Basis | None = None

    def validate(self) -> None:
        wide = self.statistics.space.wide
        groups = self.run.snapshots + self.latest
        if any(sp.issparse(group.vectors) != wide for group in groups):
            raise ValueError("the stream's vectors are in another form than its centre")

    @property
    def size(self) -> int:
        """The present budget."""
        return self.run.descent.budget

    @property
    def checkpoint(self) -> Checkpoint:
        return self.run.checkpoint()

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
        end = int(self.latest[0].windows[0, 1]) if self.latest else run.window_start
        is_nested = run.descent.n_maintained == 0
        return end, run.origin, is_nested, run.expansion.kernel.float32

    def average(self) -> Iterate:
        """The model as of the last refresh."""
        run, groups = self.run, self.run.snapshots + self.latest
        if not (self.settings.average and groups and run.descent.n_maintained):
            return run.result(ThreadPool(1), self.latest)
        start = run.average_start(groups[-1].windows[-1, 1])
        grows = self.settings.budget == "auto" or self.beta is not None
        anchor = choose_anchor(groups, start, run.origin, grows)
        if not (self._basis and self._basis.is_of(anchor)):
            self._basis = Basis(anchor, run.space, run.expansion.kernel.float32, grows)
        return self._basis.mean_model(groups, start)

    def last_refresh(self, step: int) -> int:
        """The last step up to this one at which `latest` is due, in this window."""
        run, start = self.run, self.run.window_start
        age = start - run.origin
        n_projected = 0 if self.settings.budget is None else run.descent.budget
        limit = max(_LAG_STEPS * n_projected, _LEAST_LAG_LIMIT)
        lag = min(int(_LAG_SHARE * self.settings.average * age), limit)
        return step - (step - start) % max(lag, short_lag(age))

    def next_event(self) -> int:
        """The step at which an exact mean starts or the window ends."""
        run = self.run
        is_waiting = self.settings.average and not run.expansion.keeps_retired
        return run.exact_mean_start(self.window_end) if is_waiting else self.window_end

    def attend(self, refresh: bool) -> None:
        """See to what is due within a window."""
        if self.step >= self.run.exact_mean_start(self.window_end):
            self.run.start_exact_mean()
        if refresh and self.settings.average and self.step > self.run.window_start:
            self.latest = [self.run.snapshot()]

    def close_window(self) -> None:
        """Add the window to the average, and begin the next."""
        length = self.step - self.run.window_start
        is_long = length >= _COMPACT_STEPS * self.run.descent.budget
        self.run.close_window(ThreadPool(1), is_long)
        self.begin_window()

    def begin_window(self) -> None:
        self.window_end, self.latest = self.step + self.window_length(), []
        self.keep_budget()

    def window_length(self) -> int:
        return max(round(_WINDOW_SHARE * (self.step - self.run.origin)), _LEAST_WINDOW)

    def keep_budget(self, renew: bool = False) -> None:
        """Apply the budget that is due, with the maintenance that suits it."""
        old, settings, wide = self.run, self.settings, self.statistics.space.wide
        budget = self._budget(self.step, old.expansion.size)
        maintenance = settings.choose_maintenance(wide, self._size(budget))
        if renew or maintenance != old.maintenance:
            run = self._make_run(budget)
            run.restore(old.checkpoint(), ThreadPool(1))
            if old.expansion.size > run.descent.cap:
                run.settle()
                self.latest = [run.snapshot()]
            self.run, self._basis = run, None
        self.run.limit(budget, self.beta)

    def _budget(self, step: int, size: int) -> int | None:
        settings = self.settings
        if not isinstance(settings.budget, str):
            return settings.budget
        return min(max(settings.stream_budget(step), size), settings.max_budget)

    def _size(self, budget: int | None) -> int:
        return self.settings.max_budget if self.beta is not None else budget or 0

    def _make_run(self, budget: int | None) -> SGDRun:
        settings, statistics, size = self.settings, self.statistics, self._size(budget)
        check_step_size(settings.C if settings.alpha is None else 1 / settings.alpha)
        require_learner_memory(settings, statistics.space, statistics.n_outputs, size)
        rules = statistics.rules(settings)
        run = SGDRun(
            settings, statistics.space, statistics.n_outputs, size, True, rules
        )
        run.limit(budget, self.beta)
        return run
