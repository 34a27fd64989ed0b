"""Piecewise linear functions of the columns of a matrix."""

import numpy as np


cdef enum:
    TILE_ROWS = 64  # which stay in the cache, in either order of X


cdef inline double evaluate(
    double x, const double* knots, const double* values, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t half, low = 0
    if x >= knots[size - 1]:
        return values[size - 1]
    if not x > knots[0] or size < 2:
        return values[0]
    size -= 1
    while size > 1:  # find the last knot that is not above x
        half = size // 2
        low += half if knots[low + half] <= x else 0
        size -= half
    cdef double slope = (values[low + 1] - values[low]) / (knots[low + 1] - knots[low])
    return slope * (x - knots[low]) + values[low]


def interpolate(
    const double[:, :] X not None,
    const Py_ssize_t[::1] columns not None,
    const double[:, ::1] knots not None,
    const double[:, ::1] values not None,
):
    """Return np.interp(X[:, columns[j]], knots[j], values[j]) as each column j."""
    cdef Py_ssize_t i, j, tile, n_rows = X.shape[0], size = knots.shape[1]
    if not (
        knots.shape[0] == values.shape[0] == columns.shape[0]
        and size == values.shape[1] > 0
    ):
        raise ValueError("There must be a row of knots and of values for each column.")
    for j in range(columns.shape[0]):
        if not 0 <= columns[j] < X.shape[1]:
            raise ValueError("A column is out of range.")
    result = np.empty((n_rows, columns.shape[0]))
    cdef double[:, ::1] out = result
    with nogil:
        for tile in range(1 + n_rows // TILE_ROWS):
            for j in range(columns.shape[0]):
                for i in range(tile * TILE_ROWS, min((tile + 1) * TILE_ROWS, n_rows)):
                    out[i, j] = evaluate(
                        X[i, columns[j]], &knots[j, 0], &values[j, 0], size
                    )
    return result
