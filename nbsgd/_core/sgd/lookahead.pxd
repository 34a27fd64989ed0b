cimport cython

from ..base.memory cimport Buffer
from ..base.rows cimport Rows
from ..kernel.kernels cimport Batch
from ..kernel.panel cimport Panel
from .expansion cimport Expansion


@cython.final
cdef class Lookahead:
    cdef Expansion expansion
    cdef Batch batch
    cdef Panel transposed
    cdef Buffer values
    cdef Py_ssize_t stride
    cdef bint is_ahead, is_transposed

    cdef int load(
        self, Rows rows, const Py_ssize_t* chosen, Py_ssize_t first, Py_ssize_t end
    ) except -1 nogil
    cdef void* kernel_row(self, Py_ssize_t i) except NULL nogil
    cdef bint is_worthwhile(self) noexcept nogil
    cdef int update_column(self, Py_ssize_t slot, Py_ssize_t first_row) except -1 nogil
