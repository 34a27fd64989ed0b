"""A budgeted one-class fit, and a stream's updates.

A random third of the rows is never learned. The offset is a quantile of the present
model's scores on those, so it holds for new rows whatever the kernel and the budget.
A stream's state is immutable, and its mini-batches do not depend on the chunks.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nbsgd._common.monitor import Monitor
from nbsgd._common.parameters import check_number
from nbsgd._common.run import Run
from nbsgd._common.threads import resolve_threads
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._io.constraints import Count, NonNegative, Seed
from nbsgd._io.fields import stored
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._model.expansion import Expansion
from nbsgd._model.fitted import Fitted
from nbsgd._solvers.learner import Learner
from nbsgd._solvers.novelty.step import take_step, with_offset
from nbsgd._solvers.online.held import HeldRows, copy_rows
from nbsgd._solvers.primal.feature_space import FeatureSpace
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.sgd.run import require_learner_memory

_HELD_OUT = 3  # one row in so many
_MOST_HELD_OUT = 10_000  # by `fit`
# The default window has so many rows below the offset, within the limits.
_TAIL_ROWS, _WINDOW_LIMITS = 60, (2000, 30_000)
_STEPS_PER_WINDOW = 32
_FEWEST_STEPS = 100  # of `fit`, which passes over few rows several times
_GAMMA_TOLERANCE = 2.0  # the factor by which a stream's gamma may be off its rule
_SEED_LIMIT = 2**63
_OVERFLOW = "The model overflowed. Scale X, or lower gamma or degree."
# The settings of the compiled steps that are no arguments here.
_FIXED = {
    **{"loss": "absolute_error", "C": 1.0, "alpha": None, "update": "explicit"},
    **{"max_budget": 1, "beta": None, "beta_fraction": None, "maintenance": "remove"},
    **{"average": 0.0, "refine": False, "fit_intercept": False},
    **{"max_iter": None, "shuffle": True},
}


@stored("NoveltyFit", own_sizes=True)
@dataclass(frozen=True, eq=False)
class NoveltyFit(Fitted):
    """An expansion whose intercept is minus the offset, and what a stream needs."""

    model: Expansion
    held_out: HeldRows  # the latest rows that were not learned
    pending: HeldRows  # the start of the next mini-batch
    n_rows: Count  # before the pending ones
    weight: NonNegative  # of the learned rows, discounted by their age
    seed: Seed


@dataclass(frozen=True, eq=False)
class NoveltyLearner(Learner):
    """Mini-batch SGD on the one-class objective, under a budget."""

    def check(self) -> None:
        check_number("budget", self.parameters["budget"], low=1, integer=True)
        _ = self.settings, self.nu, self.window

    @cached_property
    def settings(self) -> BudgetedSettings:
        return BudgetedSettings.check(self.parameters | _FIXED, ("absolute_error",))

    @cached_property
    def nu(self) -> float:
        return check_number("nu", self.parameters["nu"], low=0, high=1, open_low=True)

    @cached_property
    def window(self) -> int:
        window = self.parameters["window"]
        window = check_number("window", window, low=10, integer=True, optional=True)
        return window or int(np.clip(_TAIL_ROWS / self.nu, *_WINDOW_LIMITS))

    @property
    def _batch_size(self) -> int:
        return max(self.window // _STEPS_PER_WINDOW, 1)

    def fit(self, data: Dataset, run: Run, start: Fitted | None = None) -> NoveltyFit:
        seed = self.draw_seed(_SEED_LIMIT)
        rng = np.random.default_rng(seed)
        gamma = self._gamma(data, warn=not run.is_nested)
        model = self._first_model(data, gamma, data.n_rows)
        data = data._replace(chosen=data.shuffled(rng))
        n_held = min(data.n_rows // _HELD_OUT, _MOST_HELD_OUT)
        learned = data._replace(chosen=data.rows[n_held:])
        model = self._descend(model, learned, run, rng)
        unseen = copy_rows(data, np.arange(n_held or data.n_rows))
        model = with_offset(model, unseen, self.nu, run.n_threads)
        kept = copy_rows(data, np.arange(min(n_held, self.window // _HELD_OUT)))
        weight = learned.total_weight * min(self.window / 2 / data.n_rows, 1)
        return NoveltyFit(
            model, data.schema, HeldRows.of(kept), HeldRows(), data.n_rows, weight, seed
        )

    def _descend(
        self, model: Expansion, data: Dataset, run: Run, rng: np.random.Generator
    ) -> Expansion:
        """Pass over rows that come shuffled. Step t counts in proportion to t."""
        n_rows, rows, weight = data.n_rows, data.rows, 0.0
        budget = min(self.parameters["budget"], n_rows)
        settings = replace(self.settings, budget=budget)
        n_batches = max(n_rows // self._batch_size, 1)
        n_passes = math.ceil(_FEWEST_STEPS / n_batches)
        monitor = Monitor(run, ("step", "n_support"), total=n_passes * n_rows)
        with monitor, ThreadPool(run.n_threads) as pool:
            for step in range(n_passes * n_batches):
                n_done, i = divmod(step, n_batches)
                if n_done and not i:
                    rows = rng.permutation(rows)
                first, end = i * n_rows // n_batches, (i + 1) * n_rows // n_batches
                batch = data.take(rows[first:end])
                weight += (added := (step + 1) * batch.total_weight)
                model = self._step(model, batch, added / weight, settings, pool)
                monitor.record(step=n_done * n_rows + end, n_support=model.n_vectors)
                if monitor.stopped:
                    break
        return model

    def update(self, chunk: Dataset, state: NoveltyFit | None) -> NoveltyFit:
        """Return the state after a chunk, which must have a row that counts."""
        if state is None:
            model = self._first_model(chunk, self._gamma(copy_rows(chunk, [0])))
            seed = self.draw_seed(_SEED_LIMIT)
            state = NoveltyFit(model, chunk.schema, HeldRows(), HeldRows(), 0, 0, seed)
        elif not state.model.kernel.is_radial:
            state.model.kernel.build(chunk.X, float32=False, chosen=chunk.chosen)
        before, first = state.model, 0
        while first < chunk.n_rows:
            # The first mini-batches are small, so that few rows give a model.
            size = min(state.n_rows // 8 + 1, self._batch_size)
            end = min(first + max(size - state.pending.n_rows, 1), chunk.n_rows)
            state = replace(state, pending=state.pending.plus(chunk, first, end))
            if state.pending.n_rows >= size:
                state = self._learn_pending(state)
            first = end
        if state.model is before:
            return state
        model, n_threads = state.model, resolve_threads(self.parameters["n_threads"])
        unseen = Dataset(model.vectors, model.coef[0])  # until a row is held out
        unseen = state.held_out.data() if state.held_out.n_rows else unseen
        return replace(state, model=with_offset(model, unseen, self.nu, n_threads))

    def _learn_pending(self, state: NoveltyFit) -> NoveltyFit:
        """Hold out some of the pending rows, and take a step on the others."""
        batch, weight = state.pending.data(), state.weight
        rng = np.random.default_rng([state.seed, state.n_rows])
        is_held = (rng.integers(_HELD_OUT, size=batch.n_rows) == 0) & (state.n_rows > 0)
        held = state.held_out.plus(
            batch._replace(chosen=np.flatnonzero(is_held)), 0, int(is_held.sum())
        )
        recent = held.data(max(held.n_rows - self.window // _HELD_OUT, 0))
        n_rows = state.n_rows + batch.n_rows
        gamma = self._follow_gamma(state.model.kernel.gamma, recent, n_rows)
        if state.n_rows < self.window <= n_rows and recent.n_rows > 1:
            self.advise(recent._replace(schema=state.schema))
        model = replace(state.model, kernel=self.settings.kernel_spec(gamma))
        weight *= math.exp(-2 * batch.n_rows / self.window)
        if not is_held.all():
            learned = copy_rows(batch, np.flatnonzero(~is_held))
            weight += learned.total_weight
            rate = learned.total_weight / weight
            model = self._step(model, learned, rate, self.settings, ThreadPool(1))
        held = HeldRows.of(recent)
        return NoveltyFit(
            model, state.schema, held, HeldRows(), n_rows, weight, state.seed
        )

    def _follow_gamma(self, gamma: float, recent: Dataset, n_rows: int) -> float:
        """Move gamma only as far as the older and the newer rows both ask.

        One outlying row, or one burst of them, then leaves it alone.
        """
        if not isinstance(self.settings.gamma, str):
            return float(self.settings.gamma)
        if (half := recent.n_rows // 2) < 2:
            return gamma
        halves = recent.take(slice(half)), recent.take(slice(half, None))
        wanted = sorted([gamma, *map(self._gamma, halves)])[1]
        is_off = max(wanted / gamma, gamma / wanted) > _GAMMA_TOLERANCE
        return wanted if is_off or n_rows <= self.window else gamma

    def _gamma(self, data: Dataset, warn: bool = False) -> float:
        rule, kernel = self.settings.gamma, self.settings.kernel
        names = data.schema.feature_names
        return resolve_gamma(
            rule, data.X, data.weight, kernel, warn=warn, feature_names=names
        )

    def _first_model(
        self, data: Dataset, gamma: float, n_rows: float = math.inf
    ) -> Expansion:
        """Return w = 0, on one row that fixes how vectors are stored."""
        spec, budget = self.settings.kernel_spec(gamma), self.parameters["budget"]
        space = FeatureSpace.around(spec, data.X, data.chosen)
        require_learner_memory(self.settings, space, 1, budget, n_rows)
        vector = space.store(data.X[data.rows[:1]])
        return Expansion(spec, vector, np.zeros((1, 1)), np.zeros(1))

    def _step(
        self,
        model: Expansion,
        batch: Dataset,
        rate: float,
        settings: BudgetedSettings,
        pool: ThreadPool,
    ) -> Expansion:
        try:
            return take_step(model, batch, self.nu, rate, settings, pool)
        except OverflowError:
            raise ValueError(_OVERFLOW) from None
