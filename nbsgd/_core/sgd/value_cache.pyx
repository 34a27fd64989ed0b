"""Kernel values of rows against fixed vectors, kept from one sweep to the next."""

cimport cython
from libc.string cimport memcpy

from ..kernel.kernels cimport Batch
from ..kernel.panel cimport Panel
from ..kernel.products cimport BLOCK_ROWS
from ..base.rows cimport Rows
from ..simd.routines cimport Tile, padded, real_at

import numpy as np


cpdef Py_ssize_t row_bytes(Panel panel) except -1:
    """The bytes of one row's kernel values."""
    return padded(panel.size) * panel.kernel.itemsize


@cython.final
cdef class ValueCache:
    """Keeps the values of as many of the first rows as fit in the bytes of `store`."""

    def __cinit__(
        self, Panel panel not None, Rows rows not None,
        unsigned char[::1] store not None,
    ):
        self.panel, self.rows, self.store = panel, rows, store
        self.row_bytes = row_bytes(panel)
        if self.row_bytes:
            self.capacity = min(store.shape[0] // self.row_bytes, rows.n_rows)
        self.is_held = np.zeros(self.capacity, np.uint8)

    cdef int fetch(
        self, const Py_ssize_t* chosen, Py_ssize_t count, Batch batch, Tile out
    ) except -1 nogil:
        """Write the values of up to BLOCK_ROWS rows, which no other thread asks for.

        Returns whether all had to be computed, and so are now the rows of `batch`.
        """
        cdef Py_ssize_t[BLOCK_ROWS] missing
        cdef Py_ssize_t i, row, n_missing = 0
        cdef bint float32 = self.panel.kernel.float32
        cdef void* target
        cdef void* computed
        for i in range(count):
            missing[n_missing] = row = chosen[i]
            n_missing += not (row < self.capacity and self.is_held[row])
        if n_missing:
            batch.load(self.rows, missing, 0, n_missing)
            self.panel.tile(batch, 0, n_missing, 0, self.panel.size, out)
        cdef bint is_all_new = n_missing == count
        for i in range(count - 1, -1, -1):  # last first, to spread the new rows out
            row, target = chosen[i], real_at(out.data, i * out.stride, float32)
            if n_missing == 0 or missing[n_missing - 1] != row:
                memcpy(target, &self.store[row * self.row_bytes], self.row_bytes)
                continue
            n_missing -= 1
            computed = real_at(out.data, n_missing * out.stride, float32)
            if computed != target:
                memcpy(target, computed, self.row_bytes)
            if row < self.capacity:
                memcpy(&self.store[row * self.row_bytes], target, self.row_bytes)
                self.is_held[row] = True
        return is_all_new
