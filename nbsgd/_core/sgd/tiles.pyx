"""Kernel values of a few rows against a whole panel, on threads if they are many."""

cimport cython

from ..base.thread_pool cimport Job
from ..kernel.kernels cimport Batch
from ..kernel.panel cimport Panel
from ..simd.routines cimport SIMD_PAD, Tile, padded, real_at


cdef enum:
    # Threads share a tile of this many multiply-adds, and this many for each value.
    # Below that, passing the values from core to core eats the gain.
    SHARED_WORK = 1 << 22
    SHARED_ENTRIES = 128


@cython.final
cdef class TileJob(Job):
    """Each task takes a strip of the slots. No value depends on its thread."""

    def __cinit__(self, Panel panel not None):
        self.panel = panel

    cdef int fill(
        self, Batch batch, Py_ssize_t first_row, Py_ssize_t n_rows, Tile out
    ) except -1 nogil:
        cdef Py_ssize_t size = self.panel.size
        cdef Py_ssize_t* starts = batch.packed.starts + first_row
        cdef Py_ssize_t n_entries = starts[n_rows] - starts[0]
        if (
            size * n_entries < SHARED_WORK or n_entries < n_rows * SHARED_ENTRIES
            or self.pool is None or self.pool.size == 1 or self.panel.kernel.wide
        ):
            if size:
                self.panel.tile(batch, first_row, n_rows, 0, size, out)
            return 0
        self.batch, self.first_row, self.n_rows = <void*>batch, first_row, n_rows
        self.out = out
        return self.pool.run(self, padded(size) // SIMD_PAD)

    cdef int work(self, Py_ssize_t task, int worker) except -1 nogil:
        cdef Py_ssize_t first = task * SIMD_PAD
        cdef void* strip = real_at(self.out.data, first, self.panel.kernel.float32)
        self.panel.tile(
            <Batch>self.batch, self.first_row, self.n_rows, first,
            min(<Py_ssize_t>SIMD_PAD, self.panel.size - first),
            Tile(strip, self.out.stride),
        )
        return 0
