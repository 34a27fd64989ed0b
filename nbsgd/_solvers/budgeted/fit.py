"""A budgeted fit: the SGD passes, and then refinement."""

from dataclasses import replace

import numpy as np

from nbsgd._common.monitor import Monitor
from nbsgd._common.run import Run
from nbsgd._common.threads import single_threaded_blas
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.scaler import TargetScaler
from nbsgd._solvers.budgeted.source import Source
from nbsgd._solvers.linear.descent import WeightSolver
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import (
    HISTORY_KEYS,
    BudgetedFit,
    Counters,
    to_expansion,
    to_iterate,
)
from nbsgd._solvers.refine.coefficients import CoefficientSolver
from nbsgd._solvers.refine.incumbent import Incumbent
from nbsgd._solvers.refine.plan import DEFAULT_PLAN, Plan
from nbsgd._solvers.refine.row_sums import Query, RowSums
from nbsgd._solvers.refine.schedule import refine
from nbsgd._solvers.sgd.epochs import Start, count_passes, require_fit_memory


def fit_source(
    settings: BudgetedSettings,
    source: Source,
    run: Run,
    rng: np.random.Generator,
    previous: BudgetedFit | None,
    plan: Plan = DEFAULT_PLAN,
) -> BudgetedFit:
    """Fit from w = 0, or from the `previous` fit."""
    if settings.has_weight_vectors:
        return _fit_weight_vectors(settings, source, run, rng, previous)
    n_passes = count_passes(settings, source.n_rows)
    monitor = Monitor(
        run,
        HISTORY_KEYS,
        total=(previous.last_step if previous else 0) + n_passes * source.n_rows,
        history=previous.history if previous else None,
    )
    problem, scaler = source.pose(settings)
    require_fit_memory(problem)
    start, pool = _start(previous, problem, scaler), ThreadPool(run.n_threads)
    with single_threaded_blas(), pool, monitor:
        model, n_taken = source.run_passes(problem, start, monitor, pool, rng)
        incumbent = Incumbent(monitor, model, monitor.first_step + n_taken)
        sums = source.sums(problem, pool, rng)
        _finish(problem, sums, incumbent, pool, start.model, plan)
    n_steps = start.step + n_taken
    counters = Counters(
        n_steps=n_steps,
        n_passes=-(-n_taken // source.n_rows),
        total_weight=n_steps * problem.mean_weight,
        lam=problem.lam,
        y_max=problem.y_max,
        beta=settings.resolve_beta(start.step + n_passes * source.n_rows),
    )
    best = problem.space.to_public(incumbent.best)
    expansion = to_expansion(problem.space.spec, best, scaler)
    history = monitor.history()
    return BudgetedFit(expansion, source.schema, settings, scaler, counters, history)


def _fit_weight_vectors(
    settings: BudgetedSettings,
    source: Source,
    run: Run,
    rng: np.random.Generator,
    previous: BudgetedFit | None,
) -> BudgetedFit:
    """Solve for a linear model, which takes no SGD steps."""
    monitor = Monitor(run, HISTORY_KEYS, history=previous.history if previous else None)
    problem, scaler = source.pose(settings)
    start = to_iterate(previous.model, scaler) if previous else None
    with single_threaded_blas(), ThreadPool(run.n_threads) as pool, monitor:
        sums = source.weight_sums(problem, pool, rng)
        best = WeightSolver(problem, sums, monitor, pool).solve(start).best
    # To a stream that goes on from here, each row has been one step.
    n_steps = (previous.counters.n_steps if previous else 0) + source.n_rows
    counters = Counters(
        n_steps=n_steps,
        n_passes=-(-sums.n_visited // source.n_rows),
        total_weight=n_steps * problem.mean_weight,
        lam=problem.lam,
        y_max=problem.y_max,
        beta=None,
    )
    # The targets' scale goes into the vectors, so that the identity stays one.
    scaled = to_expansion(problem.space.spec, best, scaler)
    expansion = replace(scaled, vectors=scaled.weight_vectors(), coef=best.coef)
    history = monitor.history()
    return BudgetedFit(expansion, source.schema, settings, scaler, counters, history)


def _start(
    previous: BudgetedFit | None, problem: PrimalProblem, scaler: TargetScaler
) -> Start:
    if previous is None:
        return Start()
    model = to_iterate(previous.model, scaler)
    intercept = model.intercept * problem.settings.fit_intercept
    model = Iterate(problem.space.store(model.vectors), model.coef, intercept)
    return Start(problem.space.to_solver(model), previous.counters.n_steps)


def _finish(
    problem: PrimalProblem,
    sums: RowSums,
    incumbent: Incumbent,
    pool: ThreadPool,
    warm_start: Iterate | None,
    plan: Plan,
) -> None:
    """Evaluate SGD's model, and refine it, or the `warm_start` if that is better."""
    if incumbent.stopped:
        return
    if problem.settings.refine:
        refine(CoefficientSolver(problem, sums, incumbent, pool, plan), warm_start)
        return
    model = incumbent.best
    float32 = problem.allows_float32 and problem.is_float32
    loss = sums.sweep(Query(model, 1.0, float32)).loss
    if not np.isfinite(loss):
        raise OverflowError
    norm = problem.space.squared_norm(model, pool, float32)
    incumbent.offer(model, problem.lam / 2 * norm + loss, loss)
    incumbent.record("average", 0)
