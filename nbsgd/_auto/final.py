"""Fit the winner to all rows, with the solver that their number and the time allow."""

import math
from typing import Any

import numpy as np

from nbsgd._auto.settings import AutoSettings
from nbsgd._auto.task import Task
from nbsgd._auto.trials import MOST_EXACT_ROWS, Trial
from nbsgd._common.features import Matrix
from nbsgd._common.warning import collect_warnings, warn_caller
from nbsgd._kernel.gamma import ColumnWarning
from nbsgd._local.estimators import LocalClassifier, LocalRegressor

_TOL = 0.01
_CELL_SIZES = (10_000, 5_000, 2_500, 1_200)
_OVERLAP = 0.3
_CAUTION = 1.5  # times as long as its trial foretells, a fit is expected to take
_LEAST_SECONDS = 0.1


def fit_final(
    best: Trial,
    trial_rows: float,
    X: Matrix,
    task: Task,
    settings: AutoSettings,
    seconds: float,
) -> Any:
    """Fit within `seconds` the candidate whose trials had `trial_rows` rows each."""
    seconds = max(seconds, _LEAST_SECONDS)
    model = best.candidate.build(_TOL, settings.seed, n_threads=settings.n_threads)
    rows, cell_size = np.arange(len(task.y)), None
    if best.candidate.budget is not None:
        if settings.budget is None and len(rows) > 2 * trial_rows:
            model.set_params(budget="auto")  # the trials saw too little to set one
    else:
        # The exact solver's time grows as the square of the rows.
        work = seconds / (_CAUTION * best.seconds) * trial_rows**2
        n_rows, cell_size = _plan(len(rows), work, settings.n_threads, best.is_slow)
        if n_rows < len(rows):
            order = task.stratified_order(np.random.default_rng(settings.seed))
            rows = np.sort(order[: max(n_rows, int(trial_rows), task.n_classes)])
            X = X[rows]
    if seconds < math.inf:
        n_waves = len(rows) / cell_size / settings.n_threads if cell_size else 1
        model.set_params(max_time=seconds / max(1, n_waves))
    if cell_size:
        model = (LocalClassifier if task.n_classes else LocalRegressor)(
            model,
            cell_size=cell_size,
            overlap=_OVERLAP,
            random_state=settings.seed,
            n_threads=settings.n_threads,
        )
    weight = task.balanced(best.candidate.balance)[rows]
    with collect_warnings() as caught:
        model.fit(X, task.labels_of(rows), weight if np.ptp(weight) else None)
    for warning in caught:
        # The spreads were learned, and whoever sets max_time expects an early stop.
        if not isinstance(warning, ColumnWarning) and seconds == math.inf:
            warn_caller(str(warning), type(warning))
    return model


def _plan(
    n_rows: int, work: float, n_threads: int, is_slow: bool
) -> tuple[int, int | None]:
    """Return the rows to use and the size of cells, given the squared rows to spend."""
    if (
        n_rows <= (2 * _CELL_SIZES[0] if is_slow else MOST_EXACT_ROWS)
        and n_rows**2 <= work
    ):
        return n_rows, None
    for size in _CELL_SIZES:
        affordable = work * n_threads / (size * (1 + _OVERLAP) ** 2)
        if 2 * size <= n_rows <= affordable:
            return n_rows, size
    if 2 * size <= min(n_rows, affordable):
        return int(affordable), size
    return min(n_rows, int(math.sqrt(work))), None
