cimport cython

from ..base.memory cimport Buffer
from ..base.rows cimport Row


@cython.final
cdef class RowList:
    cdef Py_ssize_t size, n_features, n_outputs
    cdef bint sparse
    cdef Buffer values, indices, starts, coef

    cdef int append(self, const Row* row, const double* coef) except -1 nogil
    cdef tuple copy(self)
