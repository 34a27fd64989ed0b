"""Implicit SGD steps on a linear model, in time linear in a row's entries.

`table[slot, m, o]` belongs to one column and output o. Slot 0 is the intercept. For
m = 0 it is the weight, and for m > 0 the sum of each of its changes times the total
weight that average m had before that step. So an average is
`table[:, 0] - table[:, m] / total`. `slots` has the slot of each entry of sparse rows;
column j of dense rows has slot j + 1.
"""

from libc.math cimport isfinite

from ..base.rows cimport Row, Rows, free_row
from .losses cimport Loss, dot

import numpy as np


cdef class TableRows:
    """Reads rows in order, with the slots of their entries."""

    cdef Rows rows
    cdef Row row
    cdef const Py_ssize_t[::1] slots
    cdef Py_ssize_t n_slots, end

    def __cinit__(
        self, Rows rows not None, const Py_ssize_t[::1] slots, Py_ssize_t n_slots
    ):
        self.rows, self.slots, self.n_slots = rows, slots, n_slots
        cdef Py_ssize_t i, n_entries = 0
        cdef bint fits = rows.n_features < n_slots
        if rows.sparse:
            for i in range(rows.n_rows):
                n_entries += rows.count_entries(i)
            fits = n_slots > 0 and slots is not None and slots.shape[0] == n_entries
            for i in range(n_entries if fits else 0):
                fits &= slots[i] < n_slots
        if not fits:
            raise ValueError("The table does not fit the rows.")

    def __dealloc__(self):
        free_row(&self.row)

    cdef int read(self, Py_ssize_t i) except -1 nogil:
        self.rows.read(i, &self.row)
        self.end += self.row.count
        return 0

    cdef Py_ssize_t slot(self, Py_ssize_t k) noexcept nogil:
        """A negative slot stands for a column that has no weight."""
        return self.slots[self.end - self.row.count + k] if self.rows.sparse else k + 1

    cdef void score(
        self, const double* table, Py_ssize_t stride, Py_ssize_t count, double* out
    ) noexcept nogil:
        cdef Py_ssize_t k, o, slot
        for o in range(count):
            out[o] = table[o]
        for k in range(self.row.count):
            slot = self.slot(k)
            for o in range(count if slot >= 0 else 0):
                out[o] += self.row.values[k] * table[slot * stride + o]


def table_scores(const double[:, :, ::1] table not None, Rows rows not None, slots):
    """Return the rows' products with the table, as rows x m x outputs."""
    cdef TableRows reader = TableRows(rows, slots, table.shape[0])
    cdef Py_ssize_t i, stride = table.shape[1] * table.shape[2]
    result = np.empty((rows.n_rows, table.shape[1], table.shape[2]))
    cdef double[:, :, ::1] scores = result
    for i in range(rows.n_rows if stride else 0):
        reader.read(i)
        reader.score(&table[0, 0, 0], stride, stride, &scores[i, 0, 0])
    return result


def table_steps(
    double[:, :, ::1] table not None, Rows rows not None, slots, Loss loss not None,
    const double[::1] targets not None, const double[::1] sizes not None,
    const double[:, ::1] totals not None, double intercept_share,
):
    """Step on each row, and return the losses before the steps.

    `totals[i, m]` multiplies row i's change in `table[:, m]`, and is 1 for m = 0.
    """
    cdef TableRows reader = TableRows(rows, slots, table.shape[0])
    cdef Py_ssize_t i, k, m, o, slot, n = loss.n_outputs
    cdef double size, value
    cdef const double* y
    if not (
        sizes.shape[0] == totals.shape[0] == rows.n_rows
        and targets.shape[0] == loss.n_targets * rows.n_rows
        and table.shape[1] == totals.shape[1] > 0 and table.shape[2] == n
    ):
        raise ValueError("The targets or the table do not fit the rows.")
    result = np.empty(rows.n_rows)
    cdef double[::1] losses = result, scratch = np.empty(4 * n)
    cdef double* f = &scratch[0]
    cdef double* a = f + n
    for i in range(rows.n_rows):
        y = &targets[loss.n_targets * i]
        loss.check_target(y)
        reader.read(i)
        reader.score(&table[0, 0, 0], table.shape[1] * n, n, f)
        losses[i] = loss.slope(f, y, a)
        if not isfinite(losses[i]):
            raise OverflowError
        if dot(a, a, n) == 0:
            continue
        value = dot(reader.row.values, reader.row.values, reader.row.count)
        size = sizes[i] * loss.implicit_share(
            f, y, a, sizes[i] * (value + intercept_share), a + n
        )
        for k in range(-1, reader.row.count):
            slot = reader.slot(k) if k >= 0 else 0
            value = size * (reader.row.values[k] if k >= 0 else intercept_share)
            for m in range(table.shape[1] if slot >= 0 else 0):
                for o in range(n):
                    table[slot, m, o] -= value * totals[i, m] * a[o]
    return result
