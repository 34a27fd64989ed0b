"""The matrix of one small pair of classes after another, in float64.

Each class's own block is given. The block between the two belongs to this pair alone,
and is computed once. A column is put together from them when it is first needed.
"""

from libc.string cimport memcpy, memset

from .computed cimport ComputedGram
from .stored cimport StoredGram
from ..base.memory cimport Buffer

import numpy as np


cdef class PairMatrix(StoredGram):
    """For pairs of up to `n_rows` rows of `source`, whose rows are sorted by class.

    Class c has the rows `edges[c]:edges[c + 1]`, and its square block begins at
    `blocks[starts[c]]`. A pair's rows are all of one class, then all of another.
    """

    cdef ComputedGram source
    cdef const Py_ssize_t[::1] edges, starts, class_of, numbers
    cdef const double[::1] blocks
    cdef Py_ssize_t first, second, n_first, n_second, active_class
    cdef bint has_cross
    cdef unsigned char[::1] is_ready
    cdef Buffer cross_pointers

    def __init__(self, ComputedGram source not None, edges, blocks, starts, n_rows):
        # An odd number of cache lines, or a column would fall into few cache sets.
        width = 8 * ((n_rows + 7) // 8 | 1)
        super().__init__(
            np.empty((width, width)), np.arange(n_rows), source.pool, source.poll
        )
        sizes = np.diff(edges)
        if source.float32 or edges[len(sizes)] != source.size:
            raise ValueError("The classes are not those of this float64 matrix.")
        self.source, self.edges = source, edges
        self.blocks, self.starts = blocks, starts
        self.class_of = np.arange(len(sizes)).repeat(sizes)
        self.numbers = np.arange(source.size)
        self.is_ready, self.cross_pointers = np.zeros(n_rows, np.uint8), Buffer()
        self.active_class = -1

    cdef void take_rows(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        self.first, self.second = self.class_of[rows[0]], self.class_of[rows[count - 1]]
        self.n_first = self.edges[self.first + 1] - self.edges[self.first]
        self.n_second, self.has_cross = count - self.n_first, False
        memset(&self.is_ready[0], 0, count)

    cdef int find_columns(
        self, const Py_ssize_t* columns, Py_ssize_t count
    ) except -1 nogil:
        cdef Py_ssize_t j
        if not self.has_cross:
            self.compute_cross()
        for j in range(count):
            if not self.is_ready[columns[j]]:
                self.complete_column(columns[j])
        return StoredGram.find_columns(self, columns, count)

    cdef double* column(self, Py_ssize_t row) noexcept nogil:
        return <double*>&self.matrix[row, 0]

    cdef int compute_cross(self) except -1 nogil:
        """Fill the front of the second class's columns."""
        cdef void** column_data = <void**>self.cross_pointers.reserve(
            self.n_second * sizeof(void*)
        )
        cdef Py_ssize_t j
        for j in range(self.n_second):
            column_data[j] = self.column(self.n_first + j)
        if self.active_class != self.first:  # it stays packed for its next pairs
            self.source.set_active(&self.numbers[self.edges[self.first]], self.n_first)
            self.active_class = self.first
        self.source.fill_columns(
            &self.numbers[self.edges[self.second]], self.n_second, column_data
        )
        self.take_work_of(self.source)
        self.has_cross = True
        return 0

    cdef void complete_column(self, Py_ssize_t row) noexcept nogil:
        cdef double* column = self.column(row)
        cdef Py_ssize_t j, stride = self.matrix.shape[0]
        cdef const double* below = self.column(self.n_first) + row
        if row < self.n_first:
            self.copy_own(self.first, row, self.n_first, column)
            for j in range(self.n_second):
                column[self.n_first + j] = below[j * stride]
        else:
            self.copy_own(
                self.second, row - self.n_first, self.n_second, column + self.n_first
            )
        self.is_ready[row] = True

    cdef void copy_own(
        self, Py_ssize_t label, Py_ssize_t row, Py_ssize_t size, double* out
    ) noexcept nogil:
        cdef const double* block = &self.blocks[self.starts[label]]
        memcpy(out, block + row * size, size * sizeof(double))
