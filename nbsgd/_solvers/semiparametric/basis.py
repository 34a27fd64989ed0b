"""The basis functions of a semiparametric model, whose weights have Gaussian priors.

The functions of a group share a prior variance, and the groups of a kind share a
hyperprior. All functions are centred, so that the intercept is nearly independent.
"""

from functools import cached_property

import numpy as np

from nbsgd._data.knots import N_TAILS, Knots
from nbsgd._kernel.matrices import RadialMatrix
from nbsgd._solvers.primal.cholesky import inverse_factor

BINARY, LINEAR, CURVE, KERNEL = range(4)

_FEWEST_RAMPS, _MOST_RAMPS = 10, 18  # of a curve
_LINEAR_SHARE = 0.25  # of a piece's variance, by its length; the rest is by its rows
_JITTER = 1e-4  # on the vectors' kernel matrix, which bounds their coefficients


class AdditiveBasis:
    """Each column itself, and for a curve a ramp over each of its pieces.

    Independent weights of the ramps make a curve a random walk along the ranks.
    """

    def __init__(self, sample: np.ndarray, n_ramps: int) -> None:
        low, high = sample.min(axis=0), sample.max(axis=0)
        is_curve = ((low < sample) & (sample < high)).any(axis=0)
        spreads = np.where(is_curve, sample.std(axis=0), (high - low) / 2)
        self._factors = 1 / np.where(spreads > 0, spreads, np.inf)
        # If there are too few ramps for all, the columns that vary most get them.
        order = np.argsort(-spreads * is_curve, kind="stable")
        self.columns = np.sort(order[: min(is_curve.sum(), n_ramps // _FEWEST_RAMPS)])
        n_pieces = min(n_ramps // max(1, len(self.columns)), _MOST_RAMPS) - N_TAILS
        self.knots = Knots.fit(sample[:, self.columns], max(n_pieces, 1))
        self._curve, self._piece = np.nonzero(self.knots.rank_increments)
        ranks, lengths = (
            (each / each.sum(axis=1, keepdims=True))[self._curve, self._piece]
            for each in (self.knots.rank_increments, self.knots.linear_increments)
        )
        # A walk of unit steps has a variance of 1/6 about its own mean.
        self._heights = np.sqrt(6 * (ranks + _LINEAR_SHARE * (lengths - ranks)))
        width = len(is_curve)
        self.groups = np.r_[np.arange(width), width + self._curve]
        self.kinds = np.r_[
            np.where(is_curve, LINEAR, BINARY), np.full(len(self.columns), CURVE)
        ]
        self._centre = sample.mean(axis=0)
        self._means = self._ramps(sample[:: 1 + len(sample) // 2000]).mean(axis=0)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        linear = (X - self._centre) * self._factors
        return np.hstack([linear, self._ramps(X) - self._means])

    def _ramps(self, X: np.ndarray) -> np.ndarray:
        positions = self.knots.positions(X[:, self.columns])
        return (positions[:, self._curve] - self._piece).clip(0, 1) * self._heights

    def function(self, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each output's slopes, values at the knots, and constant."""
        linear, ramps = np.split(weights.T, [len(self._factors)], axis=1)
        slopes = linear * self._factors
        rises = np.zeros((len(slopes), *self.knots.locations.shape))
        rises[:, self._curve, self._piece + 1] = ramps * self._heights
        constant = -slopes @ self._centre - ramps @ self._means
        return slopes, rises.cumsum(axis=2), constant


class NystroemBasis:
    """Features whose dot products are the kernel's, within the span of its vectors."""

    def __init__(self, kernel: RadialMatrix, vectors: np.ndarray) -> None:
        self._kernel, gram = kernel, kernel(vectors).astype(np.float64)
        self._means = gram.mean(axis=0).astype(np.float32)
        self._whitening = inverse_factor(gram, _JITTER)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        values = np.subtract(self._kernel(X), self._means, dtype=np.float32)
        return values @ self._rounded.T

    @cached_property
    def _rounded(self) -> np.ndarray:
        return self._whitening.astype(np.float32)

    def function(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each output's coefficients of the vectors, and its constant."""
        coef = weights.T @ self._rounded
        return coef, -coef @ self._means
