"""The Hessian of the rows that a model has learned, estimated without them.

It is H = penalty K + weight A, where A is the mean curvature of a row. The rows of a
fit are gone, but A is the same for all rows of one distribution. So it is taken from a
sample of the new rows, and from the vectors, which stand in for the rows that the
sample missed. A fitted model needs to store nothing for this.
"""

from typing import NamedTuple, Self

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._io.constraints import NonNegative, Positive
from nbsgd._io.fields import stored
from nbsgd._solvers.online.held import HeldRows, copy_rows, weights_of
from nbsgd._solvers.primal.cholesky import Cholesky, add_outer_products
from nbsgd._solvers.primal.feature_space import FeatureSpace

_ROWS_PER_VECTOR = 3
_LEAST_SAMPLE = 512
_STAND_IN = 0.25  # the rows that a vector counts as
_PRIOR_ROWS = 16  # of curvature 1, the most that a loss has, before any is seen
_FLAT = 0.01  # rows below this share of the mean curvature would crowd out the others
_STALE = 1.1  # H is built anew when the weight or the penalty has changed so much
_RIDGE = 1e-10  # relative, on H's diagonal


@stored("Curvature")
class Curvature(NamedTuple):
    """What H is made of. The sample's weights include the rows' curvatures."""

    penalty: Positive
    weight: Positive
    mean_weight: Positive  # of a row
    covered: NonNegative = 0.0  # the weight of the rows that the sample was taken from
    sample: HeldRows = HeldRows()

    def is_due(self, penalty: float, weight: float, size: int) -> bool:
        """Whether a new estimate for `size` vectors would be much better."""
        ratio = penalty / self.penalty
        change = max(weight / self.weight, ratio, 1 / ratio)
        return self.sample.n_rows < _sample_size(size) or change > _STALE

    def updated(
        self,
        penalty: float,
        weight: float,
        size: int,
        data: Dataset,
        curvatures: np.ndarray,
    ) -> Self:
        """Let the curved ones of these rows push the oldest out of the sample."""
        weights, limit = weights_of(data), _sample_size(size)
        masses = weights * curvatures
        kept = np.flatnonzero(masses > _FLAT * masses.mean())
        curved = copy_rows(data._replace(weight=masses), kept)
        joined = self.sample.plus(curved, 0, len(kept))
        sample = HeldRows.of(joined.data(max(joined.n_rows - limit, 0)))
        covered = (self.covered + weights.sum()) * limit / max(joined.n_rows, limit)
        return type(self)(penalty, weight, weights.mean(), covered, sample)

    def trust(self, size: int) -> float:
        """The share of a step to take: a small sample's inverse is too large."""
        n_rows = self.sample.n_rows + _STAND_IN * size
        return n_rows / (n_rows + size)

    def factorise(
        self, space: FeatureSpace, vectors: Matrix, constant: bool, pool: ThreadPool
    ) -> Cholesky:
        """Return H's factor for [coef, intercept], whose feature is `constant`."""
        size, gram = vectors.shape[0], space.gram(vectors, pool)
        values, masses = gram, np.zeros(0)
        if self.sample.n_rows:
            data = self.sample.data()
            values = np.vstack([gram, space.matrix(data.X, vectors, pool)])
            masses = weights_of(data)
        each = masses.mean() if len(masses) else self.mean_weight
        prior = _PRIOR_ROWS * self.mean_weight
        total = self.weight * (masses.sum() + prior) / (self.covered + prior)
        masses = np.r_[np.full(size, _STAND_IN * each), masses]
        masses *= total / masses.sum()
        values = np.column_stack([values, np.full(len(values), constant)])
        values *= np.sqrt(masses)[:, None]
        matrix = np.zeros((size + 1, size + 1))
        add_outer_products(values, matrix, pool)
        matrix[:size, :size] += self.penalty * gram
        matrix[size, size] += masses[0]  # the vectors alone might mimic a constant
        matrix.flat[:: size + 2] *= 1 + _RIDGE
        return Cholesky(matrix, 0, pool)


def _sample_size(size: int) -> int:
    return max(_ROWS_PER_VECTOR * size, _LEAST_SAMPLE)
