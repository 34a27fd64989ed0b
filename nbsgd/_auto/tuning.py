"""`fit`, from a checked table to a tuned model.

1. Encode the table as features (table/).
2. On each fold's training rows, learn a metric for each kernel (metric/).
3. Search for the best kernel model on the held-out rows, which no metric has seen.
4. Fit that model to all rows, under the mean of the folds' metrics.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nbsgd._auto.candidates import first_candidates
from nbsgd._auto.final import fit_final
from nbsgd._auto.holdout import Holdout, draw_folds, draw_regions, thin_fold
from nbsgd._auto.importance import column_importances
from nbsgd._auto.judge import probe_scorer
from nbsgd._auto.metric.families import choose_families
from nbsgd._auto.metric.learning import Metric, MetricLearner
from nbsgd._auto.model import TunedModel
from nbsgd._auto.progress import TuningMonitor
from nbsgd._auto.search import CoordinateSearch
from nbsgd._auto.settings import AutoSettings
from nbsgd._auto.table.columns import Table
from nbsgd._auto.table.encoding import fit_encoding
from nbsgd._auto.task import Task
from nbsgd._auto.trials import Arena, Trials
from nbsgd._common.workers import side_by_side
from nbsgd._kernel.targets import tame_limits

_SAMPLE_ROWS = 20_000  # that the knots and the first scales come from
# A trial learns from all of a fold up to this size, and beyond it from some regions.
_WHOLE_ROWS, _REGION_ROWS = 8_000, 4_000
_FEWEST_REGIONS, _MOST_REGIONS, _SEARCHED_SHARE = 3, 16, 0.2
_BUDGETED_ROWS = 25_000  # a budgeted model is global, so its trials take a sample

# With max_time: the shares of what is left that each stage may take.
_METRIC_SHARE, _SEARCH_SHARE, _FINAL_SHARE = 0.35, 0.45, 0.85
# For each second of it: the entries of X that can be encoded, and a trial's rows.
_ENTRIES_A_SECOND, _TRIAL_ROWS_A_SECOND = 1.5e6, 2_000
_FEWEST_ROWS, _LEAST_SECONDS = 500, 1e-3


class Tuning:
    """One fit. Its methods are the stages, in order."""

    def __init__(
        self, table: Table, task: Task, settings: AutoSettings, monitor: TuningMonitor
    ) -> None:
        self._settings, self._monitor = settings, monitor
        self._rng = np.random.default_rng(settings.seed)
        table, self._task = self._usable_rows(table, task)
        self._folds = draw_folds(self._task, self._rng)
        if settings.chosen_scoring:
            held = np.concatenate([fold.held for fold in self._folds])
            probe_scorer(settings.scorer, self._task, held)
        order = self._rng.permutation(len(self._task.y))
        features = self._encode(table, order)
        if not task.n_classes:
            tame = tame_limits(self._features, self._task.y, self._task.weight)
            if tame != self._task.tame:  # only features can show that many are wild
                self._task = replace(self._task, tame=tame)
                features = self._encode(table, order)
        encoding, targets = self._encoding, self._task.summary
        self._fold_features = [
            encoding.cross_fitted(table, features, targets, fold.train)
            for fold in self._folds
        ]
        sample = self._features[order[:_SAMPLE_ROWS]]
        self._families = choose_families(sample, encoding.is_numeric)

    def run(self) -> TunedModel:
        by_family = self._learn_metrics()
        metrics = [Metric.average(each) for each in by_family]
        trials = Trials(self._arenas(by_family), self._task, self._settings)
        search = CoordinateSearch(trials, self._monitor, self._settings.chosen_scoring)
        starts = []
        for index, metric in enumerate(metrics):
            kernel = self._families[index].kernel
            starts += first_candidates(index, kernel, metric, self._task, self._budget)
        search.run(starts, _SEARCH_SHARE * self._monitor.time_left)
        best, index = search.best, search.best.candidate.family
        self._monitor.note("final fit", best_score=best.verdict.score)
        embedding = self._families[index].embedding(metrics[index].parameters)
        X = embedding.apply(self._features)
        seconds = _FINAL_SHARE * self._monitor.time_left
        estimator = fit_final(
            best, trials.n_rows, X, self._task, self._settings, seconds
        )
        sources = self._encoding.sources[embedding.kept]
        is_hurried = self._settings.max_time is not None
        return TunedModel(
            self._encoding,
            embedding,
            estimator,
            best.verdict.calibration,
            search.results([family.name for family in self._families]),
            *column_importances(estimator, X, sources, is_hurried, self._rng),
        )

    def _encode(self, table: Table, order: np.ndarray) -> Any:
        """Learn the encoding. Return the features before they are cross-fitted."""
        targets = self._task.summary
        self._encoding = fit_encoding(table, targets)
        features = self._encoding.features(table)
        self._features = self._encoding.cross_fitted(table, features, targets, order)
        return features

    def _usable_rows(self, table: Table, task: Task) -> tuple[Table, Task]:
        """Leave out the rows of no weight, and those that there is no time for."""
        rows = np.flatnonzero(task.weight)
        if self._settings.max_time is not None:
            width = (
                table.shape[1]
                if table.matrix is None
                else table.matrix.nnz / len(task.y)
            )
            most = int(_ENTRIES_A_SECOND * self._settings.max_time / (width + 10))
            order = task.take(rows).stratified_order(self._rng)
            rows = np.sort(rows[order[: max(most, _FEWEST_ROWS, 2 * task.n_classes)]])
        return table if len(rows) == len(task.y) else table.take(rows), task.take(rows)

    def _learn_metrics(self) -> list[list[Metric]]:
        """Return each family's metric on each fold."""
        folds = list(zip(self._folds, self._fold_features, strict=True))
        learners = [
            MetricLearner(family, features, self._task, fold.train, self._settings.seed)
            for family in self._families
            for fold, features in folds
        ]
        n_threads, seconds = self._settings.n_threads, None
        if self._settings.max_time is not None:
            seconds = max(_METRIC_SHARE * self._monitor.time_left, _LEAST_SECONDS)
            seconds /= math.ceil(len(learners) / n_threads)
        self._monitor.note("metric")
        with side_by_side(lambda each: each.run(seconds), learners, n_threads) as found:
            return [[next(found) for _ in folds] for _ in self._families]

    def _arenas(self, by_family: list[list[Metric]]) -> list[Arena]:
        arenas = []
        for place, features in enumerate(self._fold_features):
            embeddings = [
                family.embedding(metrics[place].parameters)
                for family, metrics in zip(self._families, by_family, strict=True)
            ]
            for holdout in self._holdouts(self._folds[place], features, embeddings[0]):
                train, held = features[holdout.train], features[holdout.held]
                embedded = [
                    (each.apply(train), each.apply(held)) for each in embeddings
                ]
                arenas.append(Arena(holdout, embedded))
        return arenas

    def _holdouts(self, fold: Holdout, features: Any, embedding: Any) -> list[Holdout]:
        """Return as much of a fold as the trials can afford."""
        n_rows, seconds = len(self._task.y), self._settings.max_time or math.inf
        affordable = max(
            _TRIAL_ROWS_A_SECOND * seconds / len(self._folds), _FEWEST_ROWS
        )
        if self._budget is not None:
            return [thin_fold(fold, int(min(_BUDGETED_ROWS, affordable)))]
        # Many classes make small problems, one for each pair.
        whole = _WHOLE_ROWS * math.sqrt(max(1, self._task.n_classes / 2))
        if n_rows <= min(whole, 2 * affordable):
            return [fold]
        count = np.clip(
            _SEARCHED_SHARE * n_rows // _REGION_ROWS, _FEWEST_REGIONS, _MOST_REGIONS
        )
        size = int(min(_REGION_ROWS, max(2 * affordable / count, _FEWEST_ROWS)))
        X = embedding.apply(features)
        return draw_regions(fold, X, self._task, size, int(count), self._rng)

    @property
    def _budget(self) -> int | None:
        """None where the exact model is sure to keep to the budget."""
        budget = self._settings.budget
        return budget if budget is not None and budget < len(self._task.y) else None
