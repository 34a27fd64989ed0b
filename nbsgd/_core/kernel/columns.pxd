from .kernels cimport Batch, Kernel
from ..base.memory cimport Buffer
from ..simd.routines cimport Formula, PackedVectors, Tile


cdef class ColumnPanel:
    cdef Kernel kernel
    cdef Formula formula
    cdef Py_ssize_t size, capacity
    cdef Buffer terms

    # Make room for `count` vectors, at most `capacity`. Each strip of SIMD_PAD of them
    # must then be given to `hold`, which threads may call together.
    cdef int resize(self, Py_ssize_t count) except -1 nogil
    cdef int hold(self, Py_ssize_t first, Batch strip) except -1 nogil
    # out[r, j] = k(batch row r, vector first + j), where `first` begins a strip.
    cdef void tile(
        self, Batch batch, Py_ssize_t first, Py_ssize_t count, Tile out
    ) noexcept nogil
    # scores += K(batch, vectors) @ weights, for weights padded with zeros.
    cdef void add_scores(
        self, Batch batch, const void* weights, double* scores
    ) noexcept nogil
    # Describe the vectors from `first` on, and count those that lie together.
    cdef Py_ssize_t locate(self, Py_ssize_t first, PackedVectors* out) noexcept nogil


cdef ColumnPanel make_column_panel(Kernel kernel, Py_ssize_t n_rows)
