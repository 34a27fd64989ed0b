cimport cython

from ..base.thread_pool cimport Job, ThreadPool
from ..kernel.kernels cimport Batch
from ..kernel.panel cimport Panel
from ..simd.routines cimport Tile


@cython.final
cdef class TileJob(Job):
    cdef Panel panel
    cdef ThreadPool pool  # or None
    cdef void* batch
    cdef Py_ssize_t first_row, n_rows
    cdef Tile out

    cdef int fill(
        self, Batch batch, Py_ssize_t first_row, Py_ssize_t n_rows, Tile out
    ) except -1 nogil
