"""A bounded cache of kernel columns, for kernels whose values are expensive.

A cached column holds the values of the `cached_rows`, which are all rows until the
cache is full. Then, if shrinking has left few rows active, the columns are truncated to
those rows, as in LIBSVM. Columns are evicted by the CLOCK (second chance) rule.
"""

from libc.string cimport memcpy

from .gram cimport PREFAULT, Gram
from .stored cimport ColumnGram
from ..base.memory cimport Buffer
from ..simd.routines cimport (
    SIMD_LINE, Tile, get_real, narrowly_padded, padded, real_at, set_real
)

import numpy as np


cdef enum:
    PAGE = 1 << 12
    LARGE_PAGE = 1 << 21


cdef class ColumnCache(ColumnGram):
    """Keeps up to `n_bytes` of the columns of `source`, in its precision."""

    cdef readonly Gram source
    cdef unsigned char[::1] store
    cdef Py_ssize_t n_values, length, stride, capacity, n_held, hand
    cdef Py_ssize_t n_faulted  # bytes of the store
    cdef Py_ssize_t[::1] cached_rows, offsets, slot_of, column_in  # -1 means none
    cdef unsigned char[::1] is_recent
    cdef bint source_is_ready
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
        if self.length:
            return Gram.product(self, rows, columns, weights)
        return self.source.product(rows, columns, weights)

    cdef int set_active(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        if self.length == 0:
            with gil:
                self.allocate()
        for i in range(count):
            if self.offsets[rows[i]] < 0:
                self.reset()
        return ColumnGram.set_active(self, rows, count)

    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        """Compute only the values between rows whose columns are not cached."""
        cdef Py_ssize_t* missing = <Py_ssize_t*>self.missing.reserve(
            2 * count * sizeof(Py_ssize_t)
        )
        if self.length <= min(2 * count, self.capacity):  # columns cost little more
            self.insert_all(rows, count)
        cdef void** column_data = self.reserve_pointers(count)
        cdef Py_ssize_t i, n_missing = 0
        for i in range(count):
            column_data[i] = self.find(rows[i])
            missing[n_missing], missing[count + n_missing] = rows[i], i
            n_missing += column_data[i] == NULL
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
        cdef void** column_data = self.reserve_pointers(count)
        cdef Py_ssize_t j, n_found = 0, n_missing = 0, done = 0
        for j in range(count):
            column_data[n_found], factors[n_found] = self.find(columns[j]), weights[j]
            if column_data[n_found] != NULL:
                n_found += 1
            else:
                missing[n_missing], factors[count + n_missing] = columns[j], weights[j]
                n_missing += 1
        self.subtract_columns(factors, n_found, residual)
        if self.n_held + n_missing > self.capacity and (
            2 * self.n_active <= self.length
        ):
            self.truncate()
        while done < n_missing:
            j = self.insert(missing + done, min(n_missing - done, self.capacity))
            self.subtract_columns(factors + count + done, j, residual)
            done += j
        return 0

    cdef int allocate(self) except -1:
        # NumPy asks for large pages, which are much faster to touch first.
        n_bytes = self.n_values * (4 if self.float32 else 8)
        alignment = LARGE_PAGE if n_bytes > LARGE_PAGE else SIMD_LINE
        memory = np.empty(n_bytes + alignment, np.uint8)
        self.store = memory[-memory.ctypes.data % alignment:][:n_bytes]
        self.cached_rows, self.offsets, self.slot_of, self.column_in = np.empty(
            (4, self.size), np.intp
        )
        self.is_recent = np.zeros(self.size, np.uint8)
        self.offset_of = &self.offsets[0]
        self.reset()
        return 0

    cdef void* slot_data(self, Py_ssize_t slot) noexcept nogil:
        return real_at(&self.store[0], slot * self.stride, self.float32)

    cdef void* find(self, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t slot = self.slot_of[column]
        if slot < 0:
            return NULL
        self.is_recent[slot] = True
        return self.slot_data(slot)

    cdef Py_ssize_t insert(
        self, const Py_ssize_t* columns, Py_ssize_t count
    ) except -1 nogil:
        """Cache the first columns, point `column_data` at them, and count them."""
        cdef Py_ssize_t j, slot
        if self.n_held < self.capacity:
            count = min(count, self.capacity - self.n_held)
        for j in range(count):
            slot = self.free_slot()
            self.column_in[slot], self.column_data[j] = -1, self.slot_data(slot)
            self.slot_of[columns[j]] = slot
        for j in range(count):
            slot = self.slot_of[columns[j]]
            self.column_in[slot], self.is_recent[slot] = columns[j], True
        self.prefault(<char*>self.slot_data(self.n_held) - <char*>self.slot_data(0))
        if not self.source_is_ready:
            self.source.set_active(&self.cached_rows[0], self.length)
            self.source_is_ready = True
        self.source.fill_columns(columns, count, self.column_data)
        self.take_work_of(self.source)
        return count

    cdef int prefault(self, Py_ssize_t n_bytes) except -1 nogil:
        """Fault in the store's new pages, each on one thread.

        Threads fill a column together, and would otherwise each zero the same new page.
        """
        cdef Py_ssize_t step = self.pool.size * LARGE_PAGE
        cdef Py_ssize_t count = (n_bytes - self.n_faulted + step - 1) // step * step
        count = min(count, self.store.shape[0] - self.n_faulted)
        if count > 0 and self.pool.size > 1:
            self.run_tasks(PREFAULT, count // PAGE, 0, LARGE_PAGE // PAGE)
            self.n_faulted += count
        return 0

    cdef int work_on(
        self, Py_ssize_t first, Py_ssize_t count, int worker
    ) except -1 nogil:
        cdef Py_ssize_t page
        if self.stage != PREFAULT:
            return ColumnGram.work_on(self, first, count, worker)
        for page in range(first, first + count):
            self.store[self.n_faulted + page * PAGE] = 0
        return 0

    cdef int insert_all(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
        """Cache these rows' columns. The capacity must be at least `length`."""
        cdef Py_ssize_t* missing = <Py_ssize_t*>self.missing.data
        cdef Py_ssize_t i, n_missing = 0
        for i in range(count):
            missing[n_missing] = rows[i]
            n_missing += self.slot_of[rows[i]] < 0
        self.reserve_pointers(count)
        return self.insert(missing, n_missing) if n_missing else 0

    cdef Py_ssize_t free_slot(self) noexcept nogil:
        """An unused slot, or else the next that CLOCK's `hand` evicts."""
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
        self, const Py_ssize_t* rows, const Py_ssize_t* offsets, Py_ssize_t n_missing,
        Tile out,
    ) except -1 nogil:
        """Compute the block's entries between the uncached rows, at `offsets`."""
        cdef Py_ssize_t i, j, stride = padded(n_missing) + 16
        cdef bint float32 = self.float32
        cdef void* square = self.small_block.reserve(
            n_missing * stride * (4 if float32 else 8)
        )
        self.source.fill_block(rows, n_missing, Tile(square, stride))
        self.take_work_of(self.source)
        for i in range(n_missing):
            for j in range(n_missing):
                set_real(
                    out.data, offsets[i] * out.stride + offsets[j], float32,
                    get_real(square, i * stride + j, float32),
                )
        return 0

    cdef void reset(self) noexcept nogil:
        """Empty the cache, and let its columns cover all rows."""
        cdef Py_ssize_t i
        for i in range(self.size):
            self.cached_rows[i], self.offsets[i], self.slot_of[i] = i, i, -1
        self.resize(self.size, 0)

    cdef int truncate(self) except -1 nogil:
        """Keep only the active rows, and only their columns."""
        cdef const Py_ssize_t* old_offsets = <Py_ssize_t*>self.active_offsets.data
        cdef Py_ssize_t i, slot, column, kept = 0, count = self.n_active
        cdef void* slot_data
        for i in range(self.length):
            self.offsets[self.cached_rows[i]] = -1
        memcpy(&self.cached_rows[0], self.active_rows, count * sizeof(Py_ssize_t))
        for i in range(count):
            self.offsets[self.cached_rows[i]] = i
        for slot in range(self.n_held):  # all values move towards the front
            column, slot_data = self.column_in[slot], self.slot_data(slot)
            self.slot_of[column] = -1
            if self.offsets[column] < 0:
                continue
            for i in range(count):
                set_real(
                    &self.store[0], kept * narrowly_padded(count) + i, self.float32,
                    get_real(slot_data, old_offsets[i], self.float32),
                )
            self.slot_of[column], self.column_in[kept] = kept, column
            kept += 1
        self.resize(count, kept)
        return ColumnGram.set_active(self, self.active_rows, count)

    cdef void resize(self, Py_ssize_t length, Py_ssize_t n_held) noexcept nogil:
        self.length, self.n_held, self.hand = length, n_held, 0
        self.stride = narrowly_padded(length)  # so no two tasks share a cache line
        self.capacity = min(self.n_values // self.stride, self.size)
        self.source_is_ready = False
