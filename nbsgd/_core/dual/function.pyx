"""Kernel values that a Python function returns."""

from .gram cimport Gram
from ..simd.routines cimport Tile

import numpy as np


cdef enum:
    PIECE_VALUES = 1 << 21  # the most that are asked for between two polls
    VALUE_COST = 256  # in multiply-adds, at a guess


cdef class FunctionGram(Gram):
    """``function(columns, rows)`` returns ``K[columns, rows]`` in float64.

    Both are row numbers of the problem, and None stands for all rows.
    """

    cdef object function

    def __init__(self, function, positions, pool, poll):
        super().__init__(positions, pool, poll, VALUE_COST)
        self.function = function

    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        with gil:
            chosen = np.array(<const Py_ssize_t[:count]>rows)
            block = np.asarray(<double[:count, :out.stride]><double*>out.data)
            block[:, :count] = self.function(chosen, chosen)
        return self.count_work(count * count * VALUE_COST)

    cdef int fill_columns(
        self, const Py_ssize_t* columns, Py_ssize_t count, void** column_data
    ) except -1 nogil:
        cdef const double[:, ::1] values
        cdef Py_ssize_t i, j, done = 0
        while done < count:
            with gil:
                values = self.next_piece(columns + done, count - done)
            for j in range(values.shape[0]):
                for i in range(self.n_active):
                    (<double*>column_data[done + j])[i] = values[j, i]
            done += values.shape[0]
        return 0

    cdef int subtract_product(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil:
        cdef const double[:, ::1] values
        cdef Py_ssize_t i, j, done = 0
        while done < count:
            with gil:
                values = self.next_piece(columns + done, count - done)
            for j in range(values.shape[0]):
                for i in range(self.n_active):
                    residual[i] -= weights[done + j] * values[j, i]
            done += values.shape[0]
        return 0

    cdef object next_piece(self, const Py_ssize_t* columns, Py_ssize_t count):
        """The active rows' values in the first few of these columns."""
        count = min(count, max(PIECE_VALUES // self.n_active, 1))
        rows = None
        if self.n_active < self.size:
            rows = np.array(<const Py_ssize_t[:self.n_active]>self.active_rows)
        values = self.function(np.array(<const Py_ssize_t[:count]>columns), rows)
        if values.shape != (count, self.n_active):
            raise ValueError("The function returned a block of another shape.")
        self.work_done += values.size * VALUE_COST
        self.run_poll()
        return values
