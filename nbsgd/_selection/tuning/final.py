"""Fit the winner to all rows, with the solver that their number and the time allow."""

import math
from dataclasses import replace

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._common.run import Run
from nbsgd._common.warning import collect_warnings, warn_caller
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.tuning.settings import TuningPlan, TuningSettings
from nbsgd._selection.tuning.trials import Trial

_TOL = 0.01
_OVERLAP = 0.3
_SAFETY_FACTOR = 1.5  # on the time that the trials predict for the final fit
_LEAST_SECONDS = 0.1


def fit_final(
    best: Trial,
    trial_rows: float,
    X: Matrix,
    targets: Targets,
    settings: TuningSettings,
    seconds: float,
) -> tuple[Fitted, EstimatorSpec]:
    """Fit within `seconds` the candidate whose trials had `trial_rows` rows each."""
    seconds = max(seconds, _LEAST_SECONDS)
    learner = best.candidate.learner(settings, _TOL)
    rows, cell_size = np.arange(len(targets.y)), None
    if best.candidate.budget is not None:
        if settings.budget is None and len(rows) > 2 * trial_rows:
            learner = learner.replace(budget="auto")  # the trials saw too few rows
    else:
        # The exact solver's time grows as the square of the rows.
        work = seconds / (_SAFETY_FACTOR * best.seconds) * trial_rows**2
        n_rows, cell_size = choose_sizes(
            settings.plan, len(rows), work, settings.n_threads, best.is_slow
        )
        if n_rows < len(rows):
            order = targets.stratified_order(np.random.default_rng(settings.seed))
            rows = np.sort(order[: max(n_rows, int(trial_rows), targets.n_classes)])
            X = X[rows]
    max_time = None
    if seconds < math.inf:
        n_batches = len(rows) / cell_size / settings.n_threads if cell_size else 1
        max_time = seconds / max(1, n_batches)
        learner = learner.replace(max_time=max_time)
    if cell_size:
        local = settings.learners.local.replace(
            estimator=learner.spec.estimator(),
            cell_size=cell_size,
            overlap=_OVERLAP,
            random_state=settings.seed,
        )
        learner, max_time = replace(local, cell_learner=learner), None
    data = targets.dataset(X, rows, best.candidate.balance)
    with collect_warnings() as caught:
        fitted = learner.fit(data, Run(settings.n_threads, max_time))
    if seconds == math.inf:  # with max_time, an early stop is expected
        for warning in caught:
            warn_caller(str(warning), type(warning))
    return fitted, learner.spec


def choose_sizes(
    plan: TuningPlan, n_rows: int, work: float, n_threads: int, is_slow: bool
) -> tuple[int, int | None]:
    """Return the rows to use and the size of cells, given the squared rows to spend."""
    if (
        n_rows <= (2 * plan.cell_sizes[0] if is_slow else plan.max_exact_rows)
        and n_rows**2 <= work
    ):
        return n_rows, None
    for size in plan.cell_sizes:
        affordable = work * n_threads / (size * (1 + _OVERLAP) ** 2)
        if 2 * size <= n_rows <= affordable:
            return n_rows, size
    if 2 * size <= min(n_rows, affordable):
        return int(affordable), size
    return min(n_rows, int(math.sqrt(work))), None
