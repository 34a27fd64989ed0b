from .kernels cimport Batch
from ..base.memory cimport Buffer
from .panel cimport Panel
from ..base.rows cimport Rows
from ..simd.routines cimport Tile
from ..base.thread_pool cimport Job, ThreadPool


cdef enum:
    # A tile of this shape stays in the second-level cache. Its stride is no power of
    # two, or its rows would compete for the same cache sets.
    BLOCK_ROWS = 96
    CHUNK_SLOTS = 512
    CHUNK_STRIDE = 528


cdef class RowJob(Job):
    cdef Panel panel
    cdef Rows rows
    cdef const Py_ssize_t[::1] chosen
    cdef Py_ssize_t n_rows, first_task, task_rows
    cdef list batches, buffers

    cdef int prepare(
        self, Panel panel, Rows rows, const Py_ssize_t[::1] chosen, ThreadPool pool
    ) except -1
    cdef int run(self, ThreadPool pool) except -1
    cdef Py_ssize_t task_work(self) noexcept
    cdef int visit(
        self, Batch batch, Py_ssize_t first, Buffer scratch, Py_ssize_t task
    ) except -1 nogil


cdef int add_scores(
    Panel panel, Batch batch, Tile coef, Py_ssize_t n_outputs, Buffer scratch,
    double* scores,
) except -1 nogil
