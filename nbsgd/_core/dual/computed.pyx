"""Kernel values computed when they are needed. For short rows, no cache is faster.

A few columns are packed into a panel, and the rows are multiplied with it in tasks of
TASK_ROWS.
"""

from cython cimport floating

from .gram cimport (
    BLOCK, FILL, MIRROR, PACK_COLUMNS, PACK_ROWS, PRODUCT, STREAM, TASK_ROWS, Gram
)
from ..base.memory cimport Buffer, fetch_range, item
from ..base.rows cimport Rows
from ..kernel.columns cimport make_column_panel
from ..kernel.kernels cimport Batch, Kernel
from ..kernel.products cimport CHUNK_SLOTS, CHUNK_STRIDE
from ..simd.routines cimport SIMD_PAD, Tile, padded, real_at, set_real

import numpy as np


cdef enum:
    # A symmetric product takes its columns in about so many pieces, and computes only
    # the blocks on the diagonal in full.
    SQUARE_PIECES = 8
    MIN_SQUARE_COLUMNS = 2 * SIMD_PAD
    TILE_STRIDE = SIMD_PAD + 16
    PACKING_COST = 32  # of a row, in kernel values


cdef class ComputedGram(Gram):
    """The matrix of a built-in kernel on the `rows` at `positions`."""

    def __init__(
        self, Kernel kernel not None, Rows rows not None, positions, pool, poll,
        Py_ssize_t entry_cost,
    ):
        super().__init__(positions, pool, poll, entry_cost)
        rows.count_chosen(self.positions)
        self.kernel, self.rows, self.float32 = kernel, rows, kernel.float32
        self.panel = make_column_panel(kernel, self.size)
        self.active_batches = []
        self.batches = [Batch(kernel) for _ in range(self.pool.size)]
        self.tiles = [Buffer() for _ in range(self.pool.size)]
        self.coef, self.mirrored = Buffer(), Buffer()

    def product(self, rows, const Py_ssize_t[::1] columns, weights):
        """Where the columns are among the rows, compute half of their square."""
        cdef Py_ssize_t count = len(columns)
        if self.float32 or count < 2 * MIN_SQUARE_COLUMNS or len(rows) < count:
            return Gram.product(self, rows, columns, weights)
        indices = np.minimum(np.searchsorted(rows, columns), len(rows) - 1)
        if not np.array_equal(rows[indices], columns):
            return Gram.product(self, rows, columns, weights)
        result, others = np.empty(len(rows)), np.ones(len(rows), bool)
        others[indices] = False
        result[others] = Gram.product(self, rows[others], columns, weights)
        cdef const double[::1] negated = -np.asarray(weights, dtype=float)
        cdef double[::1] square = np.zeros(count)
        with nogil:
            self.subtract_square(&columns[0], &negated[0], count, &square[0])
        result[indices] = square
        return result

    cdef int set_active(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
        self.is_packed = False
        return Gram.set_active(self, rows, count)

    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        cdef Py_ssize_t width, done = 0
        self.streamed = rows
        while done < count:
            width = self.pack_columns(rows + done, NULL, count - done)
            self.block = Tile(real_at(out.data, done, self.float32), out.stride)
            self.run_tasks(BLOCK, count, width)
            done += width
        return 0

    cdef int fill_columns(
        self, const Py_ssize_t* columns, Py_ssize_t count, void** column_data
    ) except -1 nogil:
        # The rows are packed already, so sparse columns can go a few strips at a time
        # and stay in the CPU's cache. No value depends on how many.
        cdef Py_ssize_t most = SIMD_PAD * self.pool.size if self.kernel.wide else count
        cdef Py_ssize_t width, done = 0
        self.pack_active()
        while done < count:
            width = self.pack_columns(columns + done, NULL, min(most, count - done))
            self.column_data = column_data + done
            self.run_tasks(FILL, self.n_active, width)
            done += width
        return 0

    cdef int subtract_product(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil:
        self.pack_active()
        return self.subtract_piecewise(
            PRODUCT, self.n_active, columns, weights, count, residual
        )

    cdef int subtract_once(
        self, const Py_ssize_t* rows, Py_ssize_t n_rows, const Py_ssize_t* columns,
        const double* weights, Py_ssize_t count, double* residual,
    ) except -1 nogil:
        self.streamed = rows
        return self.subtract_piecewise(
            STREAM, n_rows, columns, weights, count, residual
        )

    cdef int subtract_square(
        self, const Py_ssize_t* rows, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil:
        """residual -= K[rows, rows] @ weights, in float64."""
        cdef Py_ssize_t j, task, width, n_tasks, end = 0
        cdef Py_ssize_t most = min(
            max(padded(count // SQUARE_PIECES), <Py_ssize_t>MIN_SQUARE_COLUMNS),
            <Py_ssize_t>CHUNK_SLOTS, self.panel.capacity,
        )
        cdef double* sums
        while end < count:
            width = min(most, count - end)
            self.subtract_once(
                rows + end, width, rows + end, weights + end, width, residual + end
            )
            end += width
            # The panel still holds these columns. By symmetry, each task of later rows
            # also yields sums for them.
            n_tasks = (count - end + TASK_ROWS - 1) // TASK_ROWS
            sums = <double*>self.mirrored.zeroed(n_tasks * width * sizeof(double))
            self.streamed, self.weights = rows + end, weights + end
            self.residual = residual + end
            self.run_tasks(MIRROR, count - end, width)
            for task in range(n_tasks):
                for j in range(width):
                    residual[end - width + j] -= sums[task * width + j]
        return 0

    cdef int subtract_piecewise(
        self, int stage, Py_ssize_t n_rows, const Py_ssize_t* columns,
        const double* weights, Py_ssize_t count, double* residual,
    ) except -1 nogil:
        cdef Py_ssize_t width, done = 0
        self.residual = residual
        while done < count:
            width = self.pack_columns(columns + done, weights + done, count - done)
            self.run_tasks(stage, n_rows, width)
            done += width
        return 0

    cdef int pack_active(self) except -1 nogil:
        if self.is_packed:
            return 0
        if self.n_batches * TASK_ROWS < self.n_active:
            with gil:
                while self.n_batches * TASK_ROWS < self.n_active:
                    self.active_batches.append(Batch(self.kernel))
                    self.n_batches += 1
        self.run_tasks(PACK_ROWS, self.n_active, PACKING_COST)
        self.is_packed = True
        return 0

    cdef Py_ssize_t pack_columns(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count
    ) except -1 nogil:
        """Pack as many as fit, with their negated weights if any, and count them."""
        count = min(count, self.panel.capacity)
        cdef void* coef = self.coef.zeroed(padded(count) * self.kernel.itemsize)
        cdef Py_ssize_t j
        for j in range(count if weights != NULL else 0):
            set_real(coef, j, self.float32, -weights[j])
        self.panel.resize(count)
        self.columns = columns
        self.run_tasks(PACK_COLUMNS, count, PACKING_COST, SIMD_PAD)
        return count

    cdef int work_on(
        self, Py_ssize_t first, Py_ssize_t count, int worker
    ) except -1 nogil:
        cdef void* batch = item(self.batches, worker)
        cdef void* scratch = item(self.tiles, worker)
        cdef Tile out = self.block
        if self.stage == PACK_COLUMNS:
            self.load(<Batch>batch, self.columns + first, count)
            return self.panel.hold(first, <Batch>batch)
        if self.stage in (PACK_ROWS, PRODUCT, FILL):
            batch = item(self.active_batches, first // TASK_ROWS)
        else:
            self.load(<Batch>batch, self.streamed + first, count)
        if self.stage == PACK_ROWS:
            return self.load(<Batch>batch, self.active_rows + first, count)
        if self.stage == FILL:
            return self.write_columns(<Batch>batch, first, <Buffer>scratch)
        if self.stage == MIRROR:
            return self.mirror(<Batch>batch, first, <Buffer>scratch)
        if self.stage == BLOCK:
            out.data = real_at(out.data, first * out.stride, self.float32)
            self.panel.tile(<Batch>batch, 0, self.panel.size, out)
        else:
            self.panel.add_scores(<Batch>batch, self.coef.data, self.residual + first)
        return 0

    cdef int load(
        self, Batch batch, const Py_ssize_t* rows, Py_ssize_t count
    ) except -1 nogil:
        cdef Py_ssize_t[SIMD_PAD] positions
        cdef Py_ssize_t i
        for i in range(count):
            positions[i] = self.positions[rows[i]]
        return batch.load(self.rows, positions, 0, count)

    cdef int mirror(
        self, Batch batch, Py_ssize_t first, Buffer scratch
    ) except -1 nogil:
        """Use one tile for the scores of its rows and for those of its columns."""
        cdef Py_ssize_t width = self.panel.size
        cdef Tile tile = Tile(
            scratch.reserve(batch.size * CHUNK_STRIDE * sizeof(double)), CHUNK_STRIDE
        )
        self.panel.tile(batch, 0, width, tile)
        self.kernel.routines.reduce(
            tile, batch.size, width, Tile(self.coef.data, 0), 1, self.residual + first
        )
        self.kernel.routines.combine(
            tile, batch.size, width, self.weights + first, 1, 0, 1,
            Tile(<double*>self.mirrored.data + first // TASK_ROWS * width, 0),
        )
        return 0

    cdef int write_columns(
        self, Batch batch, Py_ssize_t first, Buffer scratch
    ) except -1 nogil:
        cdef void* tile = scratch.reserve(TASK_ROWS * TILE_STRIDE * sizeof(double))
        cdef Py_ssize_t j, width, done = 0
        while done < self.panel.size:
            width = min(self.panel.size - done, <Py_ssize_t>SIMD_PAD)
            for j in range(done, done + width):  # to arrive while the tile is computed
                fetch_range(
                    real_at(self.column_data[j], first, self.float32),
                    batch.size * self.kernel.itemsize,
                )
            self.panel.tile(batch, done, width, Tile(tile, TILE_STRIDE))
            if self.float32:
                transpose(
                    <float*>tile, batch.size, width, self.column_data + done, first
                )
            else:
                transpose(
                    <double*>tile, batch.size, width, self.column_data + done, first
                )
            done += width
        return 0


cdef inline void transpose(
    const floating* tile, Py_ssize_t n_rows, Py_ssize_t width, void** column_data,
    Py_ssize_t first,
) noexcept nogil:
    cdef floating* values
    cdef Py_ssize_t i, j
    for j in range(width):
        values = <floating*>column_data[j] + first
        for i in range(n_rows):
            values[i] = tile[i * TILE_STRIDE + j]
