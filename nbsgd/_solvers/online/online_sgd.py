"""Budgeted SGD without an end: its windows, its growing budget, and its averages."""

from functools import cached_property
from time import perf_counter
from typing import Annotated, Self

import numpy as np
import scipy.sparse as sp

from nbsgd._common.features import Matrix
from nbsgd._common.threads import single_threaded_blas
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.sgd.expansion import Expansion as CoreExpansion
from nbsgd._data.dataset import Dataset
from nbsgd._io.constraints import Count, NonNegative, Range
from nbsgd._io.fields import stored
from nbsgd._kernel.precision import is_near_centre, steps_suit_float32
from nbsgd._model.expansion import Expansion
from nbsgd._solvers.online.basis import Basis, choose_anchor
from nbsgd._solvers.online.held import HeldRows
from nbsgd._solvers.online.learner import SGDLearner, needs_no_budget
from nbsgd._solvers.online.leverage import (
    fit_leverage_rows,
    needs_leverage_rows,
    with_leverage_rows,
)
from nbsgd._solvers.online.records import StreamLog
from nbsgd._solvers.online.statistics import StreamStatistics
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.primal.problem import check_step_size
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import BudgetedFit, Counters, to_iterate
from nbsgd._solvers.sgd.averaging import Snapshots, mean_model
from nbsgd._solvers.sgd.checkpoint import Checkpoint
from nbsgd._solvers.sgd.run import SGDRun, fill_expansion, require_learner_memory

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
    """Return a power of two near a thirtieth of the steps, and at most 64."""
    return min(1 << max(n_steps.bit_length() - 5, 0), _LEAST_WINDOW)


