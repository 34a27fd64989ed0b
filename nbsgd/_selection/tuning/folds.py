"""The candidates' validation folds: whole, subsampled, or cut into regions."""

import math
from itertools import islice
from typing import Any

import numpy as np

from nbsgd._data.folds import N_FOLDS, Fold, random_folds, random_group_folds
from nbsgd._selection.metric.regions import split_regions
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.tuning.settings import TuningPlan

_MOST_PAIR_SCORES = 1 << 23  # for the held-out rows of one candidate
_LEAST_SPREAD = 0.05  # times the largest, added to each region's sampling weight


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
    size: int,
    count: int,
    rng: np.random.Generator,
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
