"""How far a point is from solving the dual, and the intercept that suits it.

Classification and regression share one dual, in signed coefficients ``c``::

    maximise  y.c - epsilon |c|_1 - c.K.c / 2,    lower <= c <= upper

with ``sum(c) = 0`` if the intercept is free. The hinge loss has ``y = +-1``,
``epsilon = 0``, and zero for one bound of each row. A residual is ``y - K c``.

In LIBSVM's terms, ``c = y alpha`` and the residual is ``-y G``. The rows whose
coefficient can rise are I_up, and those whose coefficient can fall are I_low.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdlib cimport free

from .quantile cimport Weighted, weighted_quantile
from ..base.memory cimport resize

import numpy as np


cpdef bint scaling_gains(
    double ratio, double linear_term, double squared_norm
) noexcept nogil:
    """Whether scaling c with C is needed to stay feasible, or raises the dual."""
    return ratio < 1 or (ratio > 1 and linear_term > (ratio + 1) * squared_norm / 2)


@cython.final
cdef class Box:
    """The constraints of the dual, for some or all of its rows.

    Rows left out count as constants. `has_intercept` says that the coefficients of all
    rows sum to zero, so that they must move in pairs.
    """

    def __init__(self, lower, upper, double epsilon, bint has_intercept):
        self.lower, self.upper = lower, upper
        self.epsilon, self.has_intercept = epsilon, has_intercept
        self.size = len(lower)
        self.check((upper,))

    cdef int check(self, tuple arrays) except -1:
        for array in arrays:
            if len(array) != self.size:
                raise ValueError(f"Expected {self.size} values, got {len(array)}.")
        return 0

    def take(self, rows):
        """Return the box of the given rows."""
        lower, upper = np.asarray(self.lower), np.asarray(self.upper)
        return Box(lower[rows], upper[rows], self.epsilon, self.has_intercept)

    def rescaled(self, const double[::1] coef, Box old not None, double ratio):
        """Return ``ratio * coef``, keeping the rows at a bound of `old` at theirs."""
        cdef Py_ssize_t i
        self.check((coef, old.lower))
        result = np.zeros(self.size)
        cdef double[::1] out = result
        for i in range(self.size):
            if coef[i] > 0:
                out[i] = rescaled_coef(coef[i], ratio, old.upper[i], self.upper[i])
            elif coef[i] < 0:
                out[i] = rescaled_coef(coef[i], ratio, old.lower[i], self.lower[i])
        return result

    def violation(self, const double[::1] coef, const double[::1] residual):
        """Return the largest violation of the KKT conditions, as LIBSVM defines it."""
        self.check((coef, residual))
        highest, lowest = self.extremes(coef, residual)
        return max(0.0, violation_of(highest, lowest, self.has_intercept))

    def intercept(self, const double[::1] coef, const double[::1] residual):
        """Return the intercept of least loss: the middle one, if there are many."""
        self.check((coef, residual))
        return self.best_intercept(coef, residual)

    def quantile(self, const double[::1] coef, const double[::1] residual):
        """Return the least intercept of least loss, for residuals far from optimal."""
        self.check((coef, residual))
        return self.kink_quantile(coef, residual, 0, -INFINITY, INFINITY)

    def loss_and_gap(
        self, const double[::1] coef, const double[::1] residual, double intercept
    ):
        """Return the primal's loss term, C included, and the duality gap.

        The gap is summed from one non-negative term a row, so nothing cancels.
        """
        self.check((coef, residual))
        return self.measure(coef, residual, intercept)

    cdef double best_intercept(
        self, const double[::1] coef, const double[::1] residual
    ) except? -1 nogil:
        cdef double highest, lowest, best
        if not self.has_intercept:
            return 0
        highest, lowest = self.extremes(coef, residual)
        if highest > lowest:
            best = self.kink_quantile(coef, residual, 0, lowest, highest)
            return min(max(best, lowest), highest)
        if highest == -INFINITY:
            return 0 if lowest == INFINITY else lowest
        return highest if lowest == INFINITY else (highest + lowest) / 2

    cdef (double, double) measure(
        self, const double[::1] coef, const double[::1] residual, double intercept
    ) noexcept nogil:
        cdef double error, term, loss = 0, gap = 0
        cdef Py_ssize_t i
        for i in range(self.size):
            error = residual[i] - intercept
            term = loss_of(error, self.lower[i], self.upper[i], self.epsilon)
            loss += term
            gap += max(term + self.epsilon * abs(coef[i]) - coef[i] * error, 0.0)
        return loss, gap

    cdef (double, double) extremes(
        self, const double[::1] coef, const double[::1] residual
    ) noexcept nogil:
        """The highest gain from a rise, and the lowest loss from a fall."""
        cdef double highest = -INFINITY, lowest = INFINITY, rise, fall
        cdef Py_ssize_t i
        for i in range(self.size):
            rise = rise_offset(coef[i], self.upper[i], self.epsilon)
            fall = fall_offset(coef[i], self.lower[i], self.epsilon)
            highest = max(highest, residual[i] + rise)
            lowest = min(lowest, residual[i] + fall)
        return highest, lowest

    cdef double kink_quantile(
        self,
        const double[::1] coef,
        const double[::1] residual,
        double shift,
        double low,
        double high,
    ) except? -1 nogil:
        """The intercept at which the loss's slope reaches `shift` times its range.

        As a function of the intercept the loss is piecewise linear, with kinks at
        ``residual -+ epsilon`` that raise its slope by ``upper`` and ``-lower``. Only
        the kinks in [low, high] are searched.
        """
        cdef Weighted* kinks = <Weighted*>resize(
            NULL, (2 * self.size + 1) * sizeof(Weighted)
        )
        cdef double needed = 0, total = 0, position, weight
        cdef Py_ssize_t i, _side, count = 0
        for i in range(self.size):
            needed += self.upper[i] - coef[i]
            position, weight = residual[i] - self.epsilon, self.upper[i]
            for _side in range(2):
                total += weight
                needed -= weight * (position < low)
                kinks[count] = Weighted(position, weight)
                count += (weight > 0) & (position >= low) & (position <= high)
                position, weight = residual[i] + self.epsilon, -self.lower[i]
        position = weighted_quantile(kinks, count, needed + shift * total)
        free(kinks)
        return position
