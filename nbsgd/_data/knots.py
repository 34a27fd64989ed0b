"""The knots of a piecewise linear function of each feature, and two such functions."""

from typing import NamedTuple, Self

import numpy as np

from nbsgd._core.base.piecewise import interpolate

_FEWEST_PIECES, _MOST_PIECES, _ROWS_A_PIECE = 4, 24, 40
_TAIL = 0.005  # a knot here keeps a far outlier from flattening the last piece
N_TAILS = 2  # the pieces that those knots add
_CLIP = 4.0  # standard deviations, which the soft clip approaches
_BINARY_INCREMENT = 2.0  # as in a standardised column of equally many zeros and ones


class Knots(NamedTuple):
    """A row for each feature. One with fewer knots repeats its last.

    The increments are those of each piece under two warps of unit variance: the feature
    with its outliers softly clipped, and its ranks.
    """

    locations: np.ndarray
    linear_increments: np.ndarray
    rank_increments: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray, most_pieces: int = _MOST_PIECES) -> Self:
        n_pieces = np.clip(len(sample) // _ROWS_A_PIECE, _FEWEST_PIECES, most_pieces)
        width = n_pieces + N_TAILS
        locations = np.empty((sample.shape[1], width + 1))
        increments = np.zeros((2, sample.shape[1], width))
        for j, column in enumerate(sample.T):
            values = np.sort(column)
            knots = _choose_knots(values, n_pieces)
            locations[j, : len(knots)], locations[j, len(knots) :] = knots, knots[-1]
            if len(knots) == 2:
                increments[:, j, 0] = _BINARY_INCREMENT
            elif len(knots) > 2:
                increments[:, j, : len(knots) - 1] = _initial_increments(values, knots)
        return cls(locations, *increments)

    @property
    def n_pieces(self) -> np.ndarray:
        return np.count_nonzero(self.rank_increments, axis=1)

    def positions(self, features: np.ndarray) -> np.ndarray:
        """Return each value's piece, plus how far along that piece it lies."""
        n_features, width = self.rank_increments.shape
        numbers = np.minimum(np.arange(width + 1.0), self.n_pieces[:, None])
        positions = interpolate(
            features, np.arange(n_features), self.locations, numbers
        )
        return np.minimum(positions, np.nextafter(width, 0))


def _choose_knots(values: np.ndarray, n_pieces: int) -> np.ndarray:
    """Take quantiles of sorted values, where no one value counts for many pieces."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= n_pieces + 1:
        return distinct
    shares = np.minimum(counts, len(values) / n_pieces).cumsum()
    levels = np.r_[np.linspace(0, 1, n_pieces + 1), _TAIL, 1 - _TAIL]
    return np.unique(distinct[shares[:-1].searchsorted(levels * shares[-1])])


def _initial_increments(values: np.ndarray, knots: np.ndarray) -> list[np.ndarray]:
    tail = int(2 * _TAIL * len(values))
    low, high = values[tail], values[-1 - tail]
    bulk = values.clip(low, high) if low < high else values
    unit = knots[-1] - knots[0]  # so that squares neither overflow nor underflow
    scores = (knots - bulk.mean()) / unit / max((bulk / unit).std(), 1e-100)
    clipped = scores / np.hypot(1, scores / _CLIP)
    ranks = values.searchsorted(knots) + values.searchsorted(knots, "right")
    return [np.diff(at) / np.interp(values, knots, at).std() for at in (clipped, ranks)]
