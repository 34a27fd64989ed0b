"""Paired comparisons of a few models' errors, with exponential forgetting.

`sums[0, i, j]` is the discounted sum of member i's error less member j's, and
`sums[1, i, j]` that of the difference's square. Their t statistic has no unit, so one
rule serves misses and residuals.
"""

from libc.math cimport INFINITY, exp, fabs, fmin, pow, sqrt

import numpy as np

# Neighbouring rows of a chunk err alike, so the variance is that of batch means.
cdef Py_ssize_t BATCH_ROWS = 12
# Steps on an indefinite kernel can diverge. This residual's fourth power is finite.
cdef double LARGEST_RESIDUAL = 1e60
cdef double LARGEST_SUM = 1e300


cdef int check_sums(const double[:, :, ::1] sums, Py_ssize_t size) except -1:
    if not (sums.shape[0] == 2 and sums.shape[1] == sums.shape[2] >= size):
        raise ValueError("The sums do not fit the members.")
    return 0


cdef double error_of(
    const double* f, Py_ssize_t n, double y, int power, double quantile
) noexcept nogil:
    """A tilted power of the residual's size, or with power 0 a classifier's miss."""
    cdef Py_ssize_t o, top = 0
    cdef double tilt = 2 * (1 - quantile if f[0] > y else quantile)
    if power:
        return tilt * pow(fmin(fabs(f[0] - y), LARGEST_RESIDUAL), power)
    if n == 1:
        return (f[0] > 0) != (y > 0)
    for o in range(n):
        if f[o] > f[top]:
            top = o
    return top != y


def add_errors(
    double[:, :, ::1] sums not None, const double[:, :, ::1] scores not None,
    const double[:, :] targets not None, const double[:] weights, int power,
    double quantile, double discount,
):
    """Discount the sums, and add the errors of scores: rows x members x outputs.

    `targets` has one column, or one for each output, whose errors are summed.
    """
    cdef Py_ssize_t i, j, o, row, n_rows = scores.shape[0], n = scores.shape[2]
    cdef Py_ssize_t n_targets = targets.shape[1], own = n if n_targets == 1 else 1
    cdef double batch, y
    check_sums(sums, scores.shape[1])
    if not (
        n and targets.shape[0] == n_rows and n_targets * own == n
        and (weights is None or weights.shape[0] == n_rows)
    ):
        raise ValueError("The targets or the weights do not fit the scores.")
    for i in range(scores.shape[1]):
        for j in range(i):
            sums[0, i, j] *= discount
            sums[1, i, j] *= discount
            batch = 0
            for row in range(n_rows):
                for o in range(n_targets):
                    y = targets[row, o]
                    batch += (1 if weights is None else weights[row]) * (
                        error_of(&scores[row, i, o], own, y, power, quantile)
                        - error_of(&scores[row, j, o], own, y, power, quantile)
                    )
                if row % BATCH_ROWS == BATCH_ROWS - 1 or row == n_rows - 1:
                    sums[0, i, j] += batch
                    sums[1, i, j] = min(sums[1, i, j] + batch * batch, LARGEST_SUM)
                    batch = 0
            sums[0, j, i], sums[1, j, i] = -sums[0, i, j], sums[1, i, j]


def weighted_sum(
    const double[:, :, ::1] scores not None, const double[::1] weights not None
):
    """Sum over the members. One without weight may have any score."""
    cdef Py_ssize_t row, i, o
    if scores.shape[1] != weights.shape[0]:
        raise ValueError("The weights do not fit the scores.")
    result = np.zeros((scores.shape[0], scores.shape[2]))
    cdef double[:, ::1] total = result
    for row in range(scores.shape[0]):
        for i in range(scores.shape[1]):
            for o in range(scores.shape[2] if weights[i] else 0):
                total[row, o] += weights[i] * scores[row, i, o]
    return result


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
