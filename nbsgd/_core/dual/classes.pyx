"""What the pairs of many classes share: each class's packed rows and its own block.

Half of every kernel column of a pair lies within the column's own class, and so recurs
in all the pairs of that class. No value depends on which pair computed it. A large pair
asks for columns as it needs them (PairGram), and a small one for all (PairMatrix).
"""

cimport cython
from libc.string cimport memcpy, memset

from .computed cimport ComputedGram
from .stored cimport StoredGram
from ..base.memory cimport Buffer, item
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
        self.select(gram)

    cdef int fill(
        self, ComputedGram pair, Py_ssize_t first, const Py_ssize_t* columns,
        Py_ssize_t count, void** column_data,
    ) except -1 nogil:
        """Write this class's part of a pair's columns, from the pair's row `first`."""
        cdef Py_ssize_t* wanted = <Py_ssize_t*>self.wanted.reserve(
            count * sizeof(Py_ssize_t)
        )
        cdef void** targets = <void**>self.targets.reserve(count * sizeof(void*))
        cdef Py_ssize_t j, n_wanted = 0
        for j in range(count):
            wanted[n_wanted] = pair.positions[columns[j]]
            targets[n_wanted] = real_at(column_data[j], first, pair.float32)
            if self.holds(columns[j] - first):
                self.copy_column(columns[j] - first, targets[n_wanted])
            else:
                n_wanted += 1
        self.gram.fill_columns(wanted, n_wanted, targets)
        for j in range(count):
            self.keep(columns[j] - first, real_at(column_data[j], first, pair.float32))
        pair.take_work_of(self.gram)
        return 0

    cdef int fill_all(self, ComputedGram gram) except -1 nogil:
        """Hold the whole block, if that is not yet so. `gram` is like this one's."""
        cdef void** targets = <void**>self.targets.reserve(self.size * sizeof(void*))
        cdef Py_ssize_t j
        if self.n_held < self.size:
            for j in range(self.size):
                self.slot_of[j], targets[j] = j, &self.store[j, 0]
            self.select(gram)
            gram.fill_columns(&self.members[0], self.size, targets)
            self.n_held = self.size
        return 0

    cdef int select(self, ComputedGram gram) except -1 nogil:
        """Make the members the active rows of `gram`. If they are, they stay packed."""
        if gram.active_rows != &self.members[0]:
            gram.set_active(&self.members[0], self.size)
        return 0

    cdef void copy_column(self, Py_ssize_t index, void* out) noexcept nogil:
        memcpy(out, &self.store[self.slot_of[index], 0], self.column_bytes)

    cdef bint holds(self, Py_ssize_t index) noexcept nogil:
        return 0 <= index < self.size and self.slot_of[index] >= 0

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


cdef class PairMatrix(StoredGram):
    """The float64 matrix of one pair after another, each of up to `n_rows` rows.

    A pair's rows are all of one class, then all of another. The block between the two
    is computed once, and a column is put together when it is first needed. `source`
    covers all rows of X, whose `labels` are indices among the `classes`.
    """

    cdef ComputedGram source
    cdef list classes
    cdef const Py_ssize_t[::1] labels
    cdef void* first  # ClassColumns, like the next
    cdef void* second
    cdef bint has_cross
    cdef unsigned char[::1] is_ready
    cdef Buffer cross_pointers

    def __init__(self, ComputedGram source not None, list classes, labels, n_rows):
        cdef ClassColumns each
        # An odd number of cache lines, or a column would fall into few cache sets.
        width = 8 * ((n_rows + 7) // 8 | 1)
        super().__init__(
            np.empty((width, width)), np.arange(n_rows), source.pool, source.poll
        )
        for each in filter(None, classes):
            if source.float32 or each.capacity * each.column_bytes < 8 * each.size**2:
                raise ValueError("A class lacks the room for its block in float64.")
        self.source, self.classes, self.labels = source, classes, labels
        self.is_ready, self.cross_pointers = np.zeros(n_rows, np.uint8), Buffer()

    cdef void take_rows(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        self.first = item(self.classes, self.labels[rows[0]])
        self.second = item(self.classes, self.labels[rows[count - 1]])
        self.has_cross = False
        memset(&self.is_ready[0], 0, count)

    cdef int find_columns(
        self, const Py_ssize_t* columns, Py_ssize_t count
    ) except -1 nogil:
        cdef Py_ssize_t j
        if not self.has_cross:
            self.compute_cross(<ClassColumns>self.first, <ClassColumns>self.second)
        for j in range(count):
            if not self.is_ready[columns[j]]:
                self.complete_column(
                    columns[j], <ClassColumns>self.first, <ClassColumns>self.second
                )
        return StoredGram.find_columns(self, columns, count)

    cdef double* column(self, Py_ssize_t row) noexcept nogil:
        return <double*>&self.matrix[row, 0]

    cdef int compute_cross(
        self, ClassColumns first, ClassColumns second
    ) except -1 nogil:
        """Fill the front of the second class's columns."""
        cdef void** column_data = <void**>self.cross_pointers.reserve(
            second.size * sizeof(void*)
        )
        cdef Py_ssize_t j
        with second.lock:
            second.fill_all(self.source)
        with first.lock:
            first.fill_all(self.source)
        for j in range(second.size):
            column_data[j] = self.column(first.size + j)
        first.select(self.source)
        self.source.fill_columns(&second.members[0], second.size, column_data)
        self.take_work_of(self.source)
        self.has_cross = True
        return 0

    cdef void complete_column(
        self, Py_ssize_t row, ClassColumns first, ClassColumns second
    ) noexcept nogil:
        cdef double* column = self.column(row)
        cdef Py_ssize_t j, stride = self.matrix.shape[0]
        cdef const double* below = self.column(first.size) + row
        if row < first.size:
            first.copy_column(row, column)
            for j in range(second.size):
                column[first.size + j] = below[j * stride]
        else:
            second.copy_column(row - first.size, column + first.size)
        self.is_ready[row] = True
