"""Which rows a candidate learns from, and which it is judged on."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbsgd._auto.metric.regions import split_regions
from nbsgd._auto.task import Task

_N_PARTS = 5  # a fold holds out one of these
# Folds are added until so many rows are held out: in all, and of the smaller classes.
_ENOUGH_ROWS, _ENOUGH_MINORITY = 360, 80
_MOST_PAIR_SCORES = 1 << 23  # for the held-out rows of one candidate
_LEAST_SPREAD = 0.05  # of a region's targets relative to the largest, as its chance


class Holdout(NamedTuple):
    """Training rows and held-out rows. Each of those stands for `share` of its like."""

    train: np.ndarray
    held: np.ndarray
    share: float = 1.0


def draw_folds(task: Task, rng: np.random.Generator) -> list[Holdout]:
    """Return the first few of five stratified folds, with shuffled rows."""
    order = dealt = rng.permutation(len(task.y))
    wanted = _ENOUGH_ROWS / len(order)
    if task.n_classes:
        counts = np.bincount(task.y)
        dealt = order[np.argsort(task.y[order], kind="stable")]
        dealt = dealt[counts[task.y[dealt]] > 1]  # a class's only row must be learned
        wanted = max(wanted, _ENOUGH_MINORITY / (len(order) - counts.max()))
    if len(dealt) < 2:
        raise ValueError(
            "Tuning needs rows to hold out, but y has only 1 sample"
            f"{' of each class' * bool(task.n_classes)}. Pass more rows."
        )
    n_folds = min(math.ceil(_N_PARTS * wanted), _N_PARTS, len(dealt))
    most = max(_ENOUGH_MINORITY, _MOST_PAIR_SCORES // max(1, task.n_classes**2 // 2))
    folds = []
    for first in range(n_folds):
        is_held = np.isin(order, dealt[first::_N_PARTS])
        is_held &= is_held.cumsum() <= most
        folds.append(Holdout(order[~is_held], order[is_held]))
    return folds


def draw_regions(
    fold: Holdout, X: Any, task: Task, size: int, count: int, rng: np.random.Generator
) -> list[Holdout]:
    """Cut a fold into regions of X of about `size` rows, and keep up to `count`.

    Regions whose targets vary are likelier to be kept, so that a rare class is seen.
    """
    is_held = np.zeros(len(task.y), bool)
    is_held[fold.held] = True
    regions = split_regions(X, np.r_[fold.train, fold.held], size, rng)
    regions = [rows for rows in regions if 0 < is_held[rows].sum() < len(rows)]
    spreads = np.array([np.linalg.norm(task.outputs(rows).std(0)) for rows in regions])
    spreads += _LEAST_SPREAD * spreads.max() or 1
    chances = np.minimum(1, count * spreads / spreads.sum())
    if count >= len(regions):
        chances[:] = 1
    # Systematic sampling: neighbours in the list are neighbours in space.
    is_kept = np.diff(np.floor(rng.random() + np.r_[0, chances.cumsum()])) > 0
    is_kept[chances.argmax()] |= not is_kept.any()
    return [
        Holdout(rows[~is_held[rows]], rows[is_held[rows]], 1 / chances[place])
        for place, rows in enumerate(regions)
        if is_kept[place]
    ]


def thin_fold(fold: Holdout, size: int) -> Holdout:
    """Keep about `size` rows of a fold, at random."""
    step = math.ceil((len(fold.train) + len(fold.held)) / size)
    return Holdout(fold.train[::step], fold.held[::step])
