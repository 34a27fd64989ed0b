"""Fit candidates on every validation fold, on threads, and keep what was found."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._common.run import Run
from nbsgd._common.warning import collect_warnings
from nbsgd._common.workers import thread_map
from nbsgd._data.folds import Fold
from nbsgd._model.fitted import Fitted
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.out_of_fold import FoldData, FoldFit, OutOfFold, fit_fold
from nbsgd._selection.tuning.candidates import EXACT, SEMIPARAMETRIC, Candidate
from nbsgd._selection.tuning.scorer import HeldOutScorer
from nbsgd._selection.tuning.settings import TuningSettings
from nbsgd._selection.tuning.validation import Validation, validate

_TOL = 0.03  # held-out scores converge long before the solver does
_STEPS_PER_ROW = 200  # beyond which a candidate is too slow to be worth having
_LEAST_SECONDS = 0.05
_OFFSET_ROWS = 1000

# Each candidate's seconds, score and loss.
Log: TypeAlias = dict[Candidate, tuple[float, float, float]]


class EmbeddedFold(NamedTuple):
    """A fold, with its training and held-out rows under each family's metric.

    Its models learn the `targets`, and `trend` is added to their predictions.
    """

    fold: Fold
    embedded: list[tuple[Matrix, Matrix]]
    targets: Targets
    trend: np.ndarray | float


class Trial(NamedTuple):
    """A candidate, its fit on each fold, their mean size and costs, and its validation.

    It `is_slow` if the exact solver would take long on all rows. That is estimated
    from its steps and its warm start's, since times would differ between runs.
    """

    candidate: Candidate
    fits: list[Fitted]
    n_rows: float
    seconds: float
    steps_per_row: float
    is_slow: bool
    validation: Validation

    @property
    def loss(self) -> float:
        return float(self.validation.losses.sum())


class Trials:
    """Runs trials, and enters them in the `log`."""

    def __init__(
        self,
        folds: list[EmbeddedFold],
        targets: Targets,
        scorer: HeldOutScorer,
        settings: TuningSettings,
        log: Log,
    ) -> None:
        self._scorer, self._log = scorer, log
        self._folds, self._targets, self._settings = folds, targets, settings
        self._n_rows = float(np.mean([len(each.fold.train) for each in folds]))

    def n_batches(self, n_candidates: int) -> int:
        """Return how many fits each thread makes for so many candidates."""
        return -(-n_candidates * len(self._folds) // self._settings.n_threads)

    def run(
        self,
        candidates: Sequence[Candidate],
        neighbour: Trial | None,
        seconds: float,
    ) -> list[Trial]:
        """Try candidates within `seconds`, starting from the fits of `neighbour`.

        Neighbours that differ only in an ascending C share a path.
        """
        paths = [list(own) for _, own in groupby(candidates, partial(replace, C=0))]
        jobs = [(path, number) for path in paths for number in range(len(self._folds))]
        limit = None
        if seconds < math.inf:
            limit = max(seconds / self.n_batches(len(paths)), _LEAST_SECONDS)
        n_threads = max(1, self._settings.n_threads // len(jobs))

        def fit(job: tuple[list[Candidate], int]) -> list[tuple[FoldFit, np.ndarray]]:
            path, number = job
            start = (
                neighbour.fits[number] if neighbour and path[0].model == EXACT else None
            )
            return self._fit(path, self._folds[number], Run(n_threads, limit), start)

        trials: list[Trial] = []
        with thread_map(fit, jobs, self._settings.n_threads) as results:
            for path in paths:
                by_C = zip(*islice(results, len(self._folds)), strict=True)
                trials += map(partial(self._summarise, neighbour), path, by_C)
        return trials

    def _fit(
        self, path: list[Candidate], fold: EmbeddedFold, run: Run, start: Fitted | None
    ) -> list[tuple[FoldFit, np.ndarray]]:
        first, (train, test, _) = path[0], fold.fold
        X, X_test = fold.embedded[first.family]
        split = FoldData(
            fold.fold,
            first.targets(fold.targets).dataset(X, train),
            fold.targets.dataset(X_test, test),
        )
        learner = first.learner(self._settings, _TOL)
        if first.model == EXACT:
            learner = learner.replace(max_iter=_STEPS_PER_ROW * len(train))
        with collect_warnings():  # a poor candidate is rejected by its score
            fits = list(fit_fold(learner, split, [each.C for each in path], run, start))
        return [(fit, _predict(first, fit, fold, run.n_threads)) for fit in fits]

    def _summarise(
        self, neighbour: Trial | None, candidate: Candidate, results: Iterable[Any]
    ) -> Trial:
        fits, predictions = zip(*results, strict=True)
        held_out = OutOfFold.join([each.fold for each in self._folds], predictions)
        by_pairs = bool(self._targets.n_classes) and candidate.model != SEMIPARAMETRIC
        validation = validate(held_out, self._targets, self._scorer, by_pairs)
        steps = np.mean([fit.fitted.n_dual_steps for fit in fits])
        steps_per_row = float(steps / self._n_rows) + (
            neighbour.steps_per_row if neighbour else 0
        )
        n_rows = min(len(self._targets.y), self._settings.plan.max_exact_rows)
        trial = Trial(
            candidate,
            [fit.fitted for fit in fits],
            self._n_rows,
            float(np.mean([fit.seconds for fit in fits])),
            steps_per_row,
            steps_per_row * n_rows**2 > self._settings.plan.slow_work,
            validation,
        )
        self._log[candidate] = trial.seconds, validation.score, trial.loss
        return trial


def _predict(
    candidate: Candidate, fit: FoldFit, fold: EmbeddedFold, n_threads: int
) -> np.ndarray:
    """Score the held-out rows. A regression's training residuals are centred first."""
    train, test = fit.split.train, fit.split.test
    if not fold.targets.n_classes:
        own = fit.fitted.scores(train.X[:_OFFSET_ROWS], n_threads)[:, 0]
        offset = fold.targets.offset(own, fold.fold.train[:_OFFSET_ROWS])
        return fit.predictions(n_threads) + offset + fold.trend
    if candidate.model == SEMIPARAMETRIC:
        return fit.fitted.logits_among(test.schema.labels, test.X, n_threads)
    return fit.predictions(n_threads)
