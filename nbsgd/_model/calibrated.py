"""From scores to probabilities, by Platt scaling and pairwise coupling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import expit

from nbsgd._common.arrays import row_blocks
from nbsgd._common.features import Matrix
from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._model.base import Wrapper, count_pairs, highest

# Beyond these log odds a probability would round to zero in float32.
MOST_LOG_ODDS = 60.0
# Coupling squares the pairs' probabilities, so like LIBSVM it keeps them above 1e-7.
MOST_COUPLED_ODDS = 16.0
_COUPLING_ARRAYS = 12  # values that it holds for each pair
COUPLING_STEPS = 3  # more change the log loss by under a hundredth


@stored("Calibration")
class Calibration(NamedTuple):
    """The log odds of each pair's positive class are ``slope * score + offset``."""

    slope: Annotated[np.ndarray, Array("n_pairs")]
    offset: Annotated[np.ndarray, Array("n_pairs")]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Turn the pairs' scores into a column for each class."""
        odds = np.clip(scores * self.slope + self.offset, -MOST_LOG_ODDS, MOST_LOG_ODDS)
        if len(self.slope) == 1:
            return expit(odds * [-1, 1])
        blocks = row_blocks(len(odds), _COUPLING_ARRAYS * len(self.slope))
        return np.vstack([_couple(odds[rows]) for rows in blocks])

    def class_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the log odds of two classes, or each one's log probability of more."""
        if len(self.slope) == 1:
            return scores * self.slope + self.offset
        return np.log(self.probabilities(scores))


@stored("Calibrated")
@dataclass(frozen=True, eq=False)
class Calibrated(Wrapper):
    """Adds probabilities to a classifier.

    If it `decides`, they also give the scores and the class. Otherwise those are the
    classifier's own, as in scikit-learn.
    """

    calibration: Calibration
    decides: bool = False

    def validate(self) -> None:
        if len(self.calibration.slope) != count_pairs(self.n_outputs):
            raise ValueError("the calibration is for another number of classes")

    @property
    def has_probabilities(self) -> bool:
        return True

    @property
    def counts_votes(self) -> bool:
        return self.model.counts_votes and not self.decides

    def scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        if not self.decides:
            return self.model.scores(X, n_threads)
        return self._from_pairs(self.calibration.class_scores, X, n_threads)

    def classify(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        if not self.decides:
            return self.model.classify(X, n_threads)
        return highest(self.scores(X, n_threads))

    def probabilities(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        return self._from_pairs(self.calibration.probabilities, X, n_threads)

    def _from_pairs(
        self, convert: Callable[..., np.ndarray], X: Matrix, n_threads: int | None
    ) -> np.ndarray:
        blocks = row_blocks(X.shape[0], max(self.n_outputs, 2) ** 2)
        return np.vstack([convert(self.pair_scores(X[b], n_threads)) for b in blocks])


def _couple(odds: np.ndarray) -> np.ndarray:
    """Join the pairs' probabilities r into those of the classes, p.

    ``1 / p_i = 1 + sum_j r_ji / r_ij`` is exact where the pairs agree with each other.
    Where they do not, damped Jacobi steps go on towards the least
    ``sum (r_ji p_i - r_ij p_j)^2``, which is LIBSVM's pairwise coupling.
    """
    n_classes = int(np.sqrt(2 * odds.shape[1])) + 1
    first, second = np.triu_indices(n_classes, 1)
    inverse_odds = np.zeros((len(odds), n_classes, n_classes))  # r_ji / r_ij
    ratio = np.exp(odds.clip(-MOST_COUPLED_ODDS, MOST_COUPLED_ODDS))
    inverse_odds[:, first, second], inverse_odds[:, second, first] = 1 / ratio, ratio
    p = _normalised(1 / (1 + inverse_odds.sum(axis=2)))
    lost = inverse_odds / (1 + inverse_odds)  # r_ji
    diagonal, cross = np.square(lost).sum(axis=2), lost / (1 + inverse_odds)
    for _ in range(COUPLING_STEPS):
        off_diagonal = np.einsum("nij,nj->ni", cross, p)
        squares = (p * (diagonal * p - off_diagonal)).sum(axis=1, keepdims=True).clip(0)
        p = (p + _normalised((off_diagonal + squares) / diagonal)) / 2
    return p


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=1, keepdims=True)
