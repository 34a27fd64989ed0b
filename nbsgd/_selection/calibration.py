"""Calibrate an exact classifier on folds that start from its solution."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nbsgd._common.arrays import row_blocks
from nbsgd._common.run import Run
from nbsgd._common.warning import warn_caller
from nbsgd._data.dataset import Dataset
from nbsgd._data.folds import Fold, random_folds
from nbsgd._kernel.spec import sample_rows
from nbsgd._model.base import Model
from nbsgd._model.calibrated import Calibrated, Calibration
from nbsgd._model.fitted import Fitted
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._selection.out_of_fold import FoldData, FoldFit, fit_fold
from nbsgd._selection.sigmoids import fit_sigmoids, own_scores
from nbsgd._solvers.dual.learner import ExactFit
from nbsgd._solvers.learner import Learner

# A sigmoid has two parameters, so further folds add nothing once so many rows are
# scored, in all and of each class.
_ENOUGH_ROWS, _ENOUGH_OF_A_CLASS = 2500, 50
_FOLD_ERROR = 0.25  # the folds' tolerance, as a share of the scores' spread


@dataclass(frozen=True, eq=False)
class CalibratingLearner(Learner):
    """Fits as `prototype` does, and adds probabilities if `probability` asks for them.

    They come from the `folds`, or by default from random ones.
    """

    prototype: Learner
    folds: Sequence[Fold] | None = None

    def check(self) -> None:
        _ = self._inner

    @cached_property
    def _inner(self) -> Learner:
        if self.prototype.spec is self.spec:
            return self.prototype
        return replace(self.prototype, spec=self.spec)

    def adapt_to_cell(self, data: Dataset) -> tuple[dict[str, Any], Dataset]:
        return self._inner.adapt_to_cell(data)

    def fit(self, data: Dataset, run: Run, start: Fitted | None = None) -> Fitted:
        fitted = self._inner.fit(data, run, start)
        if not self.parameters.get("probability"):
            return fitted
        calibration = self._calibrate(fitted, data, run)
        return replace(fitted, model=Calibrated(fitted.model, calibration))

    def path(
        self, data: Dataset, Cs: Sequence[float], run: Run, start: Fitted | None = None
    ) -> Iterator[tuple[Fitted, float]]:
        """Each fit is calibrated only when asked, since few scorers need that."""
        for fitted, seconds in self._inner.path(data, Cs, run, start):
            if self.parameters.get("probability"):
                calibrate = partial(self._calibrate, fitted, data, run)
                fitted = replace(
                    fitted, model=_LazilyCalibrated(fitted.model, calibrate)
                )
            yield fitted, seconds

    def _calibrate(self, fitted: Fitted, data: Dataset, run: Run) -> Calibration:
        whole, n_classes = fitted.find(ExactFit), data.schema.n_classes
        learner = self._fold_learner(whole, data)
        folds: list[Fold] = []
        scores, counts = [], np.zeros(n_classes, np.intp)
        for fold in self._choose_folds(data):
            split = FoldData.of(data, fold)
            if (fit := _fit_in_time(learner, split, whole, run)) is None:
                if folds:
                    break
                warn_caller(
                    "The fit was stopped before a fold was solved, so probabilities "
                    "are calibrated on training rows and may be overconfident. Raise "
                    "max_time.",
                    ConvergenceWarning,
                )
            folds.append(fold)
            scores += _own_scores(fit or FoldFit(whole, split, 0.0), run.n_threads)
            counts += np.bincount(split.test.y, minlength=n_classes)
            if counts.sum() >= _ENOUGH_ROWS and counts.min() >= _ENOUGH_OF_A_CLASS:
                break
        rows = np.concatenate([np.empty(0, np.intp), *(fold.test for fold in folds)])
        return fit_sigmoids(
            np.vstack([np.empty((0, n_classes - 1)), *scores]),
            data.y[rows],
            data.all_weights[rows],
            coverage=min(1, len(rows) / data.n_rows) or 1,
        )

    def _choose_folds(self, data: Dataset) -> Iterable[Fold]:
        """Use the given folds if they hold out every class, and else random ones."""
        tested = {
            code for fold in self.folds or () for code in np.unique(data.y[fold.test])
        }
        if self.folds and len(tested) == data.schema.n_classes:
            return self.folds
        return random_folds(data, np.random.default_rng(0))

    def _fold_learner(self, whole: ExactFit, data: Dataset) -> Learner:
        """Keep gamma and the weights, and loosen tol as far as a sigmoid allows."""
        spreads = whole.pair_scores(sample_rows(data.X, data.rows), 1).std(axis=0)
        tol = _FOLD_ERROR * min(1.0, float(np.median(spreads)))
        return self._inner.replace(
            gamma=whole.find(OneVsOne).kernel.gamma,
            class_weight=None,
            screening=None,
            tol=max(tol, self.parameters["tol"]),
        )


class _LazilyCalibrated(Calibrated):
    """Calibrates itself when its probabilities are first needed."""

    def __init__(self, model: Model, calibrate: Callable[[], Calibration]) -> None:
        vars(self).update(model=model, decides=False, _calibrate=calibrate)

    @cached_property
    def calibration(self) -> Calibration:
        return vars(self)["_calibrate"]()


def _fit_in_time(
    learner: Learner, split: FoldData, whole: ExactFit, run: Run
) -> FoldFit | None:
    if run.stopped:
        return None
    [fit] = fit_fold(learner, split, [whole.C], run.nested(), whole)
    is_cut = isinstance(fit.fitted, ExactFit) and not fit.fitted.has_converged
    return None if is_cut and run.max_time is not None else fit


def _own_scores(fit: FoldFit, n_threads: int) -> list[np.ndarray]:
    """Score in blocks, since all pairs' scores of many classes would not fit."""
    y, n_classes = fit.split.test.y, fit.split.test.schema.n_classes
    return [
        own_scores(fit.predictions(n_threads, rows), y[rows], n_classes)
        for rows in row_blocks(len(y), n_classes**2)
    ]
