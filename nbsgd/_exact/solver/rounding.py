"""Scores from cached float32 kernel values, with a worst-case bound on their error.

A sum whose summands each meet m roundings errs by at most ``m u`` times the sum of
their sizes, for the unit roundoff u. The cache adds its columns in float64.
"""

from typing import NamedTuple, Self

import numpy as np

from nbsgd._core.dual.gram import Gram
from nbsgd._core.kernel.columns import rounding_steps
from nbsgd._kernel.spec import KernelSpec

_ROUNDOFF = 2.0**-24
_OTHER_ROUNDINGS = 16  # in packing, in the terms' last sums and in the exponential
_SMALL_ERROR = 0.05  # of an exponent; up to here, first order and a tenth more holds
_CUTOFF = 2.0**-59  # smaller kernel values are returned as zero
_PIECE_COLUMNS = 512  # both products then find a piece in a cache that is full


class RoundingBound(NamedTuple):
    """k(x_i, x_j) errs by ``sizes[i] sizes[j]``, times its value if `is_relative`."""

    sizes: np.ndarray
    is_relative: bool

    @classmethod
    def of(cls, spec: KernelSpec, terms: np.ndarray, n_summands: int) -> Self:
        """Bound a kernel on rows of these terms, whose sums have this length."""
        rate = 1.1 * _ROUNDOFF * (rounding_steps(n_summands) + _OTHER_ROUNDINGS)
        if not spec.is_radial:
            degree, coef0 = (spec.degree, spec.coef0) if spec.name == "poly" else (1, 0)
            largest = (2 * terms + abs(coef0)) ** degree
            if rate * degree > _SMALL_ERROR:
                largest += np.inf
            return cls(np.sqrt(rate * max(degree, 1) * largest), False)
        # The exponent errs by rate (s_i + s_j). By Cauchy-Schwarz that is at most a
        # product, which is tight for typical rows.
        shares = np.log(2) * terms + _OTHER_ROUNDINGS * _ROUNDOFF / rate
        typical = np.median(shares)
        sizes = np.sqrt(rate / typical) * np.hypot(typical, shares)
        return cls(np.where(2 * rate * shares < _SMALL_ERROR, sizes, np.inf), True)

    def take(self, rows: np.ndarray) -> Self:
        """Return the bound for some of the rows."""
        return self._replace(sizes=self.sizes[rows])

    def scores(
        self, gram: Gram, coef: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ``(K @ coef)[rows]`` from a float32 cache, and each one's error."""
        columns = np.flatnonzero(coef)
        weights = np.abs(coef) * np.where(coef, self.sizes, 0)
        scores, total = np.zeros(len(rows)), float(weights.sum())
        if total == np.inf:
            return scores, np.full(len(rows), np.inf)
        reach = np.full(len(rows), total * (_CUTOFF if self.is_relative else 1))
        for start in range(0, len(columns), _PIECE_COLUMNS):
            piece = columns[start : start + _PIECE_COLUMNS]
            scores += gram.product(rows, piece, coef[piece])
            if self.is_relative:
                reach += gram.product(rows, piece, weights[piece])
        return scores, self.sizes[rows] * np.maximum(reach, _CUTOFF)
