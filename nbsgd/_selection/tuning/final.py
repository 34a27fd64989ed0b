"""Fit the members to all rows, with the solver that their number and the time allow."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._common.run import Run
from nbsgd._common.warning import collect_warnings, warn_caller
from nbsgd._model.base import Model
from nbsgd._model.calibrated import Calibrated
from nbsgd._model.embedding import Embedding
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._model.transformed import Embedded
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.tuning.candidates import BUDGETED, EXACT, Candidate
from nbsgd._selection.tuning.features import Features
from nbsgd._selection.tuning.settings import TuningPlan, TuningSettings
from nbsgd._selection.tuning.trials import Trial

_TOL = 0.01
_OVERLAP = 0.3
_TIME_SHARE = 0.8  # of what is left
_SAFETY_FACTOR = 1.5  # on the time that the trials predict for the final fit
_LEAST_SECONDS = 0.1


class Member(NamedTuple):
    """A model of the features, and the estimator that exposes its fit."""

    model: Embedded
    spec: EstimatorSpec


def fit_members(
    trials: Sequence[Trial],
    embeddings: Sequence[Embedding],
    features: Features,
    settings: TuningSettings,
    run: Run,
) -> dict[Candidate, Member]:
    """Fit the first candidate, and each later one that there is time for."""
    members: dict[Candidate, Member] = {}
    for trial in trials:
        candidate, seconds = trial.candidate, _TIME_SHARE * run.time_left
        targets = candidate.targets(features.detrended[-1])
        growth = (len(targets.y) / trial.n_rows) ** (1 + (candidate.model == EXACT))
        if members and (
            run.stopped or _SAFETY_FACTOR * growth * trial.seconds > seconds
        ):
            continue
        embedding = embeddings[candidate.family]
        X = embedding.apply(features.all)
        if not members and _may_grow(candidate, len(targets.y), settings):
            trial = trial._replace(candidate=replace(candidate, budget="auto"))
        fitted, spec = _fit(trial, X, targets, settings, max(seconds, _LEAST_SECONDS))
        calibration = trial.validation.calibration
        model: Model = Calibrated(fitted, calibration, True) if calibration else fitted
        members[candidate] = Member(Embedded(model, embedding), spec)
    return members


def _may_grow(heaviest: Candidate, n_rows: int, settings: TuningSettings) -> bool:
    """Many rows may support more vectors. A lighter member is not worth that time."""
    is_free = heaviest.model == BUDGETED and settings.budget is None
    return is_free and n_rows > settings.plan.whole_fold_rows


def _fit(
    trial: Trial, X: Matrix, targets: Targets, settings: TuningSettings, seconds: float
) -> tuple[Fitted, EstimatorSpec]:
    learner = trial.candidate.learner(settings, _TOL)
    rows, cell_size = np.arange(len(targets.y)), None
    if trial.candidate.model == EXACT:
        # The exact solver's time grows as the square of the rows.
        work = seconds / (_SAFETY_FACTOR * trial.seconds) * trial.n_rows**2
        n_rows, cell_size = choose_sizes(
            settings.plan, len(rows), work, settings.n_threads, trial.is_slow
        )
        if n_rows < len(rows):
            order = targets.stratified_order(np.random.default_rng(settings.seed))
            rows = np.sort(order[: max(n_rows, int(trial.n_rows), targets.n_classes)])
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
    data = targets.dataset(X, rows)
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
