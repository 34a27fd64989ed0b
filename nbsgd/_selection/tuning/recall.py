"""Let a model recall its training rows, if many of them were copies.

The search tunes for new rows. But where rows recur among the training rows, they may
recur later too. A row seen n times gets ``(n * its mean target + k * prediction) /
(n + k)``, as under a Dirichlet prior. k is chosen by leaving out one copy at a time.
"""

import numpy as np

from nbsgd._model.base import Model
from nbsgd._model.embedding import Embedding
from nbsgd._model.recalled import Recalled
from nbsgd._selection.metric.targets import Targets

_STRENGTHS = np.geomspace(0.1, 100, 13)


def with_recall(
    model: Model, X: np.ndarray, embedding: Embedding, targets: Targets, n_threads: int
) -> Model:
    """Wrap a model of the features X, whose sample weights are counts."""
    counts = targets.data.sample_weight
    assert counts is not None
    counts = counts / counts.min()  # copying all rows alike shows nothing
    points, at = np.unique(embedding.apply(X), axis=0, return_inverse=True)
    at = at.ravel()
    y = targets.outputs(np.arange(len(X))) if targets.n_classes else targets.y[:, None]

    def mean_by_point(weight: np.ndarray) -> np.ndarray:
        sums = [np.bincount(at, weight * column) for column in y.T]
        return np.transpose(sums) / np.bincount(at, weight)[:, None]

    totals = np.bincount(at, counts)
    rows = np.flatnonzero(totals[at] >= 2)
    if not len(rows):
        return model
    predict = model.probabilities if targets.n_classes else model.scores
    own, n = y[rows], totals[at[rows], None]
    # The summed errors of the other copies, and the model's error.
    others = n * (mean_by_point(counts)[at[rows]] - own)
    errors = predict(X[rows], n_threads) - own
    losses = [
        counts[rows] @ np.square((others + k * errors) / (n - 1 + k)).sum(axis=1)
        for k in _STRENGTHS
    ]
    share = totals / (totals + _STRENGTHS[np.argmin(losses)])
    return Recalled(
        model, embedding, points, mean_by_point(targets.weight), share.clip(0, 0.999)
    )
