"""Kernel values that lie in memory, column by column."""

from cython cimport floating
from libc.stdlib cimport qsort

from .gram cimport BLOCK, PRODUCT, TASK_ROWS, Gram
from ..base.memory cimport Buffer
from ..simd.routines cimport Tile, routines

import numpy as np


cdef enum:
    FETCH_COST = 16  # in multiply-adds
    RUN_ROWS = 1024  # long runs of a column are fetched faster
    # Rows that lie at most this far apart are summed with those between them.
    SPREAD = 3
    TOGETHER = 4  # columns, so that their fetches overlap
    MIN_SORTED = 128  # a larger block reads each column from front to back


# An offset in a stored column, and the column of a block that gets its value.
cdef struct Gather:
    Py_ssize_t offset, column


cdef int compare_offsets(const void* first, const void* second) noexcept nogil:
    cdef Py_ssize_t difference = (<Gather*>first).offset - (<Gather*>second).offset
    return (difference > 0) - (difference < 0)


cdef class ColumnGram(Gram):
    """Blocks and products from stored columns. Products are summed in float64."""

    def __init__(self, positions, pool, poll):
        super().__init__(positions, pool, poll, FETCH_COST)
        self.pointers = Buffer()
        self.active_offsets, self.gathers = Buffer(), Buffer()

    cdef int set_active(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
        Gram.set_active(self, rows, count)
        cdef Py_ssize_t* offsets = <Py_ssize_t*>self.active_offsets.reserve(
            count * sizeof(Py_ssize_t)
        )
        cdef Py_ssize_t i
        for i in range(count):
            offsets[i] = self.offset_of[rows[i]]
        return 0

    cdef void** reserve_pointers(self, Py_ssize_t count) except NULL nogil:
        self.column_data = <void**>self.pointers.reserve(count * sizeof(void*))
        return self.column_data

    cdef int copy_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        """Fill a block, except between rows whose `column_data` are both NULL."""
        cdef Gather* gathers = <Gather*>self.gathers.reserve(count * sizeof(Gather))
        cdef Py_ssize_t i
        for i in range(count):
            gathers[i] = Gather(self.offset_of[rows[i]], i)
        if count >= MIN_SORTED:
            qsort(gathers, count, sizeof(Gather), compare_offsets)
        self.n_columns, self.block = count, out
        return self.run_tasks(BLOCK, count, count)

    cdef int subtract_columns(
        self, const double* weights, Py_ssize_t count, double* residual
    ) except -1 nogil:
        self.weights, self.n_columns, self.residual = weights, count, residual
        return self.run_tasks(PRODUCT, self.n_active if count else 0, count, RUN_ROWS)

    cdef int work_on(
        self, Py_ssize_t first, Py_ssize_t count, int worker
    ) except -1 nogil:
        if self.stage == PRODUCT:
            subtract_run(self, first, count)
        elif self.float32:
            copy_rows(
                self, <float**>self.column_data, first, count, <float*>self.block.data
            )
        elif self.stores_float32:
            copy_rows(
                self, <float**>self.column_data, first, count, <double*>self.block.data
            )
        else:
            copy_rows(
                self, <double**>self.column_data, first, count, <double*>self.block.data
            )
        return 0


cdef class StoredGram(ColumnGram):
    """The rows and columns `positions` of a C-ordered square matrix, read in place."""

    def __init__(self, matrix, positions, pool, poll):
        super().__init__(positions, pool, poll)
        if not (
            matrix.dtype in (np.float32, np.float64)
            and matrix.shape[0] == matrix.shape[1]
            and 0 <= positions.min() <= positions.max() < len(matrix)
        ):
            raise ValueError("The positions do not lie in a square matrix of floats.")
        self.matrix, self.stores_float32 = matrix.view(np.uint8), matrix.itemsize == 4
        self.offset_of = &self.positions[0]

    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        self.find_columns(rows, count)
        return self.copy_block(rows, count, out)

    cdef int subtract_product(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil:
        self.find_columns(columns, count)
        return self.subtract_columns(weights, count, residual)

    cdef int find_columns(
        self, const Py_ssize_t* columns, Py_ssize_t count
    ) except -1 nogil:
        cdef void** column_data = self.reserve_pointers(count)
        cdef Py_ssize_t j
        for j in range(count):
            column_data[j] = <void*>&self.matrix[self.positions[columns[j]], 0]
        return 0


ctypedef fused entry:
    float
    double


cdef void copy_rows(
    ColumnGram gram, floating** column_data, Py_ssize_t first, Py_ssize_t count,
    entry* block,
) noexcept nogil:
    cdef const Gather* gathers = <Gather*>gram.gathers.data
    cdef const floating* group[TOGETHER]
    cdef entry* outs[TOGETHER]
    cdef Py_ssize_t i, j, k, n_held = 0, stride = gram.block.stride
    cdef Py_ssize_t[TASK_ROWS] held
    cdef Gather gather
    for j in range(first, first + count):
        held[n_held] = j
        n_held += column_data[j] != NULL
    for j in range((n_held + TOGETHER - 1) // TOGETHER):
        for k in range(TOGETHER):
            i = held[min(TOGETHER * j + k, n_held - 1)]
            group[k], outs[k] = column_data[i], block + i * stride
        for i in range(gram.n_columns):
            gather = gathers[i]
            for k in range(TOGETHER):
                outs[k][gather.column] = group[k][gather.offset]
    for i in range(gram.n_columns):
        if column_data[i] == NULL:
            for k in range(n_held):
                block[i * stride + held[k]] = block[held[k] * stride + i]


cdef void subtract_run(
    ColumnGram gram, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef const Py_ssize_t* offsets = <Py_ssize_t*>gram.active_offsets.data + first
    cdef double[SPREAD * RUN_ROWS] sums
    cdef Py_ssize_t i, start = offsets[0], length = offsets[count - 1] - start + 1
    cdef bint is_dense = length <= SPREAD * count
    for i in range(1, count):
        is_dense &= offsets[i] > offsets[i - 1]
    routines(gram.stores_float32).sum_columns(
        gram.column_data, gram.weights, gram.n_columns, NULL if is_dense else offsets,
        start, length if is_dense else count, sums,
    )
    for i in range(count):
        gram.residual[first + i] -= sums[offsets[i] - start if is_dense else i]
