"""What the pairs of many classes share: each class's packed rows and its own block.

Half of every kernel column of a pair lies within the column's own class, and so recurs
in all the pairs of that class. No value depends on which pair computed it.
"""

cimport cython
from libc.string cimport memcpy

from .computed cimport ComputedGram
from ..base.memory cimport Buffer
from ..simd.routines cimport real_at

import numpy as np


@cython.final
cdef class ClassColumns:
    """The kernel values of any row with the `members` of one class.

    `gram` covers all rows of X. Up to `n_bytes` of the members' own columns are kept.
    """

    cdef ComputedGram gram
    cdef const Py_ssize_t[::1] members
    cdef Py_ssize_t size, column_bytes, capacity, n_held
    cdef Py_ssize_t[::1] slot_of  # by index among the members; -1 means none
    cdef unsigned char[:, ::1] store
    cdef Buffer wanted, targets
    cdef cython.pymutex lock

    def __init__(self, ComputedGram gram not None, members, Py_ssize_t n_bytes):
        gram.check_rows(members)
        self.gram, self.members, self.size = gram, members, len(members)
        self.column_bytes = self.size * gram.kernel.itemsize
        self.capacity = min(self.size, n_bytes // self.column_bytes)
        self.store = np.empty((self.capacity, self.column_bytes), np.uint8)
        self.slot_of = np.full(self.size, -1, np.intp)
        self.wanted, self.targets = Buffer(), Buffer()
        gram.set_active(&self.members[0], self.size)

    cdef int fill(
        self, ComputedGram pair, Py_ssize_t first, const Py_ssize_t* columns,
        Py_ssize_t count, void** column_data,
    ) except -1 nogil:
        """Write this class's part of a pair's columns, from the pair's row `first`."""
        cdef Py_ssize_t* wanted = <Py_ssize_t*>self.wanted.reserve(
            count * sizeof(Py_ssize_t)
        )
        cdef void** targets = <void**>self.targets.reserve(count * sizeof(void*))
        cdef Py_ssize_t j, slot, n_wanted = 0
        for j in range(count):
            wanted[n_wanted] = pair.positions[columns[j]]
            targets[n_wanted] = real_at(column_data[j], first, pair.float32)
            slot = self.find(columns[j] - first)
            if slot >= 0:
                memcpy(targets[n_wanted], &self.store[slot, 0], self.column_bytes)
            else:
                n_wanted += 1
        self.gram.fill_columns(wanted, n_wanted, targets)
        for j in range(count):
            self.keep(columns[j] - first, real_at(column_data[j], first, pair.float32))
        pair.take_work_of(self.gram)
        return 0

    cdef Py_ssize_t find(self, Py_ssize_t index) noexcept nogil:
        return self.slot_of[index] if 0 <= index < self.size else -1

    cdef void keep(self, Py_ssize_t index, const void* values) noexcept nogil:
        if 0 <= index < self.size and self.slot_of[index] < 0:
            if self.n_held < self.capacity:
                memcpy(&self.store[self.n_held, 0], values, self.column_bytes)
                self.slot_of[index] = self.n_held
                self.n_held += 1


cdef class PairGram(ComputedGram):
    """The matrix of the members of one class, followed by those of another."""

    cdef ClassColumns first, second

    def __init__(
        self, ClassColumns first not None, ClassColumns second not None, pool, poll
    ):
        positions = np.concatenate([first.members, second.members])
        super().__init__(
            first.gram.kernel, first.gram.rows, positions, pool, poll,
            first.gram.entry_cost,
        )
        if second.gram.kernel is not self.kernel:
            raise ValueError("The two classes must have one kernel.")
        self.first, self.second = first, second

    cdef int fill_columns(
        self, const Py_ssize_t* columns, Py_ssize_t count, void** column_data
    ) except -1 nogil:
        if self.n_active < self.size:
            return ComputedGram.fill_columns(self, columns, count, column_data)
        with self.first.lock:
            self.first.fill(self, 0, columns, count, column_data)
        with self.second.lock:
            self.second.fill(self, self.first.size, columns, count, column_data)
        return 0
