"""SGD on a stream of unknown length.

Nothing here depends on how the rows were cut into chunks: whatever happens between
steps happens at step counts that are fixed in advance, or at a row for that
row's own sake.
"""

from collections.abc import Mapping
from time import perf_counter
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from nbsgd._budgeted.primal.feature_space import FeatureSpace
from nbsgd._budgeted.primal.problem import check_step_size
from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.primal.state import (
    HISTORY_KEYS,
    FittedState,
    Predictor,
    Scaling,
    Tally,
)
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.sgd.averaging import Snapshots
from nbsgd._budgeted.sgd.run import SGDRun, StepRules, require_learner_memory
from nbsgd._common.monitor import History, Monitor
from nbsgd._common.threads import single_threaded_blas
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._io.persistence import take_array, take_matrix
from nbsgd._kernel.precision import is_near_centre, steps_suit_single
from nbsgd._kernel.spec import sample_rows

_SPAN_SHARE = 2 ** (1 / 16) - 1  # of the steps so far
_REFRESH_STEPS = 64  # the averaged model is at most this far behind
# From this many steps for each vector on, a span is worth a projection of its own.
_COMPACT_STEPS = 16
_RECORDS = 100


class Stream:
    """A learner, and the averaged model that is worked out when it is asked for.

    Its steps use float32 for as long as the space allows that.
    """

    def __init__(
        self,
        settings: BudgetedSettings,
        space: FeatureSpace,
        n_outputs: int,
        scaling: Scaling,
        beta: float | None,
        size: int = 0,
    ) -> None:
        self.settings, self.space, self.scaling = settings, space, scaling
        self.n_outputs, self.beta = n_outputs, beta
        self.learner = self._make_learner(self._budget(0, size))
        self.span_end = _REFRESH_STEPS
        self.latest: list[Snapshots] = []
        self.history: History = Monitor(HISTORY_KEYS).history()
        self.history_offset, self.seconds = 0, 0.0
        self._published: tuple[int, Predictor] | None = None

    @classmethod
    def after(cls, fitted: FittedState, settings: BudgetedSettings, seed: int) -> Self:
        """Go on from what `fit` learned."""
        spec, tally = fitted.predictor.spec, fitted.tally
        model = fitted.scaling.to_solver(fitted.predictor.model)
        centre = spec.centre(sample_rows(model.vectors))
        space = FeatureSpace(spec, centre, sp.issparse(model.vectors))
        beta = settings.beta if settings.beta_fraction is None else tally.beta
        stream = cls(
            settings, space, len(model.intercept), fitted.scaling, beta, model.size
        )
        stream.learner.descent.restore(
            seed=seed, y_max=tally.y_max, total_weight=tally.total_weight
        )
        with single_threaded_blas():
            stream.learner.start_from(model, tally.n_steps, ThreadPool(1))
        stream._begin_span()
        stream.history = fitted.history
        stream.history_offset = fitted.last_step - tally.n_steps
        stream.seconds = float(fitted.history["time"].max(initial=0))
        return stream

    def retune(self, settings: BudgetedSettings) -> Self:
        """Go on under other settings. The kernel and the scaling must be the same."""
        self.settings = settings
        if settings.beta_fraction is None:
            self.beta = settings.beta
        self._keep_budget(renew=True)
        self._published = None
        return self

    def feed(self, table: TrainingRows) -> Self:
        """Take a step on each row. Bad rows are refused before the first."""
        space = self.space
        targets = self.scaling.apply(table.targets)
        space.spec.largest_diagonal(space.kernel(single=False), table.X, table.chosen)
        if table.weights is not None and self.settings.alpha is None:
            check_step_size(self.settings.C * table.weights.max(initial=1.0))
        table, rows = table._replace(targets=targets), Rows(table.X)
        n_single = self._count_single(table, rows) if space.allows_single else 0
        self._run(table, rows, 0, n_single)
        if space.allows_single and n_single < table.n_rows:
            space.allows_single = False
            self._keep_budget(renew=True)
        self._run(table, rows, n_single, table.n_rows)
        return self

    def _count_single(self, table: TrainingRows, rows: Rows) -> int:
        """The number of rows before the first that needs float64."""
        if not rows.single:
            return 0
        suits = is_near_centre(self.space.kernel(single=False), rows, table.chosen)
        suits &= steps_suit_single(np.abs(table.select(table.targets)) + 1)
        weights = 1 if table.weights is None else table.select(table.weights)
        suits &= steps_suit_single(self.learner.rules.rate * weights)
        return len(suits) if suits.all() else int(suits.argmin())

    def _run(self, table: TrainingRows, rows: Rows, place: int, n_rows: int) -> None:
        """Step on the rows that count, from `place` up to `n_rows`."""
        began, targets = perf_counter(), table.targets
        last = self.learner.descent.step + n_rows - place
        refresh = last - last % _REFRESH_STEPS
        while place < n_rows:
            descent = self.learner.descent
            step, stop = descent.step, self._next_event()
            if step < refresh < stop:
                stop = refresh
            end = place + min(stop, last) - step
            place = descent.run(rows, targets, table.weights, table.chosen, place, end)
            if descent.step >= stop:
                self._attend(
                    descent.step == refresh, self.seconds + perf_counter() - began
                )
        self.seconds += perf_counter() - began

    @property
    def predictor(self) -> Predictor:
        """The averaged model: up to date if that is cheap, else as last refreshed."""
        learner, published = self.learner, self._published
        version = self._version()
        if published is None or published[0] != version:
            with single_threaded_blas():
                model = learner.result(
                    ThreadPool(1), None if self._is_cheap() else self.latest
                )
            published = (
                version,
                Predictor(self.space.spec, self.scaling.to_public(model)),
            )
            self._published = published
        return published[1]

    @predictor.setter
    def predictor(self, predictor: Predictor) -> None:
        self._published = self._version(), predictor

    @property
    def fitted(self) -> FittedState:
        progress = self.learner.descent.export_state()
        weight, y_max = progress["total_weight"], progress["y_max"]
        tally = Tally(progress["step"], 1, weight, self._lam(), y_max, self.beta)
        return FittedState(
            self.settings, self.predictor, self.scaling, tally, self.history
        )

    def export(self) -> dict[str, Any]:
        """Return what it takes to go on, beside the fitted state."""
        budget = self.learner.descent.budget
        return {
            "centre": self.space.centre,
            "single": self.space.allows_single,
            "learner": self.learner.export(),
            "latest": [group.export() for group in self.latest],
            "steps": np.array([self.span_end, self.history_offset, budget], np.int64),
            "seconds": np.array([self.seconds]),
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any], fitted: FittedState) -> Self:
        """Undo `export`, and check the state."""
        predictor, (n_outputs, _) = (
            fitted.predictor,
            fitted.predictor.model.coef.shape,
        )
        centre = take_matrix(state, "centre", (1, predictor.model.vectors.shape[1]))
        space = FeatureSpace(
            predictor.spec, centre, sp.issparse(centre), state["single"] is True
        )
        span_end, offset, budget = take_array(state, "steps", (3,), np.int64).tolist()
        stream = cls(
            fitted.settings,
            space,
            n_outputs,
            fitted.scaling,
            fitted.tally.beta,
            budget,
        )
        stream.learner.restore(state["learner"], ThreadPool(1))
        stream.latest = [
            Snapshots.restore(group, space, n_outputs) for group in state["latest"]
        ]
        stream.span_end, stream.history_offset = span_end, offset
        stream.seconds = float(take_array(state, "seconds", (1,))[0])
        stream.history, stream.predictor = fitted.history, predictor
        return stream

    def _is_cheap(self) -> bool:
        return self.settings.average == 0 or self.learner.descent.n_maintained == 0

    def _version(self) -> int:
        if self._is_cheap():
            return -self.learner.descent.step
        return (
            int(self.latest[0].spans[0, 1]) if self.latest else self.learner.span_start
        )

    def _lam(self) -> float:
        weight = self.learner.descent.export_state()["total_weight"] or 1.0
        return self.settings.alpha or 1 / (self.settings.C * weight)

    def _budget(self, step: int, size: int) -> int | None:
        if not isinstance(self.settings.budget, str):
            return self.settings.budget
        return min(
            max(self.settings.stream_budget(step), size), self.settings.max_budget
        )

    def _size(self, budget: int | None) -> int:
        return self.settings.max_budget if self.beta is not None else budget or 0

    def _make_learner(self, budget: int | None) -> SGDRun:
        settings, size = self.settings, self._size(budget)
        rules = StepRules.of(settings, self.space, self.n_outputs)
        check_step_size(rules.rate)
        require_learner_memory(settings, self.space, self.n_outputs, size)
        learner = SGDRun(settings, self.space, self.n_outputs, size, True, rules)
        learner.limit(budget, self.beta)
        return learner

    def _keep_budget(self, renew: bool = False) -> None:
        """Apply the budget that is due, with the maintenance that suits it."""
        old, settings = self.learner, self.settings
        budget = self._budget(old.descent.step, old.expansion.size)
        maintenance = settings.choose_maintenance(self.space.wide, self._size(budget))
        if renew or maintenance != old.maintenance:
            learner = self._make_learner(budget)
            learner.restore(old.export(), ThreadPool(1))
            if old.expansion.size > learner.descent.cap:
                learner.settle()
                self.latest = [learner.snapshot()]
            self.learner = learner
        self.learner.limit(budget, self.beta)

    def _next_event(self) -> int:
        learner = self.learner
        is_waiting = self.settings.average and not learner.expansion.keeps_retired
        event = learner.window_start(self.span_end) if is_waiting else self.span_end
        return max(event, learner.descent.step)

    def _attend(self, refresh: bool, seconds: float) -> None:
        learner = self.learner
        if learner.descent.step >= self.span_end:
            length = learner.descent.step - learner.span_start
            with single_threaded_blas():
                self._record(seconds)
                learner.close_span(
                    ThreadPool(1), length >= _COMPACT_STEPS * learner.descent.budget
                )
            self._begin_span()
            return
        if learner.descent.step >= learner.window_start(self.span_end):
            learner.open_window()
        if refresh and self.settings.average:
            self.latest = [learner.snapshot()]

    def _begin_span(self) -> None:
        step = self.learner.descent.step
        self.span_end = step + max(round(_SPAN_SHARE * step), _REFRESH_STEPS)
        self.latest = []
        self._keep_budget()

    def _record(self, seconds: float) -> None:
        monitor = Monitor(HISTORY_KEYS, history=self.history, limit=_RECORDS)
        record = self.learner.take_record(self._lam(), ThreadPool(1))
        step = self.history_offset + self.learner.descent.step
        monitor.record(step=step, time=seconds, **record)
        self.history = monitor.history()
