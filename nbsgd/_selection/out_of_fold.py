"""Fit a learner on a fold, along a path in C, and predict the rows that it held out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from nbsgd._common.run import Run
from nbsgd._data.dataset import Dataset
from nbsgd._data.folds import Fold
from nbsgd._model.constant import constant_fit
from nbsgd._model.fitted import Fitted
from nbsgd._solvers.learner import Learner


class FoldData(NamedTuple):
    """A fold with its data. `test` has the rows `fold.test`, and all classes."""

    fold: Fold
    train: Dataset
    test: Dataset

    @classmethod
    def of(cls, data: Dataset, fold: Fold) -> Self:
        """Weigh each row by how often the fold lists it, so that X is not copied."""
        counts = np.bincount(fold.train, minlength=len(data.y)).astype(np.float64)
        if data.sample_weight is not None:
            counts *= data.sample_weight
        return cls(fold, data.with_sample_weight(counts), data.take(fold.test))


class FoldFit(NamedTuple):
    """A model of a split's training rows, and the seconds that it took."""

    fitted: Fitted
    split: FoldData
    seconds: float

    def predictions(self, n_threads: int, rows: slice = slice(None)) -> np.ndarray:
        """Score held-out rows: a column of targets, or one for each pair of classes."""
        X, classes = self.split.test.X[rows], self.split.test.schema.classes
        if classes is None:
            return self.fitted.scores(X, n_threads)
        return self.fitted.pair_scores_among(classes, X, n_threads)


class OutOfFold(NamedTuple):
    """The held-out `rows` of some folds, with their shares and predictions."""

    rows: np.ndarray
    share: np.ndarray
    predictions: np.ndarray

    @classmethod
    def join(cls, folds: Sequence[Fold], predictions: Sequence[np.ndarray]) -> Self:
        return cls(
            np.concatenate([fold.test for fold in folds]),
            np.concatenate([np.full(len(fold.test), fold.share) for fold in folds]),
            np.concatenate(predictions),
        )


def fit_fold(
    learner: Learner,
    split: FoldData,
    Cs: Sequence[float],
    run: Run,
    start: Fitted | None = None,
) -> Iterator[FoldFit]:
    """Yield the fit at each of the ascending `Cs`. One class alone gives a constant."""
    train = split.train.without_absent_classes()
    if train.schema.n_classes == 1:
        path: Iterable[Any] = [(constant_fit(train.schema, 0), 0.0)] * len(Cs)
    else:
        if learner.class_weight == "balanced":  # of this fold's rows
            labelled = train._replace(y=train.labels)
            train = labelled.with_classes("balanced", train.schema.classes)
        path = learner.path(train, Cs, run, start)
    return (FoldFit(fitted, split, seconds) for fitted, seconds in path)
