cimport cython

from ..simd.routines cimport Routines


# One row in float64. A sparse one has ascending indices; a full one uses none.
cdef struct Row:
    Py_ssize_t count, capacity
    bint sparse
    Py_ssize_t* indices
    double* values


cdef int reserve_row(Row* row, Py_ssize_t count, bint sparse) except -1 nogil
cdef void free_row(Row* row) noexcept nogil
cdef int copy_row(const Row* row, Row* out) except -1 nogil
cdef int mix_rows(
    double a, const Row* x, double b, const Row* y, Row* out
) except -1 nogil


cdef inline Py_ssize_t column_of(const Row* row, Py_ssize_t k) noexcept nogil:
    return row.indices[k] if row.sparse else k


@cython.final
cdef class Rows:
    cdef readonly Py_ssize_t n_rows, n_features
    cdef readonly bint sparse, float32
    cdef const Routines* routines
    cdef Py_buffer values, indices, starts

    cdef int read(self, Py_ssize_t i, Row* out) except -1 nogil
    cdef Py_ssize_t count_entries(self, Py_ssize_t i) noexcept nogil
    cdef void prefetch(self, Py_ssize_t i) noexcept nogil
    cdef int check_structure(self) except -1
    cdef Py_ssize_t count_chosen(self, const Py_ssize_t[::1] chosen) except -1
