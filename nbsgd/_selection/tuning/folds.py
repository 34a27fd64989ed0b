"""The candidates' validation folds: whole, subsampled, or cut into regions."""

import math
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from nbsgd._data.folds import N_FOLDS, Fold, random_folds, random_group_folds
from nbsgd._model.embedding import Embedding
from nbsgd._selection.metric.regions import split_regions
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.out_of_fold import OutOfFold
from nbsgd._selection.tuning.settings import TuningPlan, TuningSettings

_MOST_PAIR_SCORES = 1 << 21  # for the held-out rows of one candidate
_LEAST_SPREAD = 0.05  # times the largest, added to each region's sampling weight
_FEWEST_REGIONS, _MOST_REGIONS, _SEARCHED_SHARE = 3, 16, 0.2
_BUDGETED_ROWS = 25_000  # a budgeted model is global, so its trials take a sample
_ROWS_PER_SECOND, _FEWEST_ROWS = 2_000, 500  # of the trials, with max_time


class TrialFolds(NamedTuple):
    """As much of one fold as the trials can afford.

    Candidates are tuned on the parts that are `searched`. The winners are tried again
    on those that are `weighed`, so that the ensemble's weights and its intervals stand
    for all rows. `whole` holds out the same rows, from a model of the entire fold.
    """

    searched: list[Fold]
    weighed: list[Fold]
    whole: list[Fold]

    @classmethod
    def draw(
        cls,
        fold: Fold,
        features: Any,
        embedding: Embedding,
        targets: Targets,
        n_folds: int,
        settings: TuningSettings,
        rng: np.random.Generator,
    ) -> Self:
        plan, n_rows = settings.plan, len(targets.y)
        seconds = settings.max_time or math.inf
        affordable = max(_ROWS_PER_SECOND * seconds / n_folds, _FEWEST_ROWS)
        if settings.binding_budget(n_rows):
            sample = [subsample_fold(fold, int(min(_BUDGETED_ROWS, affordable)))]
            return cls(sample, sample, sample)
        # Many classes make small problems, one for each pair.
        whole = plan.whole_fold_rows * math.sqrt(max(1, targets.n_classes / 2))
        if n_rows <= min(whole, 2 * affordable):
            return cls(*[[fold]] * 3)
        wanted = _SEARCHED_SHARE * n_rows // plan.region_rows
        count = int(np.clip(wanted, _FEWEST_REGIONS, _MOST_REGIONS))
        size = int(min(plan.region_rows, max(2 * affordable / count, _FEWEST_ROWS)))
        draw = partial(draw_regions, fold, embedding.apply(features), targets, rng)
        searched = weighed = draw(size, count)
        if count < _MOST_REGIONS and settings.max_time is None:
            is_covered = n_rows <= plan.weighed_rows
            weighed = draw(
                plan.weighed_region_rows if is_covered else size, _MOST_REGIONS
            )
        held = OutOfFold.join(weighed, [np.empty(0)])
        train = fold.train[: int(min(4 * affordable, plan.most_global_rows))]
        return cls(searched, weighed, [Fold(train, held.rows, held.share)])


def draw_folds(
    targets: Targets, plan: TuningPlan, rng: np.random.Generator
) -> list[Fold]:
    """Return as many of the random folds as it takes to hold out enough rows."""
    n_rows, n_classes = len(targets.y), targets.n_classes
    groups = targets.data.groups
    wanted = plan.held_out_rows / (n_rows if groups is None else len(np.unique(groups)))
    if n_classes:
        wanted = max(
            wanted, plan.held_out_minority / (n_rows - np.bincount(targets.y).max())
        )
    draw = random_folds if groups is None else random_group_folds
    folds = list(islice(draw(targets.data, rng), math.ceil(N_FOLDS * wanted)))
    if not folds:
        raise ValueError(
            "Tuning needs rows to hold out, but y has only 1 sample"
            f"{' of each class' * bool(n_classes)}. Pass more rows."
        )
    most = max(plan.held_out_minority, _MOST_PAIR_SCORES // max(1, n_classes**2 // 2))
    if groups is not None:  # the rest of a group must not be learned from
        return [Fold(train, test[:most]) for train, test, _ in folds]
    return [Fold(np.r_[train, test[most:]], test[:most]) for train, test, _ in folds]


def draw_regions(
    fold: Fold,
    X: Any,
    targets: Targets,
    rng: np.random.Generator,
    size: int,
    count: int,
) -> list[Fold]:
    """Cut a fold into regions of X of about `size` rows, and keep up to `count`.

    Regions whose targets vary are likelier to be kept, so that a rare class is seen.
    """
    is_held = np.zeros(len(targets.y), bool)
    is_held[fold.test] = True
    regions = split_regions(X, np.r_[fold.train, fold.test], size, rng)
    regions = [rows for rows in regions if 0 < is_held[rows].sum() < len(rows)]
    if not regions:  # the held-out rows lie apart from all others
        return [subsample_fold(fold, size * count)]
    spreads = np.array(
        [np.linalg.norm(targets.outputs(rows).std(0)) for rows in regions]
    )
    spreads += _LEAST_SPREAD * spreads.max() or 1
    probabilities = np.minimum(1, count * spreads / spreads.sum())
    if count >= len(regions):
        probabilities[:] = 1
    # Systematic sampling: neighbours in the list are neighbours in space.
    is_kept = np.diff(np.floor(rng.random() + np.r_[0, probabilities.cumsum()])) > 0
    is_kept[probabilities.argmax()] |= not is_kept.any()
    return [
        Fold(rows[~is_held[rows]], rows[is_held[rows]], 1 / probabilities[index])
        for index, rows in enumerate(regions)
        if is_kept[index]
    ]


def subsample_fold(fold: Fold, size: int) -> Fold:
    """Keep about `size` rows of a fold, at random."""
    step = math.ceil((len(fold.train) + len(fold.test)) / size)
    return Fold(fold.train[::step], fold.test[::step])
