"""Scores from float32 kernel values, with a worst-case bound on their error.

A sum whose summands each meet m roundings errs by at most ``m u`` times the sum of
their sizes, for the unit roundoff u.
"""

from typing import NamedTuple, Self

import numpy as np

from nbsgd._core.dual.gram import Gram
from nbsgd._core.kernel.columns import count_roundings
from nbsgd._core.kernel.kernels import Kernel
from nbsgd._kernel.spec import KernelSpec

_SMALL_ERROR = 0.05  # of an exponent; below it, 1.1 times the first-order bound holds
_ROUNDOFF = 1.1 * 2.0**-24
_PACKING_ROUNDINGS = 16  # with the last sums of the terms and of the exponent
_EXP_ROUNDINGS = 5
_CUTOFF = 2.0**-59  # smaller kernel values are returned as zero
_SIZE_STEP = 1.5  # the sizes of the columns in one product are within this ratio


class RoundingBound(NamedTuple):
    """How far the float32 k(x_i, x_j) errs as a summand of a product.

    For a radial kernel that is ``sizes[i] + sizes[j]`` times its value. For the
    others, it is ``sizes[i] * sizes[j]``.
    """

    sizes: np.ndarray
    is_radial: bool

    @classmethod
    def of(
        cls, spec: KernelSpec, kernel: Kernel, terms: np.ndarray, n_summands: int
    ) -> Self:
        """Bound a kernel on rows of these terms, whose sums have this length."""
        before, after = count_roundings(kernel, n_summands)
        rate = _ROUNDOFF * (before + _PACKING_ROUNDINGS)
        floor = _ROUNDOFF * (after + _EXP_ROUNDINGS)
        if spec.is_radial:
            sizes = rate * np.log(2) * terms + floor / 2
            return cls(np.where(2 * sizes < _SMALL_ERROR, sizes, np.inf), True)
        degree, coef0 = (spec.degree, spec.coef0) if spec.name == "poly" else (1, 0)
        largest = (2 * terms + abs(coef0)) ** degree
        if rate * degree > _SMALL_ERROR:
            largest += np.inf
        return cls(np.sqrt((rate * degree + floor) * largest), False)

    def take(self, rows: np.ndarray) -> Self:
        """Return the bound for some of the rows."""
        return self._replace(sizes=self.sizes[rows])

    def scores(
        self, gram: Gram, coef: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ``(K @ coef)[rows]`` from a float32 matrix, and each one's error."""
        columns = np.flatnonzero(coef)
        weights, sizes = coef[columns], self.sizes[columns]
        total = float((np.abs(weights) * sizes).sum())
        if not 0 < total < np.inf:
            return np.zeros(len(rows)), np.full(len(rows), total)
        if not self.is_radial:
            [scores] = gram.products(rows, [columns], coef)
            return scores, self.sizes[rows] * total
        # Radial values are positive, so a product with weights of one sign is also
        # the sum of its summands' sizes.
        levels = 1 + np.log(sizes / sizes.min()) // np.log(_SIZE_STEP)
        kinds = np.copysign(levels, weights)
        pieces = [columns[kinds == kind] for kind in np.unique(kinds)]
        products = gram.products(rows, pieces, coef)
        error = np.full(len(rows), _CUTOFF * np.abs(weights).sum())
        for piece, product in zip(pieces, products, strict=True):
            share = self.sizes[rows] + self.sizes[piece].max()
            error += share * np.maximum(np.abs(product), _CUTOFF)
        return products.sum(axis=0), error
