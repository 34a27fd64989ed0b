"""Implicit steps on a few rows whose scores and Gram matrix are given."""

from .losses cimport Loss, dot

import numpy as np


cdef int check_rows(
    Loss loss, const double[:, ::1] scores, const double[::1] targets
) except -1:
    cdef Py_ssize_t i
    if not (
        scores.shape[0] * loss.n_targets == targets.shape[0]
        and scores.shape[1] == loss.n_outputs
    ):
        raise ValueError("The scores do not fit the targets and the loss.")
    for i in range(scores.shape[0]):
        loss.check_target(&targets[loss.n_targets * i])
    return 0


def describe_rows(
    Loss loss not None, const double[:, ::1] scores not None,
    const double[::1] targets not None, double smoothing,
):
    """Return each row's loss, its squared slope, and its mean smoothed curvature."""
    check_rows(loss, scores, targets)
    cdef Py_ssize_t i, n = loss.n_outputs
    table = np.zeros((3, scores.shape[0]))
    cdef double[:, ::1] out = table
    cdef double[::1] a = np.empty(n)
    cdef const double* y
    for i in range(scores.shape[0]):
        y = &targets[loss.n_targets * i]
        out[0, i] = loss.slope(&scores[i, 0], y, &a[0])
        out[1, i] = dot(&a[0], &a[0], n)
        loss.smoothed(&scores[i, 0], y, smoothing, &a[0], &out[2, i])
    return tuple(table)


def implicit_steps(
    Loss loss not None, const double[:, ::1] scores not None,
    const double[::1] targets not None, const double[::1] weights not None,
    const double[:, ::1] gram not None,
):
    """Step on each row in turn, by its weight. Returns the rows' coefficients."""
    check_rows(loss, scores, targets)
    cdef Py_ssize_t i, j, o, size = scores.shape[0], n = loss.n_outputs
    if not weights.shape[0] == gram.shape[0] == gram.shape[1] == size:
        raise ValueError("The weights and the Gram matrix do not fit the targets.")
    result = np.zeros((size, n))
    cdef double[:, ::1] coef = result
    cdef double[::1] scratch = np.empty(4 * n)
    cdef double* f = &scratch[0]
    cdef double* a = f + n
    cdef double share
    cdef const double* y
    for i in range(size):
        y = &targets[loss.n_targets * i]
        for o in range(n):
            f[o] = scores[i, o]
        for j in range(i):
            for o in range(n):
                f[o] += gram[i, j] * coef[j, o]
        loss.slope(f, y, a)
        if dot(a, a, n) > 0:
            share = loss.implicit_share(f, y, a, weights[i] * gram[i, i], a + n)
            for o in range(n):
                coef[i, o] = -share * weights[i] * a[o]
    return result
