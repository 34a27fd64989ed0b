"""What the pairs of many classes share: each class's packed rows and its own block.

Half of every line of a pair lies within the column's own class, and so recurs in all
the pairs of that class. No value depends on which pair computed it.
"""

cimport cython
from libc.string cimport memcpy

from .computed cimport ComputedGram
from ..base.memory cimport Buffer
from ..simd.routines cimport real_at

import numpy as np


@cython.final
cdef class ClassLines:
    """The kernel values of any row with the `members` of one class.

    `gram` covers all rows of X. Up to `n_bytes` of the members' own lines are kept.
    """

    cdef ComputedGram gram
    cdef const Py_ssize_t[::1] members
    cdef Py_ssize_t size, line_bytes, capacity, n_held
    cdef Py_ssize_t[::1] slot_of  # by the place among the members; -1 means none
    cdef unsigned char[:, ::1] store
    cdef Buffer wanted, targets
    cdef cython.pymutex lock

    def __init__(self, ComputedGram gram not None, members, Py_ssize_t n_bytes):
        gram.check_rows(members)
        self.gram, self.members, self.size = gram, members, len(members)
        self.line_bytes = self.size * gram.kernel.itemsize
        self.capacity = min(self.size, n_bytes // self.line_bytes)
        self.store = np.empty((self.capacity, self.line_bytes), np.uint8)
        self.slot_of = np.full(self.size, -1, np.intp)
        self.wanted, self.targets = Buffer(), Buffer()
        gram.focus(&self.members[0], self.size)

    cdef int fill(
        self, ComputedGram pair, Py_ssize_t first, const Py_ssize_t* columns,
        Py_ssize_t count, void** lines,
    ) except -1 nogil:
        """Write our part of a pair's lines, which begins at the pair's row `first`."""
        cdef Py_ssize_t* wanted = <Py_ssize_t*>self.wanted.reserve(
            count * sizeof(Py_ssize_t)
        )
        cdef void** targets = <void**>self.targets.reserve(count * sizeof(void*))
        cdef Py_ssize_t j, slot, n_wanted = 0
        for j in range(count):
            wanted[n_wanted] = pair.positions[columns[j]]
            targets[n_wanted] = real_at(lines[j], first, pair.float32)
            slot = self.find(columns[j] - first)
            if slot >= 0:
                memcpy(targets[n_wanted], &self.store[slot, 0], self.line_bytes)
            else:
                n_wanted += 1
        self.gram.fill_lines(wanted, n_wanted, targets)
        for j in range(count):
            self.keep(columns[j] - first, real_at(lines[j], first, pair.float32))
        pair.absorb(self.gram)
        return 0

    cdef Py_ssize_t find(self, Py_ssize_t place) noexcept nogil:
        return self.slot_of[place] if 0 <= place < self.size else -1

    cdef void keep(self, Py_ssize_t place, const void* line) noexcept nogil:
        if 0 <= place < self.size and self.slot_of[place] < 0:
            if self.n_held < self.capacity:
                memcpy(&self.store[self.n_held, 0], line, self.line_bytes)
                self.slot_of[place] = self.n_held
                self.n_held += 1


cdef class PairGram(ComputedGram):
    """The matrix of the members of one class, followed by those of another."""

    cdef ClassLines first, second

    def __init__(
        self, ClassLines first not None, ClassLines second not None, pool, poll
    ):
        positions = np.concatenate([first.members, second.members])
        super().__init__(
            first.gram.kernel, first.gram.rows, positions, pool, poll,
            first.gram.entry_cost,
        )
        if second.gram.kernel is not self.kernel:
            raise ValueError("The two classes must have one kernel.")
        self.first, self.second = first, second

    cdef int fill_lines(
        self, const Py_ssize_t* columns, Py_ssize_t count, void** lines
    ) except -1 nogil:
        if self.n_focused < self.size:
            return ComputedGram.fill_lines(self, columns, count, lines)
        with self.first.lock:
            self.first.fill(self, 0, columns, count, lines)
        with self.second.lock:
            self.second.fill(self, self.first.size, columns, count, lines)
        return 0
