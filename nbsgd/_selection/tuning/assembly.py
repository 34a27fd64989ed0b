"""Build the model of a table around the fitted members."""

import numpy as np

from nbsgd._model.base import Model
from nbsgd._model.bounded import Bounded
from nbsgd._model.embedding import Embedding
from nbsgd._model.ensemble import Ensemble, pool
from nbsgd._model.thresholded import Thresholded
from nbsgd._model.transformed import Transformed
from nbsgd._model.trended import Trended
from nbsgd._selection.tuning.features import Features
from nbsgd._selection.tuning.mixture import Mixture
from nbsgd._selection.tuning.recall import with_recall
from nbsgd._selection.tuning.rows import TuningRows
from nbsgd._selection.tuning.settings import TuningSettings

# The kernel values that may be spent on a regression's offset, and with max_time.
_KERNEL_VALUES, _TIMED_KERNEL_VALUES, _FEWEST_ROWS = 2e8, 2e6, 500
_CLIPPING_ROUNDS = 8


def assemble(
    members: tuple[Model, ...],
    mixture: Mixture,
    features: Features,
    rows: TuningRows,
    embedding: Embedding,
    settings: TuningSettings,
    rng: np.random.Generator,
) -> Transformed:
    """`embedding` tells which rows are the same, if they are to be recalled."""
    targets = features.targets
    model = Ensemble(members, mixture.weights, mixture.offset)
    if not targets.n_classes:
        offset = mixture.offset + _offset(model, features, settings, rng)
        model = Ensemble(members, mixture.weights, offset)
    whole: Model = model
    if (
        rows.recurs
        and isinstance(features.plain, np.ndarray)
        and settings.binding_budget(len(targets.y)) is None
        and targets.objective.is_quadratic
    ):
        whole = with_recall(
            whole, features.plain, embedding, features.detrended[-1], settings.n_threads
        )
    if features.trends:
        whole = Trended(whole, features.trends[-1])
    if mixture.thresholds is not None:
        whole = Thresholded(whole, mixture.thresholds)
    if not targets.n_classes and np.isfinite(targets.bounds).any():
        whole = Bounded(whole, targets.bounds)
    return Transformed(whole, features.encoding)


def _offset(
    model: Ensemble,
    features: Features,
    settings: TuningSettings,
    rng: np.random.Generator,
) -> float:
    """Return what centres each member's training residuals, as in its trial.

    An SVM's loss aims at the median. With this offset the predictions add up to the
    targets' total, also when they have been clipped.
    """
    targets = features.targets
    values = _KERNEL_VALUES if settings.max_time is None else _TIMED_KERNEL_VALUES
    count = max(int(values / (1 + model.n_vectors)), _FEWEST_ROWS)
    rows = rng.permutation(len(targets.y))[:count]
    X = features.all[rows]
    trend = features.trends[-1].apply(X)[:, None] if features.trends else 0.0
    scores = [each.scores(X, settings.n_threads) + trend for each in model.members]
    offset = model.weights @ [targets.offset(each[:, 0], rows) for each in scores]
    predictions = pool(scores, model.weights, model.offset)[:, 0]
    for _ in range(_CLIPPING_ROUNDS * targets.objective.is_quadratic):
        offset += targets.offset((predictions + offset).clip(*targets.bounds), rows)
    return float(offset)
