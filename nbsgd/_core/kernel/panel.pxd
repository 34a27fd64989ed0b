from .kernels cimport Batch, Kernel
from ..base.memory cimport Buffer
from ..base.rows cimport Rows
from ..simd.routines cimport Tile


cdef class Panel:
    cdef readonly Kernel kernel
    cdef readonly Py_ssize_t size  # one past the last slot in use; may be lowered
    cdef Buffer terms
    cdef Batch scratch

    cdef int put(self, Py_ssize_t slot, Batch batch, Py_ssize_t i) except -1 nogil
    cdef int fill(
        self, Rows rows, const Py_ssize_t* chosen, Py_ssize_t count
    ) except -1 nogil
    # out[r, j] = k(batch row first_row + r, slot first + j) for j < padded(count).
    # `first` is a multiple of SIMD_PAD, and first + count is at most `size`. The
    # padding gets finite values that mean nothing. Threads may call this together.
    cdef void tile(
        self, Batch batch, Py_ssize_t first_row, Py_ssize_t n_rows, Py_ssize_t first,
        Py_ssize_t count, Tile out,
    ) noexcept nogil
    cdef int store(self, Py_ssize_t slot, Batch batch, Py_ssize_t i) except -1 nogil


cdef class BlockPanel(Panel):
    cdef Buffer values
    cdef Py_ssize_t block_size

    cdef void* slot_values(self, Py_ssize_t slot) noexcept nogil
    cdef void write(self, Py_ssize_t slot, Batch batch, Py_ssize_t i) noexcept nogil


cpdef Panel make_panel(Kernel kernel, Rows rows=*, const Py_ssize_t[::1] chosen=*)
