"""A bounded cache of kernel columns, for kernels whose values are expensive.

A line holds a column's values in the rows of the *span*. That is all rows until the
cache is full. Then, if shrinking has left few rows in focus, the lines are cut down
to those, and so make room for many more.
"""

from libc.string cimport memcpy

from .gram cimport TOUCH, Gram
from .stored cimport LineGram
from ..base.memory cimport Buffer
from ..simd.routines cimport (
    SIMD_LINE, Tile, get_real, narrowly_padded, padded, real_at, set_real
)

import numpy as np


cdef enum:
    PAGE = 1 << 12
    LARGE_PAGE = 1 << 21


cdef class ColumnCache(LineGram):
    """Keeps up to `n_bytes` of the columns of `source`, in its precision."""

    cdef readonly Gram source
    cdef unsigned char[::1] store
    cdef Py_ssize_t n_values, n_span, stride, capacity, n_held, hand
    cdef Py_ssize_t n_touched  # bytes of the store
    cdef Py_ssize_t[::1] span, places, slot_of, column_in  # -1 means none
    cdef unsigned char[::1] is_recent
    cdef bint source_is_focused
    cdef Buffer missing, factors, small_block

    def __init__(self, Gram source not None, Py_ssize_t n_bytes):
        super().__init__(source.positions, source.pool, source.poll)
        self.source, self.is_expensive = source, True
        self.float32 = self.stores_float32 = source.float32
        self.n_values = n_bytes // (4 if self.float32 else 8)
        stride = narrowly_padded(self.size)
        self.n_values = max(stride, min(self.n_values, self.size * stride))
        self.missing, self.factors, self.small_block = Buffer(), Buffer(), Buffer()

    def product(self, rows, columns, weights):
        """A cache that has served no solve yet is not filled for one product."""
        if self.n_span:
            return Gram.product(self, rows, columns, weights)
        return self.source.product(rows, columns, weights)

    cdef int focus(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        if self.n_span == 0:
            with gil:
                self.allocate()
        for i in range(count):
            if self.places[rows[i]] < 0:
                self.widen()
        return LineGram.focus(self, rows, count)

    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        """Only the square of the rows without a line is computed."""
        cdef Py_ssize_t* missing = <Py_ssize_t*>self.missing.reserve(
            2 * count * sizeof(Py_ssize_t)
        )
        if self.n_span <= min(2 * count, self.capacity):  # lines cost little more
            self.admit_all(rows, count)
        cdef void** lines = self.list_lines(count)
        cdef Py_ssize_t i, n_missing = 0
        for i in range(count):
            lines[i] = self.find(rows[i])
            missing[n_missing], missing[count + n_missing] = rows[i], i
            n_missing += lines[i] == NULL
        self.copy_block(rows, count, out)
        if n_missing:
            self.complete_block(missing, missing + count, n_missing, out)
        return 0

    cdef int subtract_product(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil:
        cdef Py_ssize_t* missing = <Py_ssize_t*>self.missing.reserve(
            count * sizeof(Py_ssize_t)
        )
        cdef double* factors = <double*>self.factors.reserve(2 * count * sizeof(double))
        cdef void** lines = self.list_lines(count)
        cdef Py_ssize_t j, n_found = 0, n_missing = 0, done = 0
        for j in range(count):
            lines[n_found], factors[n_found] = self.find(columns[j]), weights[j]
            if lines[n_found] != NULL:
                n_found += 1
            else:
                missing[n_missing], factors[count + n_missing] = columns[j], weights[j]
                n_missing += 1
        self.subtract_lines(factors, n_found, residual)
        if self.n_held + n_missing > self.capacity and (
            2 * self.n_focused <= self.n_span
        ):
            self.narrow()
        while done < n_missing:
            j = self.admit(missing + done, min(n_missing - done, self.capacity))
            self.subtract_lines(factors + count + done, j, residual)
            done += j
        return 0

    cdef int allocate(self) except -1:
        # NumPy asks for large pages, which are much faster to touch first.
        n_bytes = self.n_values * (4 if self.float32 else 8)
        alignment = LARGE_PAGE if n_bytes > LARGE_PAGE else SIMD_LINE
        memory = np.empty(n_bytes + alignment, np.uint8)
        self.store = memory[-memory.ctypes.data % alignment:][:n_bytes]
        self.span, self.places, self.slot_of, self.column_in = np.empty(
            (4, self.size), np.intp
        )
        self.is_recent = np.zeros(self.size, np.uint8)
        self.place_of = &self.places[0]
        self.widen()
        return 0

    cdef void* line(self, Py_ssize_t slot) noexcept nogil:
        return real_at(&self.store[0], slot * self.stride, self.float32)

    cdef void* find(self, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t slot = self.slot_of[column]
        if slot < 0:
            return NULL
        self.is_recent[slot] = True
        return self.line(slot)

    cdef Py_ssize_t admit(
        self, const Py_ssize_t* columns, Py_ssize_t count
    ) except -1 nogil:
        """Compute lines for the first columns, put them in `lines`, and count them."""
        cdef Py_ssize_t j, slot
        if self.n_held < self.capacity:
            count = min(count, self.capacity - self.n_held)
        for j in range(count):
            slot = self.free_slot()
            self.column_in[slot], self.lines[j] = -1, self.line(slot)
            self.slot_of[columns[j]] = slot
        for j in range(count):
            slot = self.slot_of[columns[j]]
            self.column_in[slot], self.is_recent[slot] = columns[j], True
        self.touch(<char*>self.line(self.n_held) - <char*>self.line(0))
        if not self.source_is_focused:
            self.source.focus(&self.span[0], self.n_span)
            self.source_is_focused = True
        self.source.fill_lines(columns, count, self.lines)
        self.absorb(self.source)
        return count

    cdef int touch(self, Py_ssize_t n_bytes) except -1 nogil:
        """Have each thread be the first to use other pages of the store.

        Threads fill a line together. Both would then zero its page, if that is new.
        """
        cdef Py_ssize_t step = self.pool.size * LARGE_PAGE
        cdef Py_ssize_t count = (n_bytes - self.n_touched + step - 1) // step * step
        count = min(count, self.store.shape[0] - self.n_touched)
        if count > 0 and self.pool.size > 1:
            self.share(TOUCH, count // PAGE, 0, LARGE_PAGE // PAGE)
            self.n_touched += count
        return 0

    cdef int work_on(
        self, Py_ssize_t first, Py_ssize_t count, int worker
    ) except -1 nogil:
        cdef Py_ssize_t page
        if self.stage != TOUCH:
            return LineGram.work_on(self, first, count, worker)
        for page in range(first, first + count):
            self.store[self.n_touched + page * PAGE] = 0
        return 0

    cdef int admit_all(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
        """Give these rows lines. There must be room for the whole span's."""
        cdef Py_ssize_t* missing = <Py_ssize_t*>self.missing.data
        cdef Py_ssize_t i, n_missing = 0
        for i in range(count):
            missing[n_missing] = rows[i]
            n_missing += self.slot_of[rows[i]] < 0
        self.list_lines(count)
        return self.admit(missing, n_missing) if n_missing else 0

    cdef Py_ssize_t free_slot(self) noexcept nogil:
        """A new slot, or the next that was not used since the hand last passed it."""
        if self.n_held < self.capacity:
            self.n_held += 1
            return self.n_held - 1
        while True:
            self.hand = (self.hand + 1) % self.capacity
            if self.column_in[self.hand] >= 0 and not self.is_recent[self.hand]:
                self.slot_of[self.column_in[self.hand]] = -1
                return self.hand
            self.is_recent[self.hand] = False

    cdef int complete_block(
        self, const Py_ssize_t* rows, const Py_ssize_t* places, Py_ssize_t n_missing,
        Tile out,
    ) except -1 nogil:
        """Compute the square of the rows at `places`, which have no lines."""
        cdef Py_ssize_t i, j, stride = padded(n_missing) + 16
        cdef bint float32 = self.float32
        cdef void* square = self.small_block.reserve(
            n_missing * stride * (4 if float32 else 8)
        )
        self.source.fill_block(rows, n_missing, Tile(square, stride))
        self.absorb(self.source)
        for i in range(n_missing):
            for j in range(n_missing):
                set_real(
                    out.data, places[i] * out.stride + places[j], float32,
                    get_real(square, i * stride + j, float32),
                )
        return 0

    cdef void widen(self) noexcept nogil:
        """Begin again, with all rows for a span."""
        cdef Py_ssize_t i
        for i in range(self.size):
            self.span[i], self.places[i], self.slot_of[i] = i, i, -1
        self.resize(self.size, 0)

    cdef int narrow(self) except -1 nogil:
        """Keep only the focused rows, and only their columns."""
        cdef const Py_ssize_t* old_places = <Py_ssize_t*>self.focused_places.data
        cdef Py_ssize_t i, slot, column, kept = 0, count = self.n_focused
        cdef void* line
        for i in range(self.n_span):
            self.places[self.span[i]] = -1
        memcpy(&self.span[0], self.focused, count * sizeof(Py_ssize_t))
        for i in range(count):
            self.places[self.span[i]] = i
        for slot in range(self.n_held):  # all values move towards the front
            column, line = self.column_in[slot], self.line(slot)
            self.slot_of[column] = -1
            if self.places[column] < 0:
                continue
            for i in range(count):
                set_real(
                    &self.store[0], kept * narrowly_padded(count) + i, self.float32,
                    get_real(line, old_places[i], self.float32),
                )
            self.slot_of[column], self.column_in[kept] = kept, column
            kept += 1
        self.resize(count, kept)
        return LineGram.focus(self, self.focused, count)

    cdef void resize(self, Py_ssize_t n_span, Py_ssize_t n_held) noexcept nogil:
        self.n_span, self.n_held, self.hand = n_span, n_held, 0
        self.stride = narrowly_padded(n_span)  # so no two tasks share a cache line
        self.capacity = min(self.n_values // self.stride, self.size)
        self.source_is_focused = False
