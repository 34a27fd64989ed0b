"""The SGD passes of `fit`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbsgd._common.monitor import Monitor
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.refine.schedule import FIRST_AUTO_SIZE, require_refinement_memory
from nbsgd._solvers.sgd.run import SGDRun, StepRules, require_learner_memory

_LEAST_STEPS = 10_000  # small data is passed over again, for about this many
_MOST_PASSES = 20
# Windows before the average begins, and again within it. There are fewer if `refine`
# is set, since refinement needs only a start.
_WINDOWS = {False: 16, True: 4}
# A record needs |w|, at the cost of a step for each vector. Where the passes are only
# a start, records are this many times as far apart.
_RECORD_STEPS = 16


def count_passes(settings: BudgetedSettings, n_rows: int) -> int:
    """Resolve `max_iter`."""
    return settings.max_iter or min(-(-_LEAST_STEPS // n_rows), _MOST_PASSES)


def pass_budget(
    settings: BudgetedSettings, n_rows: int, start: Iterate | None = None
) -> int | None:
    """Resolve `budget` for the passes over `n_rows`."""
    if not isinstance(settings.budget, str):
        return settings.budget
    size = FIRST_AUTO_SIZE if settings.refine else settings.stream_budget(n_rows)
    return min(max(size, start.size if start else 0), settings.max_budget)


def require_fit_memory(problem: PrimalProblem) -> None:
    """Refuse a budget that cannot fit, as far as that is known before the passes."""
    settings, n_rows = problem.settings, problem.n_rows
    size = (
        settings.max_budget
        if settings.is_nonparametric
        else pass_budget(settings, n_rows)
    )
    if size is not None:
        require_learner_memory(settings, problem.space, problem.n_outputs, size, n_rows)
        if settings.refine:
            require_refinement_memory(min(size, n_rows))


class Start(NamedTuple):
    """The warm start's model, or None for w = 0, and its number of steps."""

    model: Iterate | None = None
    step: int = 0


class Passes:
    """Runs SGD over a data set, which may hold only some of the problem's rows."""

    def __init__(
        self,
        problem: PrimalProblem,
        data: Dataset,
        pool: ThreadPool,
        rng: np.random.Generator,
        start: Start,
    ) -> None:
        self.problem, self.data, self.pool, self.rng = problem, data, pool, rng
        settings, self.first_step = problem.settings, start.step
        self.n_steps = data.n_rows * count_passes(settings, problem.n_rows)
        self.beta = settings.resolve_beta(start.step + self.n_steps)
        self.budget = pass_budget(settings, problem.n_rows, start.model)
        if settings.refine and self.beta is None:
            # Twice the dimension gives refinement a choice of basis.
            enough = 2 * problem.space.dimension
            if enough < (self.budget or problem.n_rows):
                self.budget = int(enough)
        self.learner = self._make_learner()
        if start.model is not None:
            self.learner.start_from(start.model, start.step, pool)

    def _make_learner(self) -> SGDRun:
        problem, settings = self.problem, self.problem.settings
        # float32 is enough where the result is only refinement's starting point.
        float32 = problem.allows_float32 and (settings.refine or problem.is_float32)
        size = settings.max_budget if self.beta is not None else self.budget
        learner = SGDRun(
            settings,
            problem.space,
            problem.n_outputs,
            size or 0,
            float32,
            self._rules(),
        )
        learner.limit(self.budget, self.beta)
        learner.descent.restore(seed=int(self.rng.integers(2**63)), y_max=problem.y_max)
        return learner

    def _rules(self) -> StepRules:
        problem, settings = self.problem, self.problem.settings
        rules = StepRules.of(settings, problem.space, problem.n_outputs)._replace(
            mean_weight=problem.mean_weight, revisits=self.n_steps > self.data.n_rows
        )
        if (
            settings.refine
            and settings.update == "auto"
            and settings.objective.has_margin
        ):
            # The best start: implicit steps keep the scores on the margin's scale, and
            # a constant step, the final 1/(lam t), avoids weight decay.
            n_steps = self.first_step + self.n_steps * problem.n_rows / self.data.n_rows
            rate = 1 / (problem.lam * n_steps * problem.mean_weight)
            return rules._replace(implicit=True, decays=False, rate=rate)
        return rules._replace(decays=True, rate=1 / problem.lam)

    def run(self, monitor: Monitor) -> tuple[Iterate, int]:
        """Return the averaged model and the steps taken, early if the monitor says so.

        The record of the last step is left to the caller, who measures the result.
        """
        learner, descent = self.learner, self.learner.descent
        last = self.first_step + self.n_steps
        begin = max(last - round(self.problem.settings.average * last), self.first_step)
        steps, recorded = self._take_steps(), self.first_step
        for end in self._window_ends(begin, last):
            if end > begin:
                self._advance(steps, learner.exact_mean_start(end), monitor)
                learner.start_exact_mean()
            self._advance(steps, end, monitor)
            has_new_rows = descent.export_state()["recent_weight"] > 0
            if has_new_rows and (
                self._is_record_due(recorded, last) or monitor.stopped
            ):
                recorded = descent.step
                record = learner.take_record(self.problem.lam, self.pool)
                step = monitor.first_step + descent.step - self.first_step
                monitor.record(step=step, **record)
            if monitor.stopped:
                break
            if end > begin:
                learner.close_window(self.pool)
            else:
                learner.skip_window()
        return learner.result(self.pool), descent.step - self.first_step

    def _is_record_due(self, recorded: int, last: int) -> bool:
        step, size = self.learner.descent.step, self.learner.expansion.size
        is_expensive = self.problem.settings.refine and size > FIRST_AUTO_SIZE
        return step < last and step - recorded >= is_expensive * _RECORD_STEPS * size

    def _window_ends(self, begin: int, last: int) -> list[int]:
        count, first = _WINDOWS[self.problem.settings.refine], self.first_step
        # Doubling windows come first, so that the history resolves the first steps.
        early = first + 2 ** np.arange(4, np.log2(self.n_steps / (2 * count)))
        before = np.linspace(first, begin, 1 + count * (1 if begin < last else 2))
        within = np.linspace(begin, last, 1 + count)
        ends = np.unique(np.concatenate([early, before, within]).round())
        return [int(end) for end in ends if end > first]

    def _advance(self, steps: Iterator[None], end: int, monitor: Monitor) -> None:
        """Go on to a step, or until the time is up and some step has been taken."""
        self._goal, descent = end, self.learner.descent
        while descent.step < end:
            if monitor.stopped and descent.step > self.first_step:
                return
            next(steps)

    def _take_steps(self) -> Iterator[None]:
        """Yield after each bounded batch of steps towards `_goal`, pass after pass."""
        data, descent, rows = self.data, self.learner.descent, Rows(self.data.X)
        while True:
            shuffle = self.problem.settings.shuffle
            order, index = data.shuffled(self.rng) if shuffle else data.chosen, 0
            while index < data.n_rows:
                end = min(index + self._goal - descent.step, data.n_rows)
                index = descent.run(
                    rows, data.y.ravel(), data.weight, order, index, end, self.pool
                )
                yield
