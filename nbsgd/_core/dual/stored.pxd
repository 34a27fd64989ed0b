from .gram cimport Gram
from ..base.memory cimport Buffer
from ..simd.routines cimport Tile


cdef class LineGram(Gram):
    cdef bint stores_float32  # the precision of lines
    cdef const Py_ssize_t* place_of  # each row's place in a line
    cdef Buffer line_list, focused_places, visits
    cdef void** lines  # those of the call in progress

    cdef void** list_lines(self, Py_ssize_t count) except NULL nogil
    cdef int copy_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil
    cdef int subtract_lines(
        self, const double* weights, Py_ssize_t count, double* residual
    ) except -1 nogil


cdef class StoredGram(LineGram):
    cdef const unsigned char[:, ::1] matrix

    cdef int find_lines(
        self, const Py_ssize_t* columns, Py_ssize_t count
    ) except -1 nogil
