cimport cython

from ..base.memory cimport Buffer
from ..simd.routines cimport Routines


@cython.final
cdef class Inverse:
    cdef Py_ssize_t size, stride
    cdef double ridge, pivot
    cdef const Routines* routines
    cdef Buffer matrix, terms

    cdef double* solve(self, const double* k, double diagonal) except NULL nogil
    cdef void border(self) noexcept nogil
    cdef double* delete(self, Py_ssize_t slot, bint bordering) noexcept nogil
    cdef void sweep(
        self, Py_ssize_t size, Py_ssize_t first, Py_ssize_t end, double pivot
    ) noexcept nogil
    cdef void clear(self) noexcept nogil
    cdef double* row(self, Py_ssize_t i) noexcept nogil
    cdef int reserve(self, Py_ssize_t size) except -1 nogil
