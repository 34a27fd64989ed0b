"""Bayesian linear regression, with prior variances that maximise the evidence.

The posterior is approximated by a Gaussian at its mode, of precision H (MacKay 1992).
A weight of prior variance v is determined by the data to the degree
``g = 1 - (H^-1)_jj / v``, and a group's next variance is ``sum w^2 / sum g``. The mode
is found by conjugate gradients, which H of a sample of the rows preconditions.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nbsgd._common.arrays import row_blocks
from nbsgd._common.threads import single_threaded_blas
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._solvers.primal.cholesky import inverse_factor
from nbsgd._solvers.semiparametric.likelihood import Likelihood

_HESSIAN_ROWS = 5000
_INTERCEPT_PRECISION = 1e-3
_VARIANCE_RANGE = (1e-6, 1e6)
# A group's variance is drawn towards that of its kind, as if by so many weights.
_PRIOR_WEIGHTS = 3.0
_STEPS, _LAST_STEPS, _MOST_HALVINGS = 3, 20, 10
_TOLERANCE = 0.01  # twice the decrease that a Newton step predicts, in nats
_RATIOS = np.geomspace(1e-4, 1e7, 23)
_SETTLED = 0.1  # the change in the logarithm of each kind's variance


class Posterior:
    """Holds the `weights`, a row for each column of the float32 `features`.

    The first column is of ones. The others have `groups`, whose kinds are `kinds`.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        n_rows: int,
        pool: ThreadPool,
        rng: np.random.Generator,
        is_stopped: Callable[[], bool],
    ) -> None:
        self.likelihood, self._pool, self._is_stopped = likelihood, pool, is_stopped
        self.weights = likelihood.constant()[None]
        self.scores = self.weights.repeat(n_rows, axis=0)
        self._groups = self._kinds = np.empty(0, np.intp)
        self._variances, self._draws = np.empty(0), rng.random(n_rows)

    def extend(
        self,
        features: np.ndarray,
        groups: np.ndarray,
        kinds: np.ndarray,
        variances: Any,
    ) -> None:
        """Go on with `features` that have further columns, of these new groups."""
        self._features = features
        self._hessian: np.ndarray | None = None
        self._factor: np.ndarray | None = None
        self._groups = np.r_[self._groups, len(self._kinds) + groups]
        self._kinds = np.r_[self._kinds, kinds]
        self._variances = np.r_[self._variances, np.full(len(kinds), variances)]
        self.weights = np.pad(self.weights, ((0, len(groups)), (0, 0)))

    def maximise_evidence(self, most_rounds: int) -> None:
        """Alternate between the mode and the variances, until those settle."""
        for _ in range(most_rounds):
            if self._is_stopped():
                return
            self._factor = factor = self._factorise()
            self._descend(factor, _STEPS)
            if self._update_variances(factor) < _SETTLED:
                return

    def find_mode(self, C: float) -> None:
        """Converge, with the prior variances times C."""
        self._variances = C * self._variances
        factor = self._factor if C == 1 else None
        self._descend(self._factorise() if factor is None else factor, _LAST_STEPS)

    @property
    def _precisions(self) -> np.ndarray:
        return np.r_[_INTERCEPT_PRECISION, 1 / self._variances[self._groups]]

    def _factorise(self) -> np.ndarray:
        """Return the inverse of H's Cholesky factor."""
        if self._hessian is None or not self.likelihood.is_quadratic:
            self._hessian = self._sample_hessian()
        hessian = self._hessian / self.likelihood.variance
        return inverse_factor(hessian, self._precisions)

    def _sample_hessian(self) -> np.ndarray:
        """Draw rows by their curvature. A regression's tiny ridge needs float64."""
        curvatures = self.likelihood.curvatures(self.scores) + 1e-12
        chances = np.minimum(curvatures * (_HESSIAN_ROWS / curvatures.sum()), 1)
        drawn = np.flatnonzero(self._draws < chances)
        dtype = np.float64 if self.likelihood.is_quadratic else np.float32
        roots = np.sqrt(curvatures / chances).astype(dtype)

        def product(rows: np.ndarray) -> np.ndarray:
            scaled = self._features[rows] * roots[rows, None]
            return scaled.T @ scaled

        first, second = map_with_blas(self._pool, product, np.array_split(drawn, 2))
        return first + second

    def _descend(self, factor: np.ndarray, n_steps: int) -> None:
        """Take Polak and Ribière's steps."""
        precisions = self._precisions[:, None]
        direction = last_gradient = np.zeros_like(self.weights)
        last_size = np.inf
        for _ in range(n_steps):
            gradient = self._pull_back(self.likelihood.gradient(self.scores))
            gradient += precisions * self.weights
            newton = factor.T @ (factor @ gradient.astype(factor.dtype))
            if (size := np.vdot(gradient, newton)) < _TOLERANCE:
                return
            momentum = max(0, np.vdot(gradient - last_gradient, newton) / last_size)
            direction = momentum * direction - newton
            self._step(direction, np.vdot(gradient, direction), precisions)
            last_gradient, last_size = gradient, size
            if self._is_stopped():
                return

    def _step(
        self, direction: np.ndarray, slope: float, precisions: np.ndarray
    ) -> None:
        """Take Newton's length along a direction, halved until the objective falls."""

        def objective(length: float) -> float:
            penalty = np.sum(precisions * (self.weights + length * direction) ** 2)
            return self.likelihood.loss(self.scores + length * change) + penalty / 2

        change = self._push_forward(direction)
        curvature = self.likelihood.curvature_along(self.scores, change)
        length = -slope / (curvature + np.sum(precisions * direction**2))
        before = objective(0.0)
        for _ in range(_MOST_HALVINGS):
            if objective(length) <= before:
                self.weights += length * direction
                self.scores += length * change
                return
            length /= 2

    def _update_variances(self, factor: np.ndarray) -> float:
        """Return the largest change in the logarithm of a kind's mean variance."""
        inverse_diagonal = np.einsum("ij,ij->j", factor, factor)
        degrees = (1 - self._precisions * inverse_diagonal).clip(0)
        self.likelihood.update(self.scores, degrees.sum())
        groups, kinds, old = self._groups, self._kinds, self._variances
        counts = self.likelihood.n_free_outputs * np.bincount(groups, degrees[1:])
        squares = np.bincount(groups, np.square(self.weights[1:]).sum(axis=1))
        pooled = np.bincount(kinds, squares) / (np.bincount(kinds, counts) + 1e-9)
        new = (squares + _PRIOR_WEIGHTS * pooled[kinds]) / (counts + _PRIOR_WEIGHTS)
        self._variances = new.clip(*_VARIANCE_RANGE)
        # A kind that the data leave undetermined may shrink for ever, to no effect.
        changes = np.bincount(kinds, counts * np.log(self._variances / old))
        return float(np.abs(changes / (np.bincount(kinds, counts) + 1)).max())

    def _push_forward(self, weights: np.ndarray) -> np.ndarray:
        rounded, features = weights.astype(np.float32), self._features
        blocks = row_blocks(*features.shape)
        parts = map_with_blas(self._pool, lambda rows: features[rows] @ rounded, blocks)
        return np.vstack(parts, dtype=np.float64)

    def _pull_back(self, slopes: np.ndarray) -> np.ndarray:
        rounded, features = slopes.astype(np.float32), self._features
        blocks = row_blocks(*features.shape)
        parts = map_with_blas(
            self._pool, lambda rows: features[rows].T @ rounded[rows], blocks
        )
        return np.array(parts, np.float64).sum(axis=0)


