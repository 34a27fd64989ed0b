"""Calibrate a classifier on held-out rows, with folds that start from its solution."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nbsgd._common.arrays import row_blocks
from nbsgd._common.warning import warn_caller
from nbsgd._exact.calibration import Calibration, own_scores
from nbsgd._exact.one_vs_one import OneVsOneModel
from nbsgd._exact.solver.problem import TrainingSet
from nbsgd._kernel.spec import sample_rows
from nbsgd._search.folds import Fold

# Solves other weights of the same rows, roughly, or gives None once the time is up.
Refit: TypeAlias = Callable[[TrainingSet], OneVsOneModel | None]

_N_FOLDS = 5
# A sigmoid has two parameters, so further folds add nothing once so many rows are
# scored, in all and of each class.
_ENOUGH_ROWS, _ENOUGH_OF_A_CLASS = 2500, 50
_FOLD_ERROR = 0.25  # the folds' tolerance, as a share of the scores' spread


def fold_tolerance(model: OneVsOneModel, rows: TrainingSet) -> float:
    """Return a tolerance whose errors in the scores would not change a sigmoid."""
    spreads = model.scores(sample_rows(rows.X, rows.present), 1).std(axis=0)
    return _FOLD_ERROR * min(1.0, float(np.median(spreads)))


def calibrate(
    whole: OneVsOneModel,
    rows: TrainingSet,
    refit: Refit,
    folds: Sequence[Fold] | None,
    n_threads: int,
) -> Calibration:
    """Fit the sigmoids on `folds` if those test every class, or else on new ones."""
    n_classes = len(rows.members)
    width = rows.n_problems + rows.X.size // len(rows.y)  # values held for a row
    scores: list[np.ndarray] = []
    scored = np.empty(0, np.intp)
    tested = np.concatenate([scored, *(test for _, test in folds or ())])
    if len(np.unique(rows.y[tested])) < n_classes:
        folds = None
    for train, test in folds or _stratified_folds(rows):
        model = refit(replace(rows, weight=_fold_weights(rows, train)))
        if model is None and scores:
            break
        if model is None:
            warn_caller(
                "The fit was stopped before a fold was solved, so probabilities are "
                "calibrated on training rows and may be overconfident. Raise max_time.",
                ConvergenceWarning,
            )
            model = whole
        for block in row_blocks(len(test), width):
            chosen = test[block]
            all_scores = model.scores(rows.X[chosen], n_threads)
            scores.append(own_scores(all_scores, rows.y[chosen], n_classes))
        scored = np.r_[scored, test]
        counts = np.bincount(rows.y[scored], minlength=n_classes)
        if len(scored) >= _ENOUGH_ROWS and counts.min() >= _ENOUGH_OF_A_CLASS:
            break
    coverage = min(1, len(scored) / len(rows.present))
    return Calibration.fit(
        np.vstack(scores), rows.y[scored], rows.weight[scored], coverage
    )


def _stratified_folds(rows: TrainingSet) -> Iterator[Fold]:
    """Deal out each class's rows in a shuffled order, the same in every fit."""
    generator = np.random.RandomState(0)
    order = np.concatenate([generator.permutation(each) for each in rows.members])
    for first in range(min(_N_FOLDS, len(order))):
        yield np.delete(order, np.s_[first::_N_FOLDS]), order[first::_N_FOLDS]


def _fold_weights(rows: TrainingSet, train: np.ndarray) -> np.ndarray:
    """Weigh the training rows. A class that would have none keeps all of its own."""
    counts = np.bincount(train, minlength=len(rows.y))
    for members in rows.members:
        if not counts[members].any():
            counts[members] = 1
    return counts * rows.weight
