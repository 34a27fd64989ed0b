"""The stages of a self-tuning fit, from a checked table to a tuned model.

1. Merge copies and make folds (rows.py), and encode the table (_data/table/).
2. On each fold's training rows, learn a metric for each kernel (metric/).
3. Search for the best kernel model on the held-out rows, which no metric has seen.
4. Fit that model to all rows, under the mean of the folds' metrics.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._common.workers import thread_map
from nbsgd._data.dataset import Dataset
from nbsgd._data.folds import Fold
from nbsgd._data.table.columns import Table
from nbsgd._data.table.encoding import fit_encoding
from nbsgd._data.targets import gross_outlier_limits
from nbsgd._model.base import Model
from nbsgd._model.calibrated import Calibrated
from nbsgd._model.transformed import Transformed
from nbsgd._model.trended import Trended
from nbsgd._selection.metric.families import choose_families
from nbsgd._selection.metric.learning import Metric, MetricLearner
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.search_fit import TunedFit
from nbsgd._selection.tuning.candidates import first_candidates
from nbsgd._selection.tuning.final import fit_final
from nbsgd._selection.tuning.folds import draw_regions, subsample_fold
from nbsgd._selection.tuning.importance import column_importances
from nbsgd._selection.tuning.progress import TuningMonitor
from nbsgd._selection.tuning.recall import with_recall
from nbsgd._selection.tuning.rows import arrange_rows
from nbsgd._selection.tuning.scorer import HeldOutScorer
from nbsgd._selection.tuning.search import CoordinateSearch
from nbsgd._selection.tuning.settings import TuningSettings
from nbsgd._selection.tuning.trend import find_trends
from nbsgd._selection.tuning.trials import EmbeddedFold, Trials
from nbsgd._selection.tuning.validation import check_named_scoring

_SAMPLE_ROWS = 20_000  # that the knots and the first scales come from
_FEWEST_REGIONS, _MOST_REGIONS, _SEARCHED_SHARE = 3, 16, 0.2
_BUDGETED_ROWS = 25_000  # a budgeted model is global, so its trials take a sample

# With max_time: the shares of what is left that each stage may take.
_METRIC_SHARE, _SEARCH_SHARE, _FINAL_SHARE = 0.35, 0.45, 0.85
_TRIAL_ROWS_PER_SECOND = 2_000  # for each second of it
_FEWEST_ROWS, _LEAST_SECONDS = 500, 1e-3


class Tuning:
    """One fit. `run` calls the stages in order."""

    def __init__(self, settings: TuningSettings, monitor: TuningMonitor) -> None:
        self._settings, self._monitor = settings, monitor
        self._rng = np.random.default_rng(settings.seed)

    def run(self, data: Dataset) -> TunedFit:
        rows = arrange_rows(data, self._settings, self._rng)
        self._rows, self._folds = rows, rows.folds
        self._targets = Targets(rows.data, parts=rows.parts)
        if self._settings.scoring.is_named:
            held = np.concatenate([fold.test for fold in self._folds])
            check_named_scoring(self._settings.scoring, self._targets, held)
        self._encode(rows.data.X)
        by_family = self._learn_metrics()
        metrics = [Metric.average(each) for each in by_family]
        folds, scorer = (
            self._embed_folds(by_family),
            HeldOutScorer(self._settings, rows),
        )
        trials = Trials(folds, self._targets, scorer, self._settings)
        search = self._search(trials, metrics)

        return self._finish(search, trials, metrics, data)

    def _finish(
        self,
        search: CoordinateSearch,
        trials: Trials,
        metrics: list[Metric],
        data: Dataset,
    ) -> TunedFit:
        """Fit the winner to all rows, and build the model around it."""
        best, index = search.best, search.best.candidate.family
        self._monitor.note("final fit", best_score=best.validation.score)
        time = self._trends[-1].feature if self._trends else None
        embedding = self._families[index].embedding(metrics[index].parameters, time)
        X = embedding.apply(self._features)
        seconds = _FINAL_SHARE * self._monitor.run.time_left
        fitted, spec = fit_final(
            best, trials.n_rows, X, self._detrended[-1], self._settings, seconds
        )
        model: Model = fitted
        if best.validation.calibration:
            model = Calibrated(fitted, best.validation.calibration, decides=True)
        sources = self._encoding.sources[embedding.kept]
        importances = column_importances(fitted, X, sources, self._settings, self._rng)
        if self._rows.recurs and self._budget is None and isinstance(X, np.ndarray):
            seen = embedding.apply(self._encoding.features(self._rows.data.X))
            model = with_recall(
                model, seen, self._detrended[-1], self._settings.n_threads
            )
        whole = Transformed(model, self._encoding, embedding)
        if self._trends:
            trend = self._trends[-1]
            whole = Trended(model, self._encoding, embedding, trend)
            is_time = np.unique(sources) == self._encoding.sources[trend.feature]
            rest = fitted.scores(X[:: 1 + len(X) // _FEWEST_ROWS], 1).var()
            effects = rest * importances + is_time * trend.apply(self._features).var()
            importances = effects / effects.sum()
        results = search.results([family.name for family in self._families])
        return TunedFit(whole, data.schema, results, spec, importances)

    def cross_fitted_rows(self, fit: TunedFit, table: Table) -> Matrix:
        """Transform the user's rows, giving those of the fit as it saw them."""
        X, place = fit.model.transform(table), self._rows.place
        if isinstance(X, np.ndarray):
            X[place >= 0] = fit.model.embedding.apply(self._features[place[place >= 0]])
        return X

    def _encode(self, table: Table) -> None:
        """Learn the encoding, and make the features of all rows and of each fold."""
        order = self._rng.permutation(table.shape[0])
        targets = self._targets
        features = self._fit_encoding(table, targets, order)
        if not targets.n_classes:
            limits = gross_outlier_limits(self._features, targets.y, targets.weight)
            if limits != targets.outer_limits:  # which only the features can show
                self._targets = targets = replace(targets, outer_limits=limits)
                features = self._fit_encoding(table, targets, order)
        has_cv = self._settings.cv is not None
        self._trends = (
            find_trends(self._features, targets, self._folds) if has_cv else []
        )
        # What the kernel learns: on each fold, and lastly on all rows.
        self._detrended = [targets.less(each.apply(features)) for each in self._trends]
        self._detrended = self._detrended or [targets] * (len(self._folds) + 1)
        self._fold_features = [
            self._cross_fitted(table, features, targets, fold.train)
            for fold in self._folds
        ]
        sample = self._features[order[:_SAMPLE_ROWS]]
        self._families = choose_families(sample, self._encoding.is_numeric)

    def _fit_encoding(self, table: Table, targets: Targets, order: np.ndarray) -> Any:
        """Return the features as they are before they are cross-fitted."""
        self._encoding = fit_encoding(
            table, targets.summary, weights=targets.row_weight
        )
        features = self._encoding.features(table)
        self._features = self._cross_fitted(table, features, targets, order)
        return features

    def _cross_fitted(
        self, table: Table, features: Any, targets: Targets, train: np.ndarray
    ) -> Any:
        return self._encoding.cross_fitted(
            table,
            features,
            targets.summary,
            train,
            weights=targets.row_weight,
            parts=targets.parts,
        )

    def _learn_metrics(self) -> list[list[Metric]]:
        """Return each family's metric on each fold."""
        folds = list(
            zip(self._folds, self._fold_features, self._detrended[:-1], strict=True)
        )
        seed, schedule = self._settings.seed, self._settings.plan.schedule
        learners = [
            MetricLearner(family, features, targets, fold.train, seed, schedule)
            for family in self._families
            for fold, features, targets in folds
        ]
        n_threads, seconds = self._settings.n_threads, None
        if self._settings.max_time is not None:
            seconds = max(_METRIC_SHARE * self._monitor.run.time_left, _LEAST_SECONDS)
            seconds /= math.ceil(len(learners) / n_threads)
        self._monitor.note("metric")
        with thread_map(lambda each: each.run(seconds), learners, n_threads) as found:
            return [[next(found) for _ in folds] for _ in self._families]

    def _embed_folds(self, by_family: list[list[Metric]]) -> list[EmbeddedFold]:
        embedded = []
        for number, features in enumerate(self._fold_features):
            embeddings = [
                family.embedding(metrics[number].parameters)
                for family, metrics in zip(self._families, by_family, strict=True)
            ]
            for fold in self._affordable_folds(
                self._folds[number], features, embeddings[0]
            ):
                train, test = features[fold.train], features[fold.test]
                pairs = [(each.apply(train), each.apply(test)) for each in embeddings]
                trend = (
                    self._trends[number].apply(test)[:, None] if self._trends else 0.0
                )
                embedded.append(
                    EmbeddedFold(fold, pairs, self._detrended[number], trend)
                )
        return embedded

    def _search(self, trials: Trials, metrics: list[Metric]) -> CoordinateSearch:
        starts = []
        for index, metric in enumerate(metrics):
            kernel = self._families[index].kernel
            starts += first_candidates(
                index, kernel, metric, self._detrended[-1], self._budget
            )
        search = CoordinateSearch(trials, self._monitor, self._settings)
        search.run(starts, _SEARCH_SHARE * self._monitor.run.time_left)
        return search

    def _affordable_folds(
        self, fold: Fold, features: Any, embedding: Any
    ) -> list[Fold]:
        """Return as much of a fold as the trials can afford."""
        n_rows, seconds = len(self._targets.y), self._settings.max_time or math.inf
        affordable = max(
            _TRIAL_ROWS_PER_SECOND * seconds / len(self._folds), _FEWEST_ROWS
        )
        if self._budget is not None:
            return [subsample_fold(fold, int(min(_BUDGETED_ROWS, affordable)))]
        plan = self._settings.plan
        # Many classes make small problems, one for each pair.
        whole = plan.whole_fold_rows * math.sqrt(max(1, self._targets.n_classes / 2))
        if n_rows <= min(whole, 2 * affordable):
            return [fold]
        count = np.clip(
            _SEARCHED_SHARE * n_rows // plan.region_rows, _FEWEST_REGIONS, _MOST_REGIONS
        )
        size = int(min(plan.region_rows, max(2 * affordable / count, _FEWEST_ROWS)))
        X = embedding.apply(features)
        return draw_regions(fold, X, self._targets, size, int(count), self._rng)

    @property
    def _budget(self) -> int | None:
        """None where the exact model is sure to keep to the budget."""
        budget = self._settings.budget
        return budget if budget is not None and budget < len(self._targets.y) else None
