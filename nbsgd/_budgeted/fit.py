"""`fit`, from checked data to an outcome: the passes, then refinement."""

from typing import Any, NamedTuple

import numpy as np

from nbsgd._budgeted.primal.feature_space import Model
from nbsgd._budgeted.primal.problem import Problem
from nbsgd._budgeted.primal.settings import Settings
from nbsgd._budgeted.primal.state import (
    HISTORY_KEYS,
    Outcome,
    Predictor,
    Scaling,
    Tally,
)
from nbsgd._budgeted.refine.coefficients import Solver
from nbsgd._budgeted.refine.incumbent import Progress
from nbsgd._budgeted.refine.row_sums import Query, RowSums
from nbsgd._budgeted.refine.schedule import refine
from nbsgd._budgeted.sgd.epochs import Start, count_passes, require_fit_memory
from nbsgd._budgeted.source import Source
from nbsgd._common.monitor import Callback, Monitor
from nbsgd._common.threads import resolve_threads, single_threaded_blas
from nbsgd._core.base.thread_pool import Team


class Controls(NamedTuple):
    """The arguments that steer a fit but do not define its problem."""

    rng: np.random.Generator
    n_threads: int | None
    max_time: float | None
    verbose: Any
    callback: Callback | None

    def monitor(self, n_steps: int, previous: Outcome | None) -> Monitor:
        """Follow a fit of this many SGD steps."""
        return Monitor(
            HISTORY_KEYS,
            callback=self.callback,
            max_time=self.max_time,
            verbose=bool(self.verbose),
            total=(previous.last_step if previous else 0) + n_steps,
            history=previous.history if previous else None,
        )


def fit_source(
    settings: Settings, source: Source, controls: Controls, previous: Outcome | None
) -> Outcome:
    """Fit from w = 0, or from the `previous` outcome."""
    n_passes = count_passes(settings, source.n_rows)
    monitor = controls.monitor(n_passes * source.n_rows, previous)
    problem, scaling = source.pose(settings)
    require_fit_memory(problem)
    start = _start(previous, problem, scaling)
    team = Team(resolve_threads(controls.n_threads))
    with single_threaded_blas(), team, monitor:
        model, n_taken = source.run_passes(problem, start, monitor, team, controls.rng)
        progress = Progress(monitor, model, monitor.first_step + n_taken)
        sums = source.sums(problem, team, controls.rng)
        _finish(problem, sums, progress, team, start.model)
    n_steps = start.step + n_taken
    tally = Tally(
        n_steps=n_steps,
        n_passes=-(-n_taken // source.n_rows),
        total_weight=n_steps * problem.mean_weight,
        lam=problem.lam,
        y_max=problem.y_max,
        beta=settings.resolve_beta(start.step + n_passes * source.n_rows),
    )
    predictor = Predictor(problem.space.spec, scaling.to_public(progress.best))
    return Outcome(settings, predictor, scaling, tally, monitor.history())


def _start(previous: Outcome | None, problem: Problem, scaling: Scaling) -> Start:
    if previous is None:
        return Start()
    model = scaling.to_solver(previous.predictor.model)
    intercept = model.intercept * problem.settings.fit_intercept
    model = Model(problem.space.store(model.vectors), model.coef, intercept)
    return Start(model, previous.tally.n_steps)


def _finish(
    problem: Problem, sums: RowSums, progress: Progress, team: Team, rival: Model | None
) -> None:
    """Measure what the passes left in `progress`, and refine it or a better `rival`."""
    if progress.stopped:
        return
    stage = "average" if problem.settings.average else "sgd"
    if problem.settings.refine:
        refine(Solver(problem, sums, progress, team), stage, rival)
        return
    model = progress.best
    single = problem.allows_single and problem.is_single
    loss = sums.sweep(Query(model, 1.0, single)).loss
    norm = problem.space.squared_norm(model, team, single)
    progress.offer(model, problem.lam / 2 * norm + loss, loss)
    progress.record(stage, 0)
