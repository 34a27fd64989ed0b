from .gram cimport Gram
from ..base.memory cimport Buffer
from ..base.rows cimport Rows
from ..kernel.columns cimport ColumnPanel
from ..kernel.kernels cimport Batch, Kernel


cdef class ComputedGram(Gram):
    cdef Kernel kernel
    cdef Rows rows
    cdef ColumnPanel panel
    cdef Py_ssize_t n_batches
    cdef list active_batches, batches, tiles
    cdef bint is_packed  # whether `active_batches` hold the active rows
    cdef Buffer coef, mirrored
    cdef const Py_ssize_t* streamed
    cdef void** column_data

    cdef int subtract_square(
        self, const Py_ssize_t* rows, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil
    cdef int subtract_piecewise(
        self, int stage, Py_ssize_t n_rows, const Py_ssize_t* columns,
        const double* weights, Py_ssize_t count, double* residual,
    ) except -1 nogil
    cdef int pack_active(self) except -1 nogil
    cdef Py_ssize_t pack_columns(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count
    ) except -1 nogil
    cdef int load(
        self, Batch batch, const Py_ssize_t* rows, Py_ssize_t count
    ) except -1 nogil
    cdef int mirror(self, Batch batch, Py_ssize_t first, Buffer scratch) except -1 nogil
    cdef int write_columns(
        self, Batch batch, Py_ssize_t first, Buffer scratch
    ) except -1 nogil
