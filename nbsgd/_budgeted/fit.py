"""`fit`, from checked data to a fitted state: the passes, then refinement."""

from typing import Any, NamedTuple

import numpy as np

from nbsgd._budgeted.primal.feature_space import Model
from nbsgd._budgeted.primal.problem import PrimalProblem
from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.primal.state import (
    HISTORY_KEYS,
    FittedState,
    Scaling,
    Tally,
)
from nbsgd._budgeted.refine.coefficients import CoefficientSolver
from nbsgd._budgeted.refine.incumbent import Incumbent
from nbsgd._budgeted.refine.row_sums import Query, RowSums
from nbsgd._budgeted.refine.schedule import refine
from nbsgd._budgeted.sgd.epochs import Start, count_passes, require_fit_memory
from nbsgd._budgeted.source import Source
from nbsgd._common.monitor import Callback, Monitor
from nbsgd._common.threads import resolve_threads, single_threaded_blas
from nbsgd._core.base.thread_pool import ThreadPool


class Controls(NamedTuple):
    """The arguments that steer a fit but do not define its problem."""

    rng: np.random.Generator
    n_threads: int | None
    max_time: float | None
    verbose: Any
    callback: Callback | None

    def monitor(self, n_steps: int, previous: FittedState | None) -> Monitor:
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
    settings: BudgetedSettings,
    source: Source,
    controls: Controls,
    previous: FittedState | None,
) -> FittedState:
    """Fit from w = 0, or from the `previous` state."""
    n_passes = count_passes(settings, source.n_rows)
    monitor = controls.monitor(n_passes * source.n_rows, previous)
    problem, scaling = source.pose(settings)
    require_fit_memory(problem)
    start = _start(previous, problem, scaling)
    pool = ThreadPool(resolve_threads(controls.n_threads))
    with single_threaded_blas(), pool, monitor:
        model, n_taken = source.run_passes(problem, start, monitor, pool, controls.rng)
        incumbent = Incumbent(monitor, model, monitor.first_step + n_taken)
        sums = source.sums(problem, pool, controls.rng)
        _finish(problem, sums, incumbent, pool, start.model)
    n_steps = start.step + n_taken
    tally = Tally(
        n_steps=n_steps,
        n_passes=-(-n_taken // source.n_rows),
        total_weight=n_steps * problem.mean_weight,
        lam=problem.lam,
        y_max=problem.y_max,
        beta=settings.resolve_beta(start.step + n_passes * source.n_rows),
    )
    model = problem.space.to_public(incumbent.best)
    predictor = scaling.publish(problem.space.spec, model)
    return FittedState(settings, predictor, scaling, tally, monitor.history())


def _start(
    previous: FittedState | None, problem: PrimalProblem, scaling: Scaling
) -> Start:
    if previous is None:
        return Start()
    model = scaling.to_solver(previous.predictor.model)
    intercept = model.intercept * problem.settings.fit_intercept
    model = Model(problem.space.store(model.vectors), model.coef, intercept)
    return Start(problem.space.to_solver(model), previous.tally.n_steps)


def _finish(
    problem: PrimalProblem,
    sums: RowSums,
    incumbent: Incumbent,
    pool: ThreadPool,
    rival: Model | None,
) -> None:
    """Measure what the passes left, and refine it or a better `rival`."""
    if incumbent.stopped:
        return
    if problem.settings.refine:
        refine(CoefficientSolver(problem, sums, incumbent, pool), rival)
        return
    model = incumbent.best
    single = problem.allows_single and problem.is_single
    loss = sums.sweep(Query(model, 1.0, single)).loss
    if not np.isfinite(loss):
        raise OverflowError
    norm = problem.space.squared_norm(model, pool, single)
    incumbent.offer(model, problem.lam / 2 * norm + loss, loss)
    incumbent.record("average", 0)
