"""The gradient of a Laplacian kernel matrix by its rows, for learning a metric."""

import numpy as np


cdef inline float with_sign(float weight, float x, float other) noexcept nogil:
    cdef float zero = 0
    return (weight if x > other else zero) - (weight if x < other else zero)


def signed_sums(
    const float[:, ::1] weights not None, const float[:, ::1] columns not None
):
    """Return sum over b of weights[b, a] sign(columns[j, a] - columns[j, b])."""
    cdef Py_ssize_t j, a, b, n = columns.shape[1]
    cdef const float* x
    cdef const float* row
    cdef float* total
    cdef float other
    if not weights.shape[0] == weights.shape[1] == n > 0:
        raise ValueError("There must be a weight for each pair of rows.")
    result = np.zeros((columns.shape[0], n), np.float32)
    cdef float[:, ::1] sums = result
    with nogil:
        for b in range(n):
            row = &weights[b, 0]
            for j in range(columns.shape[0]):
                x, total, other = &columns[j, 0], &sums[j, 0], columns[j, b]
                for a in range(n):
                    total[a] += with_sign(row[a], x[a], other)
    return result
