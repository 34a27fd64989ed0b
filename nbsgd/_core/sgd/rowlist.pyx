"""Vectors with their coefficients, collected without the GIL and handed to NumPy."""

cimport cython
from libc.string cimport memcpy

from ..base.memory cimport Buffer
from ..base.rows cimport Row

import numpy as np
import scipy.sparse as sp


cdef copy_array(Buffer buffer, shape, dtype):
    array = np.empty(shape, dtype)
    cdef unsigned char[::1] view = array.reshape(-1).view(np.uint8)
    if view.shape[0]:
        memcpy(&view[0], buffer.reserve(view.shape[0]), view.shape[0])
    return array


@cython.final
cdef class RowList:
    """The rows must all be sparse, or all be full."""

    def __cinit__(self, Py_ssize_t n_features, Py_ssize_t n_outputs, bint sparse):
        self.n_features, self.n_outputs, self.sparse = n_features, n_outputs, sparse
        self.values, self.indices = Buffer(), Buffer()
        self.starts, self.coef = Buffer(), Buffer()
        self.starts.reserve(sizeof(Py_ssize_t))

    cdef int append(self, const Row* row, const double* coef) except -1 nogil:
        cdef size_t index_size = sizeof(Py_ssize_t), value_size = sizeof(double)
        cdef Py_ssize_t* starts = <Py_ssize_t*>self.starts.reserve(
            (self.size + 2) * index_size
        )
        cdef Py_ssize_t start = starts[self.size], end = start + row.count
        self.values.reserve(end * value_size)
        memcpy(<double*>self.values.data + start, row.values, row.count * value_size)
        if self.sparse:
            self.indices.reserve(end * index_size)
            memcpy(
                <Py_ssize_t*>self.indices.data + start, row.indices,
                row.count * index_size,
            )
        cdef size_t n_bytes = self.n_outputs * value_size
        self.coef.reserve((self.size + 1) * n_bytes)
        memcpy(<char*>self.coef.data + self.size * n_bytes, coef, n_bytes)
        self.size += 1
        starts[self.size] = end
        return 0

    cdef tuple copy(self):
        """Return the vectors, dense or CSR, and their rows of coefficients."""
        shape = (self.size, self.n_features)
        coef = copy_array(self.coef, (self.size, self.n_outputs), np.float64)
        if not self.sparse:
            return copy_array(self.values, shape, np.float64), coef
        starts = copy_array(self.starts, self.size + 1, np.intp)
        values = copy_array(self.values, starts[self.size], np.float64)
        indices = copy_array(self.indices, starts[self.size], np.intp)
        return sp.csr_array((values, indices, starts), shape=shape), coef
