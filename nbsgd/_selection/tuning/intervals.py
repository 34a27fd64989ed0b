"""Fit a regression's conformal intervals to its out-of-fold residuals.

The residuals are divided by a model of their size (Papadopoulos et al. 2008). That
model is cross-fitted, so that no residual is divided by a size learned from itself.
"""

import numpy as np

from nbsgd._common.run import Run
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema
from nbsgd._model.constant import constant_fit
from nbsgd._model.intervals import (
    Intervals,
    Residuals,
    ResidualSize,
    log_sizes,
    size_rows,
    typical_size,
)
from nbsgd._selection.metric.families import Family
from nbsgd._selection.out_of_fold import OutOfFold
from nbsgd._selection.tuning.features import Features
from nbsgd._selection.tuning.settings import TuningSettings

_MOST_RESIDUALS, _FEWEST_UNITS, _N_FOLDS = 10_000, 30, 3
_N_VECTORS, _MOST_FEATURES = 200, 512
# With max_time, for each second: these, and the rows that the size is learned from.
_TIMED_VECTORS, _TIMED_FEATURES, _TIMED_ROWS = 30, 30, 500
_PREDICTION_RANGE = 0.5  # a deviation of the targets, in kernel widths


def fit_intervals(
    held_out: OutOfFold,
    features: Features,
    family: Family,
    settings: TuningSettings,
    rng: np.random.Generator,
) -> Intervals:
    """The size depends on the prediction, and on the features as `family` starts."""
    targets, seconds = features.targets, settings.max_time or np.inf
    kept = rng.permutation(len(held_out.rows))[:_MOST_RESIDUALS]
    rows, share, scores = (each[kept] for each in held_out)
    predictions = scores[:, 0].clip(*targets.bounds)
    weight = targets.weight[rows] * share
    residuals, groups = targets.y[rows] - predictions, targets.data.groups
    units, codes = np.unique(
        rows if groups is None else groups[rows], return_inverse=True
    )
    typical = typical_size(residuals) or targets.spread
    if len(units) < _FEWEST_UNITS:
        constant = constant_fit(Schema(1), np.log(typical))
        size = ResidualSize(constant, None, 0.0, 0.0, np.log([typical, typical]))
        return Intervals(size, Residuals(residuals / typical, weight))

    X, embedding = features.all[rows], None
    if isinstance(X, np.ndarray) and X.shape[1] <= min(
        _MOST_FEATURES, _TIMED_FEATURES * seconds
    ):
        embedding = family.embedding(family.start())  # noise may depend on any column
    centre, factor = float(predictions.mean()), _PREDICTION_RANGE / targets.spread
    logs = log_sizes(residuals, typical)
    inputs = size_rows(X, predictions, embedding, centre, factor)
    data = Dataset.of(inputs, logs, weight * ~targets.is_gross_outlier[rows])
    learner = settings.learners.semiparametric.replace(
        kernel="laplacian",
        gamma=1.0,
        budget=int(np.clip(_TIMED_VECTORS * seconds, _TIMED_VECTORS, _N_VECTORS)),
        random_state=settings.seed,
    )
    most = int(np.clip(_TIMED_ROWS * seconds, _TIMED_ROWS, len(rows) + _TIMED_ROWS))

    def fit(is_used: np.ndarray) -> ResidualSize:
        train = data.take(np.flatnonzero(is_used)[:most])
        model = learner.fit(train, Run(settings.n_threads))
        ends = np.array([logs.min(), logs.max()])
        return ResidualSize(model, embedding, centre, factor, ends)

    turns = rng.permutation(len(units))[codes] % _N_FOLDS
    for is_held in turns == np.arange(_N_FOLDS)[:, None]:
        size = fit(~is_held)
        residuals[is_held] /= size(X[is_held], predictions[is_held], settings.n_threads)
    return Intervals(fit(turns >= 0), Residuals(residuals, weight))
