cimport cython

from ..base.memory cimport Buffer
from ..base.rows cimport Row, Rows
from ..simd.routines cimport Formula, PackedRows, Routines


@cython.final
cdef class Kernel:
    cdef readonly Py_ssize_t n_features, itemsize
    cdef readonly bint float32, wide
    cdef readonly double scale  # packed = (raw - centre) * scale
    cdef Formula formula
    cdef const Routines* routines
    cdef Row centre
    cdef Buffer full_centre

    cdef double diagonal(self, double term) noexcept nogil


@cython.final
cdef class Batch:
    cdef Kernel kernel
    cdef Py_ssize_t size
    cdef PackedRows packed
    cdef bint skips_zeros
    cdef Buffer values, indices, starts, terms
    cdef Row[2] raw
    cdef Row centred

    cdef int load(
        self, Rows rows, const Py_ssize_t* chosen, Py_ssize_t first, Py_ssize_t count
    ) except -1 nogil
    cdef int load_row(self, const Row* row) except -1 nogil
    cdef int append(self, const Row* row) except -1 nogil
    cdef void clear(self, bint skips_zeros) noexcept nogil
    cdef bint is_mostly_zero(self, const Row* row) noexcept nogil
    cdef double term(self, Py_ssize_t i) noexcept nogil
    cdef double diagonal(self, Py_ssize_t i) noexcept nogil
