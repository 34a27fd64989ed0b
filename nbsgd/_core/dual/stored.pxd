from .gram cimport Gram
from ..base.memory cimport Buffer
from ..simd.routines cimport Tile


cdef class ColumnGram(Gram):
    cdef bint stores_float32  # the precision of the stored columns
    cdef const Py_ssize_t* offset_of  # each row's offset in a stored column
    cdef Buffer pointers, active_offsets, gathers
    cdef void** column_data  # those of the call in progress

    cdef void** reserve_pointers(self, Py_ssize_t count) except NULL nogil
    cdef int copy_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil
    cdef int subtract_columns(
        self, const double* weights, Py_ssize_t count, double* residual
    ) except -1 nogil


cdef class StoredGram(ColumnGram):
    cdef const unsigned char[:, ::1] matrix

    cdef int find_columns(
        self, const Py_ssize_t* columns, Py_ssize_t count
    ) except -1 nogil
