"""The loss of a linear model and its gradient, summed over rows in one sweep."""

from libc.string cimport memset

from .losses cimport Loss
from ..base.rows cimport Row, Rows, column_of, free_row, mix_rows, reserve_row
from ..simd.routines cimport SIMD_LINE, Tile, padded, routines

import numpy as np

cdef enum:
    ROWS_AHEAD = 4  # between a row's prefetch and its use
    LINE_VALUES = SIMD_LINE // 8
    SHORT_ROW = 24  # up to here, plain loops beat the vector routines


cdef inline bint is_long(bint sparse, Py_ssize_t count) noexcept nogil:
    return not sparse and count > SHORT_ROW


def lay_out(Rows rows not None, coef):
    """Copy outputs x columns into the order and padding that `sweep_weights` takes."""
    if not is_long(rows.sparse, rows.n_features):
        return coef.T.copy()
    lines = np.zeros((len(coef), padded(rows.n_features)))
    lines[:, : rows.n_features] = coef
    return lines


cdef inline void add_scores(
    const Row* row, Tile coef, Py_ssize_t n, double* f
) noexcept nogil:
    cdef Py_ssize_t k, o, count = coef.stride
    cdef const double* lines = <double*>coef.data
    cdef double value, total = 0
    if is_long(row.sparse, row.count):
        if n > 1:  # then whole cache lines are enough
            count = (row.count + LINE_VALUES - 1) // LINE_VALUES * LINE_VALUES
        routines(False).reduce(Tile(row.values, 0), 1, count, coef, n, f)
    elif n == 1:
        for k in range(row.count):
            total += row.values[k] * lines[column_of(row, k)]
        f[0] += total
    else:
        for k in range(row.count):
            value = row.values[k]
            for o in range(n):
                f[o] += value * lines[column_of(row, k) * n + o]


cdef inline void add_slopes(
    const Row* row, const double* a, Py_ssize_t n, Tile out
) noexcept nogil:
    cdef Py_ssize_t k, o
    cdef double* lines = <double*>out.data
    cdef double slope
    for o in range(n):
        slope = a[o]
        if slope == 0:
            continue
        if not is_long(row.sparse, row.count):
            for k in range(row.count):
                lines[column_of(row, k) * n + o] += slope * row.values[k]
        else:
            routines(False).combine(
                Tile(row.values, 0), 1, out.stride, &slope, 0, 0, 1,
                Tile(lines + o * out.stride, 0),
            )


def sweep_weights(
    Rows rows not None, Rows centre, Loss loss not None,
    const double[::1] targets not None, const double[::1] weights,
    const double[:, ::1] coef not None, const double[::1] intercept not None,
    double smoothing, double[:, ::1] notes not None,
    const Py_ssize_t[::1] chosen not None,
):
    """Sum over the `chosen` rows, less the one row of `centre` if there is one.

    Returns the weighted loss, the smoothed one, and its gradients for the coefficients
    (outputs x columns) and the intercept. `notes` gets each row's excess, as in
    `Loss.excess`, and its weighted curvature.
    """
    cdef Py_ssize_t n = loss.n_outputs, width = rows.n_features
    cdef Py_ssize_t k, i, o, count = rows.count_chosen(chosen), stride = coef.shape[1]
    cdef bint is_padded = is_long(rows.sparse, width)
    if not (
        (coef.shape[0], stride) == ((n, padded(width)) if is_padded else (width, n))
        and (notes.shape[0], intercept.shape[0]) == (2, n)
        and notes.shape[1] == rows.n_rows
        and targets.shape[0] == loss.n_targets * rows.n_rows
        and (weights is None or weights.shape[0] == rows.n_rows)
        and (centre is None or (centre.n_rows, centre.n_features) == (1, width))
        and (centre is None or not centre.sparse)
    ):
        raise ValueError("The arrays do not fit each other.")
    gradient, lines = np.zeros((coef.shape[0], stride)), np.zeros((3, n))
    cdef double[:, ::1] out = gradient, scratch = lines
    cdef double* f = &scratch[1, 0]
    cdef double* a = &scratch[2, 0]
    cdef double weight, value, excess, curvature = 0, total = 0, smoothed = 0
    cdef const double* y
    cdef Row given = Row(0, 0, False, NULL, NULL), origin = given, centred = given
    cdef Row* row = &given if centre is None else &centred
    try:
        if centre is not None:
            centre.read(0, &origin)
        if is_padded:  # the vector routines read the padding
            reserve_row(row, stride, False)
            memset(row.values, 0, stride * sizeof(double))
        with nogil:
            for k in range(count):
                i = chosen[k]
                rows.prefetch(chosen[min(k + ROWS_AHEAD, count - 1)])
                rows.read(i, &given)
                if centre is not None:
                    mix_rows(1, &given, -1, &origin, &centred)
                y = &targets[loss.n_targets * i]
                loss.check_target(y)
                for o in range(n):
                    f[o] = intercept[o]
                add_scores(row, Tile(<void*>&coef[0, 0], stride), n, f)
                excess = 0 if loss.is_smooth else loss.excess(f, y)
                notes[0, i], notes[1, i] = excess, 0
                if excess < -smoothing / 2:
                    continue
                weight = 1 if weights is None else weights[i]
                value = loss.smoothed(f, y, smoothing, a, &curvature)
                notes[1, i] = weight * curvature
                smoothed += weight * value
                total += weight * (value if loss.is_smooth else max(excess, 0.0))
                for o in range(n):
                    a[o] *= weight
                    scratch[0, o] += a[o]
                add_slopes(row, a, n, Tile(&out[0, 0], stride))
    finally:
        free_row(&given)
        free_row(&origin)
        free_row(&centred)
    return total, smoothed, gradient[:, :width] if is_padded else gradient.T, lines[0]
