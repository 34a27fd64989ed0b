"""The columns' means and variances, in memory that follows X's non-zeros."""

from typing import NamedTuple

import numpy as np

from nbsgd._common.arrays import renumber
from nbsgd._common.features import Matrix
from nbsgd._core.base.scan import add_dense_moments, add_sparse_moments

_BLOCK = 1 << 22  # entries summed between two chances for Ctrl-C
_LISTED_COLUMNS = 1 << 11  # up to here, listing all costs less than renumbering


class Moments(NamedTuple):
    """The weighted mean and variance of `columns`. The others, up to `width`, are 0."""

    mean: np.ndarray
    variance: np.ndarray
    columns: np.ndarray
    width: int

    @property
    def spread_of_means(self) -> float:
        """What ``width * X.var()`` has beyond the sum of the columns' variances."""
        if len(self.mean) == self.width:
            return self.width * float(np.var(self.mean - self.mean[0]))
        return float(np.sum(self.mean**2) - self.mean.sum() ** 2 / self.width)


def column_moments(X: Matrix, weight: np.ndarray | None = None) -> Moments:
    """Sum the moments in one float64 pass. Some row must have a positive weight."""
    n_rows, width = X.shape
    weight = np.ones(n_rows) if weight is None else weight / weight.max()
    # Measuring from one of the rows avoids cancellation far from zero, and gives a
    # constant column a variance of exactly 0.
    first = int(weight.argmax())
    if isinstance(X, np.ndarray):
        columns, (sums, squares) = np.arange(width), np.zeros((2, width))
        origin, total = X[first].astype(np.float64), float(weight.sum())
        step = max(1, _BLOCK // width)
        for start in range(0, n_rows, step):
            rows = slice(start, start + step)
            add_dense_moments(X[rows], weight[rows], origin, sums, squares)
    else:
        if width > max(X.nnz, _LISTED_COLUMNS):
            columns, indices = renumber(X.indices, width)
        else:
            columns, indices = np.arange(width), X.indices
        origin, sums, squares, stored = np.zeros((4, len(columns)))
        entries = slice(X.indptr[first], X.indptr[first + 1])
        origin[indices[entries]] = X.data[entries]
        total = add_sparse_moments(
            X.data, indices, X.indptr, weight, origin, sums, squares, stored
        )
        sums -= (total - stored) * origin
        squares += (total - stored) * origin**2
    offset = sums / total
    variance = np.maximum(squares / total - offset**2, 0)
    return Moments(origin + offset, variance, columns, width)


def pool_moments(parts: list[Moments], weights: list[float]) -> Moments:
    """Join the moments of several sets of rows, given their total weights."""
    columns = np.unique(np.concatenate([part.columns for part in parts]))
    means, variances = np.zeros((2, len(parts), len(columns)))
    for part, mean, variance in zip(parts, means, variances, strict=True):
        indices = columns.searchsorted(part.columns)
        mean[indices], variance[indices] = part.mean, part.variance
    offsets = means - means[0]
    offset = np.average(offsets, 0, weights)
    variance = np.average(variances + (offsets - offset) ** 2, 0, weights)
    return Moments(means[0] + offset, variance, columns, parts[0].width)
