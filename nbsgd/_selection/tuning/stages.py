"""The stages of a self-tuning fit, from a checked table to an ensemble.

1. Merge copies and make folds (rows.py), and encode the table (features.py).
2. On each fold's training rows, learn a metric for each kernel (metric/).
3. Try kernel models on the held-out rows, which no metric has seen (search.py).
4. Weigh the best by those rows (mixture.py).
5. Fit them to all rows, under the mean of the folds' metrics (final.py, assembly.py).
"""

import math
import operator
from collections.abc import Sequence

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._common.workers import thread_map
from nbsgd._data.dataset import Dataset
from nbsgd._data.folds import Fold
from nbsgd._data.table.columns import Table
from nbsgd._model.embedding import Embedding
from nbsgd._selection.metric.families import choose_families
from nbsgd._selection.metric.learning import Metric, MetricLearner
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.search_fit import TunedFit
from nbsgd._selection.tuning.assembly import assemble
from nbsgd._selection.tuning.candidates import (
    BUDGETED,
    EXACT,
    SEMIPARAMETRIC,
    Candidate,
    first_candidates,
    semiparametric_vectors,
)
from nbsgd._selection.tuning.features import Features
from nbsgd._selection.tuning.final import fit_members
from nbsgd._selection.tuning.folds import TrialFolds
from nbsgd._selection.tuning.importance import column_importances
from nbsgd._selection.tuning.intervals import fit_intervals
from nbsgd._selection.tuning.mixture import Stacking
from nbsgd._selection.tuning.progress import TuningMonitor
from nbsgd._selection.tuning.report import tabulate_trials
from nbsgd._selection.tuning.rows import arrange_rows
from nbsgd._selection.tuning.scorer import HeldOutScorer
from nbsgd._selection.tuning.search import CoordinateSearch
from nbsgd._selection.tuning.settings import TuningSettings
from nbsgd._selection.tuning.trials import EmbeddedFold, Log, Trial, Trials
from nbsgd._selection.tuning.validation import check_named_scoring

_SAMPLE_ROWS = 20_000  # that the knots and the first scales come from

# With max_time: the shares of what is left that each stage may take.
_METRIC_SHARE, _SEMIPARAMETRIC_SHARE, _SEARCH_SHARE = 0.35, 0.25, 0.4
_LEAST_SECONDS = 1e-3
# An SVM has a score for each pair of classes. Its fits cost as much as so many rows.
_PAIR_SCORES_PER_SECOND, _PAIR_FIT_ROWS = 2e7, 40


