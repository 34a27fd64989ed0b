"""A bounded cache of kernel columns, for kernels whose values are dear."""

from .gram cimport BLOCK, PRODUCT, TASK_ROWS, Gram
from ..simd.routines cimport Tile

import numpy as np


cdef enum:
    PIECE_VALUES = 1 << 21  # the most that are computed between two polls
    SHARED_COLUMNS = 24
    RUN_ROWS = 1024  # long runs of a column are fetched faster
    TOGETHER = 8


cdef class CachedGram(Gram):
    """Keeps up to `capacity` whole columns in float64; the least recently used goes.

    ``source(columns, rows)`` returns ``K[columns, rows]`` for row numbers of the
    problem, where None stands for all rows. If `shareable`, several threads may ask
    it for whole columns at once.
    """

    cdef object source
    cdef bint shareable
    cdef object store, slot_of, column_in, last_used  # arrays; -1 means none
    cdef Py_ssize_t capacity, clock, n_stored

    cdef const double[:, ::1] table  # the store, for the tasks
    cdef const Py_ssize_t[::1] lines  # the slots that they read

    def __init__(
        self, source, Py_ssize_t capacity, positions, pool, poll, bint shareable
    ):
        super().__init__(positions, pool, poll, 32)
        self.source, self.capacity = source, max(1, min(capacity, self.size))
        self.shareable = shareable
        self.table = self.store = np.empty((self.capacity, self.size))
        self.slot_of = np.full(self.size, -1, np.intp)
        self.column_in = np.full(self.capacity, -1, np.intp)
        self.last_used = np.full(self.capacity, -1, np.intp)

    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        with gil:
            self.fill(np.array(<const Py_ssize_t[:count]>rows), out)
        return 0

    cdef int fill(self, rows, Tile out) except -1:
        cdef Py_ssize_t count = len(rows)
        cdef const Py_ssize_t[::1] chosen = rows
        self.lines = self.slot_of[rows]
        self.columns, self.n_columns, self.block = &chosen[0], count, out
        with nogil:
            self.task_rows = TASK_ROWS
            self.share(BLOCK, count, count)
        missing = np.flatnonzero(self.slot_of[rows] < 0)
        if len(missing):
            block = np.asarray(<double[:count, :out.stride]><double*>out.data)
            block[missing, :count] = self.source(rows[missing], rows)
        return 0

    cdef int subtract_product(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil:
        self.residual = residual
        with gil:
            self.subtract(
                np.array(<const Py_ssize_t[:count]>columns),
                np.array(<const double[:count]>weights),
            )
        return 0

    cdef int subtract(self, columns, weights) except -1:
        held = self.slot_of[columns] >= 0
        self.subtract_held(columns[held], weights[held])
        columns, weights = columns[~held], weights[~held]
        # A full cache gives up a column only for one that is mostly needed anyway.
        keeps = self.n_stored < self.capacity or 2 * self.n_focused >= self.size
        width = self.size if keeps else self.n_focused
        step = max(1, min(PIECE_VALUES // width, self.capacity))
        for start in range(0, len(columns), step):
            piece = slice(start, start + step)
            if keeps:
                self.admit(columns[piece])
                self.subtract_held(columns[piece], weights[piece])
            else:
                self.subtract_unheld(columns[piece], weights[piece])
            self.check_in()
        return 0

    cdef int admit(self, columns) except -1:
        slots = np.argsort(self.last_used, kind="stable")[:len(columns)]
        evicted = self.column_in[slots]
        self.slot_of[evicted[evicted >= 0]] = -1
        step = SHARED_COLUMNS if self.shareable else len(columns)
        pieces = [
            (columns[start:start + step], slots[start:start + step])
            for start in range(0, len(columns), step)
        ]
        self.pool.map(self._compute, pieces)
        self.slot_of[columns], self.column_in[slots] = slots, columns
        self.n_stored += np.count_nonzero(evicted < 0)
        return 0

    def _compute(self, piece):
        columns, slots = piece
        self.store[slots] = self.source(columns, None)

    cdef int subtract_held(self, columns, const double[::1] weights) except -1:
        if len(columns) == 0:
            return 0
        slots = self.slot_of[columns]
        self.clock += 1
        self.last_used[slots] = self.clock
        self.lines = slots
        self.weights, self.n_columns = &weights[0], len(slots)
        with nogil:
            self.task_rows = RUN_ROWS
            self.share(PRODUCT, self.n_focused, self.n_columns)
        return 0

    cdef int subtract_unheld(self, columns, weights) except -1:
        rows = np.array(<const Py_ssize_t[:self.n_focused]>self.focused)
        residual = np.asarray(<double[:self.n_focused]>self.residual)
        residual -= np.einsum("j,ji->i", weights, self.source(columns, rows))
        return 0

    cdef int work_on(
        self, Py_ssize_t first, Py_ssize_t count, int worker
    ) except -1 nogil:
        if self.stage == BLOCK:
            self.copy_lines(first, count)
        else:
            self.subtract_lines(self.focused + first, count, self.residual + first)
        return 0

    cdef void copy_lines(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef const double* line
        cdef double* out
        cdef Py_ssize_t i, j
        for j in range(first, first + count):
            if self.lines[j] >= 0:
                line = &self.table[self.lines[j], 0]
                out = <double*>self.block.data + j * self.block.stride
                for i in range(self.n_columns):
                    out[i] = line[self.columns[i]]

    cdef void subtract_lines(
        self, const Py_ssize_t* rows, Py_ssize_t count, double* residual
    ) noexcept nogil:
        """Take several columns at once, so that their fetches overlap."""
        cdef const double* lines[TOGETHER]
        cdef double[TOGETHER] weights
        cdef double total
        cdef Py_ssize_t i, j, k, first = 0
        while first < self.n_columns:
            for k in range(TOGETHER):
                j = min(first + k, self.n_columns - 1)
                lines[k] = &self.table[self.lines[j], 0]
                weights[k] = self.weights[j] if j == first + k else 0
            for i in range(count):
                total = 0
                for k in range(TOGETHER):
                    total += weights[k] * lines[k][rows[i]]
                residual[i] -= total
            first += TOGETHER
