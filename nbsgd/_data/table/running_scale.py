"""The mean and deviation of a stream's columns, which outliers do not sway.

They come from a reservoir sample of the rows, so that an outlier among the first rows
can still be told from the others later.
"""

import math
from typing import Annotated, NamedTuple, Self

import numpy as np

from nbsgd._io.constraints import Array, Count
from nbsgd._io.fields import stored

_SAMPLE_ROWS = 512
_RENEWALS = 32  # of the moments, for each doubling of the rows
_TAIL = 0.1  # of the distinct values, on either side of the bulk
_MARGIN = 4  # times the range of the bulk: for normal values, ten deviations
_GOLDEN = (math.sqrt(5) - 1) / 2  # whose multiples are spread evenly, modulo 1


@stored("RunningScale")
class RunningScale(NamedTuple):
    """`sample` has the rows of the lowest `keys`, with NaN for a missing value."""

    n_rows: Count
    keys: Annotated[np.ndarray, Array("n_sampled")]
    sample: Annotated[np.ndarray, Array("n_sampled", "width", finite=False)]
    mean: Annotated[np.ndarray, Array("width")]
    deviation: Annotated[np.ndarray, Array("width")]

    @classmethod
    def of_width(cls, width: int) -> Self:
        return cls(
            0, np.empty(0), np.empty((0, width)), np.zeros(width), np.zeros(width)
        )

    def updated(self, values: np.ndarray) -> Self:
        """Return the scale that has also seen these rows."""
        n_rows = self.n_rows + len(values)
        keys = np.arange(self.n_rows, n_rows) * _GOLDEN % 1
        limit = _SAMPLE_ROWS / n_rows
        new = self._replace(n_rows=n_rows)
        if np.count_nonzero(is_new := keys < limit):
            is_kept = self.keys < limit
            new = new._replace(
                keys=np.concatenate([self.keys[is_kept], keys[is_new]]),
                sample=np.concatenate([self.sample[is_kept], values[is_new]]),
            )
        if self.n_rows and _period(n_rows) == _period(self.n_rows):
            return new
        mean, deviation = _winsorised_moments(new.sample)
        return new._replace(mean=mean, deviation=deviation)


def _period(n_rows: int) -> int:
    return int(_RENEWALS * math.log2(n_rows))


def _winsorised_moments(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clip each column at a margin beyond its bulk.

    The bulk is that of the distinct values, so that a mostly constant column has one.
    """
    ordered, columns = np.sort(sample, axis=0), np.arange(sample.shape[1])
    is_known = ~np.isnan(ordered)
    ranks = (np.diff(ordered, axis=0, prepend=ordered[:1]) > 0).cumsum(axis=0)
    n_outer = np.minimum(np.ceil(_TAIL * (ranks[-1] + 1)), ranks[-1] // 2)
    low, high = (
        ordered[(ranks < rank).sum(axis=0), columns]
        for rank in (n_outer, ranks[-1] - n_outer)
    )
    margin = np.where(high > low, _MARGIN * (high - low), np.inf)
    # With `low` as the origin, a constant column has no deviation at all.
    gaps = np.where(is_known, ordered.clip(low - margin, high + margin) - low, 0)
    count = np.maximum(is_known.sum(axis=0), 1)
    shift = gaps.sum(axis=0) / count
    variance = (is_known * (gaps - shift) ** 2).sum(axis=0) / count
    return np.nan_to_num(low) + shift, np.sqrt(variance)