class Tuning:
    """One fit. `run` calls the stages in order."""

    def __init__(self, settings: TuningSettings, monitor: TuningMonitor) -> None:
        self._settings, self._monitor = settings, monitor
        self._rng = np.random.default_rng(settings.seed)
        self._log: Log = {}

    def run(self, data: Dataset) -> TunedFit:
        settings = self._settings
        self._rows = rows = arrange_rows(data, settings, self._rng)
        targets = Targets(rows.data, parts=rows.parts, objective=settings.objective)
        if settings.scoring.is_named:
            held = np.concatenate([fold.test for fold in rows.folds])
            check_named_scoring(settings.scoring, targets, held)
        order = self._rng.permutation(len(targets.y))
        self._features = features = Features(
            rows, targets, order, settings.cv is not None
        )
        sample = features.all[order[:_SAMPLE_ROWS]]
        self._families = choose_families(
            sample, features.encoding.is_numeric, settings.max_time or math.inf
        )
        self._scorer = HeldOutScorer(settings, rows)
        self._by_family = self._learn_metrics()
        metrics = [Metric.average(each) for each in self._by_family]
        return self._finish(self._try(self._starts(metrics)), metrics, data)

    def cross_fitted_rows(self, fit: TunedFit, table: Table) -> Matrix:
        """Transform the user's rows, giving those of the fit as it saw them."""
        X, place = fit.transform(table), self._rows.place
        if isinstance(X, np.ndarray):
            X[place >= 0] = fit.embedding.apply(self._features.all[place[place >= 0]])
        return X

    def _learn_metrics(self) -> list[list[Metric]]:
        """Return each family's metric on each fold."""
        own = self._rows.folds, self._features.by_fold, self._features.detrended[:-1]
        folds = list(zip(*own, strict=True))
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

    def _starts(self, metrics: list[Metric]) -> list[Candidate]:
        settings, targets = self._settings, self._features.detrended[-1]
        n_vectors = semiparametric_vectors(self._features.all, targets, settings)
        starts = []
        for index, pair in enumerate(zip(self._families, metrics, strict=True)):
            starts += first_candidates(index, *pair, targets, settings, n_vectors)
        return starts[:1] if self._monitor.stopped else starts

    def _try(self, starts: list[Candidate]) -> list[Trial]:
        """Return the candidates for the ensemble, all validated on the same rows."""
        folds = map(self._draw_folds, range(len(self._rows.folds)))
        searched, weighed, whole = zip(*folds, strict=True)
        run, found = self._monitor.run, []
        if untuned := [each for each in starts if each.model == SEMIPARAMETRIC]:
            seconds = _SEMIPARAMETRIC_SHARE * run.time_left
            found = self._trials(whole).run(untuned, None, seconds)
            self._monitor.offer(min(found, key=lambda each: each.loss))
        starts = [each for each in starts if each not in untuned]
        if found and not self._has_time_for_pairs(len(starts), found[0]):
            return found
        moves, seconds = self._settings.plan.max_moves, _SEARCH_SHARE * run.time_left
        search = CoordinateSearch(self._trials(searched), self._monitor, moves, seconds)
        winners = search.run(starts)
        # In a region a budgeted model has its vectors to itself, which flatters it.
        for model, parts in (EXACT, weighed), (BUDGETED, whole):
            own = [each for each in winners if each.candidate.model == model]
            if own and any(map(operator.is_not, parts, searched)):
                seconds = _SEARCH_SHARE * run.time_left
                own = self._trials(parts).run([t.candidate for t in own], None, seconds)
            found += own
        return found

    def _draw_folds(self, number: int) -> TrialFolds:
        features, fold = self._features, self._rows.folds[number]
        X, embedding = features.by_fold[number], self._embedding(0, number)
        n_folds, settings = len(features.by_fold), self._settings
        return TrialFolds.draw(
            fold, X, embedding, features.targets, n_folds, settings, self._rng
        )

    def _has_time_for_pairs(self, n_candidates: int, like: Trial) -> bool:
        n_rows = len(like.validation.losses) + _PAIR_FIT_ROWS * len(like.fits)
        n_scores = n_candidates * n_rows * self._features.targets.n_classes**2
        seconds = n_scores / _PAIR_SCORES_PER_SECOND
        return not self._monitor.stopped and seconds < self._monitor.run.time_left

    def _embedding(self, family: int, number: int) -> Embedding:
        return self._families[family].embedding(
            self._by_family[family][number].parameters
        )

    def _trials(self, by_fold: Sequence[list[Fold]]) -> Trials:
        """Embed the rows of each fold's parts under each family's metric."""
        features, embedded = self._features, []
        for number, folds in enumerate(by_fold):
            X = features.by_fold[number]
            embeddings = [
                self._embedding(i, number) for i in range(len(self._families))
            ]
            for fold in folds:
                train, test = X[fold.train], X[fold.test]
                pairs = [(each.apply(train), each.apply(test)) for each in embeddings]
                trend = (
                    features.trends[number].apply(test)[:, None]
                    if features.trends
                    else 0.0
                )
                embedded.append(
                    EmbeddedFold(fold, pairs, features.detrended[number], trend)
                )
        return Trials(
            embedded, features.targets, self._scorer, self._settings, self._log
        )

    def _finish(
        self, trials: list[Trial], metrics: list[Metric], data: Dataset
    ) -> TunedFit:
        """Fit the members to all rows, and build the model around them."""
        settings, features, rng = self._settings, self._features, self._rng
        stacking = Stacking(features.targets, self._scorer, settings)
        mixture = stacking.mix(trials)
        self._monitor.note("final fit", best_score=mixture.score)
        embeddings = [
            family.embedding(metric.parameters)
            for family, metric in zip(self._families, metrics, strict=True)
        ]
        members = fit_members(
            mixture.members, embeddings, features, settings, self._monitor.run
        )
        if len(members) < len(mixture.members):  # there was no time for the others
            mixture = stacking.mix(
                [each for each in mixture.members if each.candidate in members]
            )
        candidates = [each.candidate for each in mixture.members]
        models = tuple(members[each].model for each in candidates)
        model = assemble(
            models, mixture, features, self._rows, embeddings[0], settings, rng
        )
        weights = dict(zip(candidates, mixture.weights, strict=True))
        names, targets = [family.name for family in self._families], features.targets
        intervals = None
        if not targets.n_classes:
            intervals = fit_intervals(
                mixture.held_out, features, self._families[0], settings, rng
            )
        return TunedFit(
            model,
            data.schema,
            tabulate_trials(self._log, weights, names, bool(targets.n_classes)),
            members[candidates[0]].spec,
            column_importances(model, features.all, settings, rng),
            np.array(mixture.score),
            intervals,
        )