@stored("OnlineSGD")
class OnlineSGD(SGDLearner):
    """An `SGDRun` whose windows lengthen with its age.

    The averages end with `latest`, the snapshot of the last refresh within the window.
    The steps use float32 for as long as the rows allow that.
    """

    def __init__(
        self,
        settings: BudgetedSettings,
        statistics: StreamStatistics,
        log: StreamLog,
        beta: NonNegative | None,
        size: Annotated[int, Range(low=0, integer=True)],
        checkpoint: Checkpoint | None = None,
        window_end: Count = _LEAST_WINDOW,
        latest: list[Snapshots] | None = None,
        leverage_rows: HeldRows | None = None,
    ) -> None:
        self.settings, self.statistics, self.beta = settings, statistics, beta
        self.run = self._make_run(self._budget(0, size))
        if checkpoint:
            self.run.restore(checkpoint, ThreadPool(1))
        self.log, self.window_end, self.latest = log, window_end, latest or []
        self.leverage_rows = leverage_rows or HeldRows()
        self._basis: Basis | None = None

    def validate(self) -> None:
        wide = self.statistics.space.wide
        groups = self.run.snapshots + self.latest
        if any(sp.issparse(group.vectors) != wide for group in groups):
            raise ValueError("the stream's vectors are in another form than its centre")

    @classmethod
    def begin(
        cls,
        settings: BudgetedSettings,
        statistics: StreamStatistics,
        seed: int,
        start: BudgetedFit | None,
    ) -> Self:
        """Start at w = 0, or as if all the steps of a fit had given its model."""
        if start is None:
            sgd = cls(settings, statistics, StreamLog(), settings.beta, 0)
            sgd.run.descent.restore(seed=seed)
            return sgd
        counters = start.counters
        model = statistics.space.to_solver(to_iterate(start.model, statistics.scaler))
        beta = settings.beta if settings.beta_fraction is None else counters.beta
        sgd = cls(settings, statistics, StreamLog.after(start), beta, model.size)
        sgd.run.descent.restore(
            seed=seed, y_max=counters.y_max, total_weight=counters.total_weight
        )
        with single_threaded_blas():
            sgd.run.start_from(model, counters.n_steps, ThreadPool(1))
        sgd._begin_window()
        return sgd

    @property
    def size(self) -> int:
        """The present budget."""
        return self.run.descent.budget

    @property
    def checkpoint(self) -> Checkpoint:
        return self.run.checkpoint()

    @property
    def counters(self) -> Counters:
        state = self.run.descent.export_state()
        weight = state["total_weight"]
        lam = self.lam(weight)
        return Counters(state["step"], 1, weight, lam, state["y_max"], self.beta)

    def retune(self, settings: BudgetedSettings) -> bool:
        if needs_no_budget(settings):
            return False
        self.settings = settings
        if settings.beta_fraction is None:
            self.beta = settings.beta
        self._keep_budget(renew=True)
        return True

    def take_block_loss(self) -> float:
        return self.run.take_block_loss()

    # The members

    def model(self, member: int) -> Expansion:
        has_average = self.shares[member] > 0
        model = self._averages[member] if has_average else self.run.iterate()
        return self.statistics.unscale(model)

    def scores(self, X: Matrix) -> np.ndarray:
        rows, scaler, shares = Rows(X), self.statistics.scaler, self.shares
        offset, scale = (0.0, 1.0) if scaler.is_per_target else scaler
        scores = np.empty((rows.n_rows, len(shares), self.statistics.n_outputs))
        if shares[0]:
            self._packed_averages.score_rows(rows, offset, scale, scores, 0)
        if not shares[-1]:
            self.run.expansion.score_rows(rows, offset, scale, scores, len(shares) - 1)
        return scores * scaler.scale + scaler.offset if scaler.is_per_target else scores

    def n_vectors(self, member: int) -> int:
        has_average = self.shares[member] > 0
        return self._averages[member].size if has_average else self.run.expansion.size

    @cached_property
    def _averages(self) -> list[Iterate]:
        """All are on the same vectors."""
        with single_threaded_blas():
            means = [self._average(share) for share in self.shares if share]
            return [self._with_leverage_step(mean) for mean in means]

    @cached_property
    def _packed_averages(self) -> CoreExpansion:
        vectors, coef, intercept = zip(*self._averages, strict=True)
        model = Iterate(vectors[0], np.concatenate(coef), np.concatenate(intercept))
        expansion = CoreExpansion(self.run.space.kernel(float32=False), len(model.coef))
        fill_expansion(expansion, model, norm=-1)
        return expansion

    def _forget_averages(self) -> None:
        vars(self).pop("_averages", None)
        vars(self).pop("_packed_averages", None)

    def _average(self, share: float) -> Iterate:
        """The mean of the last share of the iterates, as of the last refresh."""
        run, groups = self.run, self.run.snapshots + self.latest
        if not groups:
            return run.iterate()
        end = groups[-1].windows[-1, 1]
        start = run.average_start(end, share)
        if not run.descent.n_maintained:
            return mean_model(groups, start, run.space, True, ThreadPool(1))
        grows = self.settings.budget == "auto" or self.beta is not None
        earliest = run.average_start(end, self.settings.average)
        anchor = choose_anchor(groups, earliest, run.origin, grows)
        if not (self._basis and self._basis.is_of(anchor)):
            self._basis = Basis(anchor, run.space, run.expansion.kernel.float32, grows)
        return self._basis.mean_model(groups, start, share)

    def _with_leverage_step(self, model: Iterate) -> Iterate:
        settings, statistics, held = self.settings, self.statistics, self.leverage_rows
        if not (
            held.n_rows and model.size and needs_leverage_rows(settings, statistics)
        ):
            return model
        rows = held.data()
        rows = rows._replace(y=statistics.scaler.apply(rows.y))
        rate = self.run.rules.rate
        return fit_leverage_rows(model, rows, settings.objective, rate, statistics)

    # The steps

    def update(self, data: Dataset, pool: ThreadPool) -> None:
        space, clock = self.statistics.space, perf_counter()
        targets, rows = self.statistics.scaler.apply(data.y), Rows(data.X)
        if space.allows_float32 and not self._suits_float32(data, rows, targets):
            space.allows_float32 = False
            self._keep_budget(renew=True)
        index, n_rows = 0, data.n_rows
        last = self.run.descent.step + n_rows
        while index < n_rows:
            descent = self.run.descent
            step, refresh = descent.step, self._last_refresh(last)
            stop = max(self._next_event(), step)
            if step < refresh < stop:
                stop = refresh
            end, was_nested = index + min(stop, last) - step, not descent.n_maintained
            index = descent.run(
                rows, targets.ravel(), data.weight, data.chosen, index, end, pool
            )
            began, clock = clock, perf_counter()
            self.log.seconds += clock - began
            if descent.step >= stop:
                self._attend(descent.step == refresh)
            elif was_nested and descent.n_maintained:
                self._forget_averages()
        if needs_leverage_rows(self.settings, self.statistics):
            held = with_leverage_rows(self.leverage_rows, data, self.statistics)
            if held is not self.leverage_rows:
                self.leverage_rows = held
                self._forget_averages()

    def _suits_float32(self, data: Dataset, rows: Rows, targets: np.ndarray) -> bool:
        if not rows.float32:
            return False
        kernel = self.statistics.space.kernel(float32=False)
        weights = 1 if data.weight is None else data.select(data.weight)
        suits = is_near_centre(kernel, rows, data.chosen)
        suits &= steps_suit_float32(np.abs(data.select(targets)) + 1).all()
        suits &= steps_suit_float32(self.run.rules.rate * weights)
        return bool(suits.all())

    def _last_refresh(self, step: int) -> int:
        """The last step up to this one at which `latest` is due, in this window."""
        run, start = self.run, self.run.window_start
        age = start - run.origin
        n_projected = 0 if self.settings.budget is None else run.descent.budget
        limit = max(_LAG_STEPS * n_projected, _LEAST_LAG_LIMIT)
        lag = min(int(_LAG_SHARE * self.settings.average * age), limit)
        return step - (step - start) % max(lag, short_lag(age))

    def _next_event(self) -> int:
        """The step at which an exact mean starts or the window ends."""
        run = self.run
        is_waiting = self.settings.average and not run.expansion.keeps_retired
        return run.exact_mean_start(self.window_end) if is_waiting else self.window_end

    def _attend(self, refresh: bool) -> None:
        """Close a window, start an exact mean or take a snapshot, if one is due."""
        run, step = self.run, self.run.descent.step
        self._forget_averages()
        if step >= self.window_end:
            is_long = step - run.window_start >= _COMPACT_STEPS * run.descent.budget
            with single_threaded_blas():
                self.log.record(
                    step, **run.take_record(self.counters.lam, ThreadPool(1))
                )
                run.close_window(ThreadPool(1), is_long)
            self._begin_window()
        run = self.run  # which another budget may have replaced
        if step >= run.exact_mean_start(self.window_end):
            run.start_exact_mean()
        if refresh and self.settings.average and step > run.window_start:
            self.latest = [run.snapshot()]

    def _begin_window(self) -> None:
        step = self.run.descent.step
        length = max(round(_WINDOW_SHARE * (step - self.run.origin)), _LEAST_WINDOW)
        self.window_end, self.latest = step + length, []
        self._keep_budget()

    # The budget

    def _keep_budget(self, renew: bool = False) -> None:
        """Apply the budget that is due, with the maintenance that suits it."""
        old, settings, wide = self.run, self.settings, self.statistics.space.wide
        budget = self._budget(old.descent.step, old.expansion.size)
        maintenance = settings.choose_maintenance(wide, self._size(budget))
        if renew or maintenance != old.maintenance:
            run = self._make_run(budget)
            run.restore(old.checkpoint(), ThreadPool(1))
            if old.expansion.size > run.descent.cap:
                run.settle()
                self.latest = [run.snapshot()]
            self.run, self._basis = run, None
            self._forget_averages()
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
