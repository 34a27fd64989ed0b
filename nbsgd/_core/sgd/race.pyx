"""Paired comparisons of a few models' errors, with exponential forgetting.

`sums[0, i, j]` is the discounted sum of member i's error less member j's, and
`sums[1, i, j]` that of the difference's square. Their t statistic has no unit, so one
rule serves misses and residuals.
"""

from libc.math cimport INFINITY, exp, sqrt

import numpy as np

# Neighbouring rows of a chunk err alike, so the variance is that of batch means.
cdef Py_ssize_t BATCH_ROWS = 12
cdef double LARGEST_SUM = 1e300


cdef int check_sums(const double[:, :, ::1] sums, Py_ssize_t size) except -1:
    if not (sums.shape[0] == 2 and sums.shape[1] == sums.shape[2] >= size):
        raise ValueError("The sums do not fit the members.")
    return 0


def add_errors(
    double[:, :, ::1] sums not None, const double[:, :] errors not None,
    const double[:] weights, double discount,
):
    """Discount the sums, and add the errors, which are members x rows."""
    cdef Py_ssize_t i, j, row, size = errors.shape[0], n_rows = errors.shape[1]
    cdef double batch
    check_sums(sums, size)
    if weights is not None and weights.shape[0] != n_rows:
        raise ValueError("The weights do not fit the errors.")
    for i in range(size):
        for j in range(i):
            sums[0, i, j] *= discount
            sums[1, i, j] *= discount
            batch = 0
            for row in range(n_rows):
                batch += (errors[i, row] - errors[j, row]) * (
                    1 if weights is None else weights[row]
                )
                if row % BATCH_ROWS == BATCH_ROWS - 1 or row == n_rows - 1:
                    sums[0, i, j] += batch
                    sums[1, i, j] = min(sums[1, i, j] + batch * batch, LARGEST_SUM)
                    batch = 0
            sums[0, j, i], sums[1, j, i] = -sums[0, i, j], sums[1, i, j]


def exponential_weights(
    const double[:, :, ::1] sums not None, const double[::1] handicaps not None,
    double rate, double least,
):
    """Weigh the first members in proportion to exp(-rate (t + handicap)).

    t is a member's statistic against the one with the least error. A member below
    `least` times the heaviest gets no weight.
    """
    cdef Py_ssize_t i, best = 0, size = handicaps.shape[0]
    cdef double lowest = INFINITY, total = 0
    check_sums(sums, size)
    result = np.empty(size)
    cdef double[::1] weights = result
    for i in range(size):
        if sums[0, i, best] < 0:
            best = i
    for i in range(size):
        weights[i] = handicaps[i] + statistic(sums[0, i, best], sums[1, i, best])
        lowest = min(lowest, weights[i])
    for i in range(size):
        weights[i] = exp(rate * (lowest - weights[i]))
        weights[i] *= weights[i] >= least
        total += weights[i]
    for i in range(size):
        weights[i] /= total
    return result


cpdef double statistic(double total, double squares) noexcept:
    """The t statistic of paired differences, from their sum and their squares' sum."""
    return total / sqrt(squares) if squares > 0 else 0
