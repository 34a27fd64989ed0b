cimport cython

from ..kernel.kernels cimport Batch
from ..kernel.panel cimport Panel
from ..base.rows cimport Rows
from ..simd.routines cimport Tile


@cython.final
cdef class ValueCache:
    cdef Panel panel
    cdef Rows rows
    cdef unsigned char[::1] store, is_held
    cdef Py_ssize_t capacity, row_bytes

    cdef int fetch(
        self, const Py_ssize_t* chosen, Py_ssize_t count, Batch batch, Tile out
    ) except -1 nogil
