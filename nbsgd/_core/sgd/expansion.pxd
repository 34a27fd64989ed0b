cimport cython

from ..kernel.kernels cimport Batch, Kernel
from ..base.memory cimport Buffer
from ..kernel.panel cimport Panel
from .rowlist cimport RowList
from ..base.rows cimport Row
from ..simd.routines cimport Tile
from .tiles cimport TileJob
from .tournament cimport Tournament


cdef struct Vector:
    Row row
    double diagonal  # k(x, x)
    Py_ssize_t birth
    Py_ssize_t source  # the training row that it is, or -1


@cython.final
cdef class Expansion:
    cdef readonly Kernel kernel
    cdef readonly Py_ssize_t size, n_outputs, n_summed
    cdef readonly double scale
    cdef public double norm
    cdef public bint keeps_retired
    cdef bint keeps_norm
    cdef double scale_sum
    cdef Py_ssize_t capacity
    cdef Vector* vectors
    cdef Row spare, origin
    cdef Panel panel
    cdef Batch batch
    cdef Tournament ranking
    cdef RowList retired
    cdef TileJob tiles
    cdef Buffer stored, mirror, values, scores
    cdef Buffer changed  # the slots that got another vector, for `Lookahead`
    cdef Py_ssize_t n_changed
    cdef void* newest_row  # the last slot's kernel values, if known, but for its own

    cdef Py_ssize_t append(
        self, const Row* row, Py_ssize_t birth, Py_ssize_t source
    ) except -1 nogil
    cdef int set_vector(self, Py_ssize_t slot, const Row* row) except -1 nogil
    cdef int retire(self, Py_ssize_t slot) except -1 nogil
    cdef int remove(self, Py_ssize_t slot) except -1 nogil
    cdef void add(self, Py_ssize_t slot, double factor, const double* c) noexcept nogil
    cdef int alter(
        self, Py_ssize_t slot, double factor, const double* c
    ) except -1 nogil
    cdef void note_change(
        self, const double* scores, double factor, const double* c, double diagonal
    ) noexcept nogil
    cdef void rescale(self, double factor) noexcept nogil
    cdef void count_iterate(self) noexcept nogil
    cdef void* kernel_row(self, Py_ssize_t slot) except NULL nogil
    cdef void score(self, void* values, double* scores) noexcept nogil
    cdef Tile mirrored(self) noexcept nogil
    cdef double* coef(self, Py_ssize_t slot) noexcept nogil
    cdef void sync_slot(self, Py_ssize_t slot) noexcept nogil
    cdef int pack(self, Py_ssize_t slot) except -1 nogil
    cdef void take_sum(self, Py_ssize_t slot, double* out) noexcept nogil
    cdef RowList new_list(self)
    cdef int grow(self) except -1 nogil


cdef enum:
    INTERCEPT = -1  # the slot of the constant feature
