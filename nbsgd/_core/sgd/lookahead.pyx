"""The kernel values of the next rows against the support set, computed as one tile.

A row on its own must read all the vectors for one multiply-add each. A batch reads them
once. A step changes at most a few slots, whose columns are then computed anew, with the
batch as the panel. Each value has the bits that it would have row by row, so the steps
do not depend on where a batch begins.
"""

cimport cython

from ..base.memory cimport Buffer
from ..base.rows cimport Rows
from ..kernel.kernels cimport Batch
from ..kernel.panel cimport make_panel
from ..simd.routines cimport (
    KERNEL_LAPLACIAN,
    SIMD_PAD,
    SIMD_SLACK,
    Tile,
    get_real,
    padded,
    real_at,
    set_real,
)
from .expansion cimport Expansion


cdef enum:
    BATCH_ROWS = 60  # whole register tiles of six, within one strip of SIMD_PAD
    # With fewer rows, vectors or columns, column updates cost more than tiles save.
    LEAST_ROWS = 12
    LEAST_SLOTS = 192
    LEAST_COLUMNS = 12


@cython.final
cdef class Lookahead:
    """Holds a batch of rows, whose kernel values must be asked for in order."""

    def __cinit__(self, Expansion expansion not None):
        self.expansion, self.batch = expansion, Batch(expansion.kernel)
        self.transposed, self.values = make_panel(expansion.kernel), Buffer()

    cdef int load(
        self, Rows rows, const Py_ssize_t* chosen, Py_ssize_t first, Py_ssize_t end
    ) except -1 nogil:
        """Hold the first few of the rows `chosen[first:end]`, as `Batch.load` does."""
        self.batch.load(rows, chosen, first, min(<Py_ssize_t>BATCH_ROWS, end - first))
        self.is_ahead, self.is_transposed = self.is_worthwhile(), False
        # Each step may add a vector. The slack keeps the rows in different cache sets.
        self.stride = padded(self.expansion.size + self.batch.size) + SIMD_SLACK
        self.values.reserve(
            (self.batch.size if self.is_ahead else 1) * self.stride
            * self.expansion.kernel.itemsize
        )
        self.expansion.n_changed = 0
        if self.is_ahead:
            self.expansion.tiles.fill(
                self.batch, 0, self.batch.size, Tile(self.values.data, self.stride)
            )
        return 0

    cdef bint is_worthwhile(self) noexcept nogil:
        """Inverted lists gain nothing, and the Laplacian rounds asymmetrically."""
        return (
            self.batch.size >= LEAST_ROWS and self.expansion.size >= LEAST_SLOTS
            and self.expansion.kernel.n_features >= LEAST_COLUMNS
            and not self.expansion.kernel.wide
            and self.expansion.kernel.formula.kind != KERNEL_LAPLACIAN
        )

    cdef void* kernel_row(self, Py_ssize_t i) except NULL nogil:
        """Row i's values against the vectors as they are now."""
        cdef Py_ssize_t* changed = <Py_ssize_t*>self.expansion.changed.data
        cdef Py_ssize_t k, n_changed = self.expansion.n_changed
        self.expansion.n_changed = 0
        if not self.is_ahead:
            self.expansion.tiles.fill(self.batch, i, 1, Tile(self.values.data, 0))
            return self.values.data
        for k in range(n_changed):
            if changed[k] < self.expansion.size:
                self.update_column(changed[k], i)
        return real_at(self.values.data, i * self.stride, self.expansion.kernel.float32)

    cdef int update_column(self, Py_ssize_t slot, Py_ssize_t first_row) except -1 nogil:
        """Compute a slot's column anew, from `first_row` on."""
        cdef double[SIMD_PAD] column
        cdef Py_ssize_t i, n_rows = self.batch.size
        cdef bint float32 = self.expansion.kernel.float32
        if not self.is_transposed:
            for i in range(first_row, n_rows):
                self.transposed.put(i, self.batch, i)
            self.is_transposed = True
        self.expansion.batch.load_row(&self.expansion.vectors[slot].row)
        self.transposed.tile(self.expansion.batch, 0, 1, 0, n_rows, Tile(&column[0], 0))
        for i in range(first_row, n_rows):
            set_real(
                self.values.data, i * self.stride + slot, float32,
                get_real(column, i, float32),
            )
        return 0
