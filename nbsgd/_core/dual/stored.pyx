"""Kernel values that lie in memory, one line for each column of the matrix."""

from cython cimport floating
from libc.stdlib cimport qsort

from .gram cimport BLOCK, PRODUCT, TASK_ROWS, Gram
from ..base.memory cimport Buffer
from ..simd.routines cimport Tile, routines

import numpy as np


cdef enum:
    FETCH_COST = 16  # in multiply-adds
    RUN_ROWS = 1024  # long runs of a line are fetched faster
    # Rows that lie at most this far apart are summed with those between them.
    SPREAD = 3
    TOGETHER = 4  # lines, so that their fetches overlap
    FEWEST_SORTED = 128  # a larger block reads each line from front to back


# A place in a line, and the column of a block that gets its value.
cdef struct Visit:
    Py_ssize_t place, column


cdef int compare_places(const void* first, const void* second) noexcept nogil:
    cdef Py_ssize_t lead = (<Visit*>first).place - (<Visit*>second).place
    return (lead > 0) - (lead < 0)


cdef class LineGram(Gram):
    """Blocks and products from `lines`. Products are summed in float64."""

    def __init__(self, positions, pool, poll):
        super().__init__(positions, pool, poll, FETCH_COST)
        self.line_list = Buffer()
        self.focused_places, self.visits = Buffer(), Buffer()

    cdef int focus(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
        Gram.focus(self, rows, count)
        cdef Py_ssize_t* places = <Py_ssize_t*>self.focused_places.reserve(
            count * sizeof(Py_ssize_t)
        )
        cdef Py_ssize_t i
        for i in range(count):
            places[i] = self.place_of[rows[i]]
        return 0

    cdef void** list_lines(self, Py_ssize_t count) except NULL nogil:
        self.lines = <void**>self.line_list.reserve(count * sizeof(void*))
        return self.lines

    cdef int copy_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        """Fill a block, but for the square of the rows whose lines are NULL."""
        cdef Visit* visits = <Visit*>self.visits.reserve(count * sizeof(Visit))
        cdef Py_ssize_t i
        for i in range(count):
            visits[i] = Visit(self.place_of[rows[i]], i)
        if count >= FEWEST_SORTED:
            qsort(visits, count, sizeof(Visit), compare_places)
        self.n_columns, self.block = count, out
        return self.share(BLOCK, count, count)

    cdef int subtract_lines(
        self, const double* weights, Py_ssize_t count, double* residual
    ) except -1 nogil:
        self.weights, self.n_columns, self.residual = weights, count, residual
        return self.share(PRODUCT, self.n_focused if count else 0, count, RUN_ROWS)

    cdef int work_on(
        self, Py_ssize_t first, Py_ssize_t count, int worker
    ) except -1 nogil:
        if self.stage == PRODUCT:
            subtract_run(self, first, count)
        elif self.float32:
            copy_rows(self, <float**>self.lines, first, count, <float*>self.block.data)
        elif self.stores_float32:
            copy_rows(self, <float**>self.lines, first, count, <double*>self.block.data)
        else:
            copy_rows(
                self, <double**>self.lines, first, count, <double*>self.block.data
            )
        return 0


cdef class StoredGram(LineGram):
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
        self.place_of = &self.positions[0]

    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        self.find_lines(rows, count)
        return self.copy_block(rows, count, out)

    cdef int subtract_product(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil:
        self.find_lines(columns, count)
        return self.subtract_lines(weights, count, residual)

    cdef int find_lines(
        self, const Py_ssize_t* columns, Py_ssize_t count
    ) except -1 nogil:
        cdef void** lines = self.list_lines(count)
        cdef Py_ssize_t j
        for j in range(count):
            lines[j] = <void*>&self.matrix[self.positions[columns[j]], 0]
        return 0


ctypedef fused entry:
    float
    double


cdef void copy_rows(
    LineGram gram, floating** lines, Py_ssize_t first, Py_ssize_t count, entry* block
) noexcept nogil:
    cdef const Visit* visits = <Visit*>gram.visits.data
    cdef const floating* group[TOGETHER]
    cdef entry* outs[TOGETHER]
    cdef Py_ssize_t i, j, k, n_held = 0, stride = gram.block.stride
    cdef Py_ssize_t[TASK_ROWS] held
    cdef Visit visit
    for j in range(first, first + count):
        held[n_held] = j
        n_held += lines[j] != NULL
    for j in range((n_held + TOGETHER - 1) // TOGETHER):
        for k in range(TOGETHER):
            i = held[min(TOGETHER * j + k, n_held - 1)]
            group[k], outs[k] = lines[i], block + i * stride
        for i in range(gram.n_columns):
            visit = visits[i]
            for k in range(TOGETHER):
                outs[k][visit.column] = group[k][visit.place]
    for i in range(gram.n_columns):
        if lines[i] == NULL:
            for k in range(n_held):
                block[i * stride + held[k]] = block[held[k] * stride + i]


cdef void subtract_run(
    LineGram gram, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef const Py_ssize_t* places = <Py_ssize_t*>gram.focused_places.data + first
    cdef double[SPREAD * RUN_ROWS] sums
    cdef Py_ssize_t i, start = places[0], length = places[count - 1] - start + 1
    cdef bint is_dense = length <= SPREAD * count
    for i in range(1, count):
        is_dense &= places[i] > places[i - 1]
    routines(gram.stores_float32).sum_lines(
        gram.lines, gram.weights, gram.n_columns, NULL if is_dense else places, start,
        length if is_dense else count, sums,
    )
    for i in range(count):
        gram.residual[first + i] -= sums[places[i] - start if is_dense else i]