def best_ridge_variance(X: np.ndarray, slopes: np.ndarray, curvature: float) -> float:
    """Return the prior variance that maximises a linear model's evidence.

    The columns of X are centred, and the loss is taken as quadratic around a constant.
    Where columns are nearly collinear, as in spectra, the evidence has several maxima,
    and MacKay's updates may miss the highest.
    """
    y = slopes / curvature
    eigenvalues, directions = np.linalg.eigh(X.T @ X)
    eigenvalues = eigenvalues.clip(0)
    projections = np.square(directions.T @ (X.T @ y)).sum(axis=1)
    ratios = _RATIOS[:, None]  # of the prior variance to the noise's
    explained = (ratios * projections / (1 + ratios * eigenvalues)).sum(axis=1)
    total = np.square(y).sum()
    noises = np.maximum(total - explained, 1e-9 * total + 1e-300) / y.size
    costs = len(X) * np.log(noises) + np.log1p(ratios * eigenvalues).sum(axis=1)
    return float((_RATIOS * noises)[costs.argmin()])


def map_with_blas(
    pool: ThreadPool, function: Callable[[Any], Any], items: Iterable[Any]
) -> list[Any]:
    """Map on the pool's threads, each of which must limit BLAS for itself."""

    def limited(item: Any) -> Any:
        with single_threaded_blas():
            return function(item)

    return pool.map(limited, items)
