"""The kernel matrix of a problem, as the dual solver sees it.

The solver needs two things: a small square block, and the product of a few columns
with its active rows. Neither needs the whole matrix.
"""

from cpython.exc cimport PyErr_CheckSignals

from ..kernel.kernels cimport Batch, Kernel
from ..base.memory cimport Buffer, item
from ..kernel.panel cimport make_panel
from ..kernel.products cimport add_scores
from ..base.rows cimport Rows
from ..simd.routines cimport Tile, padded, real_at, set_real
from ..base.thread_pool cimport Job, ThreadPool

import numpy as np


cdef enum:
    WORK_BETWEEN_POLLS = 1 << 28
    PRODUCT_ROWS = 512 * TASK_ROWS
    PRODUCT_COLUMNS = 1024


cdef class Gram(Job):
    """What all sources of kernel values share: threads, and chances to interrupt.

    `poll` is called now and then. It may raise, or return True to end the solve.
    """

    def __init__(
        self, positions, ThreadPool pool not None, poll, Py_ssize_t entry_cost
    ):
        self.positions, self.size = positions, len(positions)
        self.pool, self.poll, self.entry_cost = pool, poll, entry_cost
        self.task_rows = TASK_ROWS

    def product(
        self, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns, weights
    ):
        """Return ``K[rows, columns] @ weights``."""
        cdef const double[::1] negated = -np.asarray(weights, dtype=float)
        cdef Py_ssize_t n_rows = len(rows), n_columns = len(columns)
        self.check_rows(rows)
        self.check_rows(columns)
        if len(negated) != n_columns:
            raise ValueError("A product needs one weight for each column.")
        result = np.zeros(n_rows)
        cdef double[::1] out = result
        if n_rows and n_columns:
            with nogil:
                self.subtract_once(
                    &rows[0], n_rows, &columns[0], &negated[0], n_columns, &out[0]
                )
        return result

    cdef int check_rows(self, const Py_ssize_t[::1] rows) except -1:
        cdef Py_ssize_t i
        if rows.shape[0] > self.size:
            raise ValueError("The kernel matrix does not have so many rows.")
        for i in range(rows.shape[0]):
            if not 0 <= rows[i] < self.size:
                raise IndexError(f"The kernel matrix has no row {rows[i]}.")
        return 0

    cdef int focus(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
        self.focused, self.n_focused = rows, count
        return 0

    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        return 0

    cdef int subtract_product(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil:
        return 0

    cdef int subtract_once(
        self, const Py_ssize_t* rows, Py_ssize_t n_rows, const Py_ssize_t* columns,
        const double* weights, Py_ssize_t count, double* residual,
    ) except -1 nogil:
        self.focus(rows, n_rows)
        return self.subtract_product(columns, weights, count, residual)

    cdef int share(
        self, int stage, Py_ssize_t n_rows, Py_ssize_t width
    ) except -1 nogil:
        """Have the pool `work_on` so many rows, of `width` kernel values each."""
        cdef Py_ssize_t count, n_tasks = (n_rows + self.task_rows - 1) // self.task_rows
        cdef Py_ssize_t cost = self.task_rows * (width + 1) * self.entry_cost
        cdef Py_ssize_t stretch = (WORK_BETWEEN_POLLS // cost + 1) * self.pool.size
        self.stage, self.n_shared, self.first_task = stage, n_rows, 0
        while self.first_task < n_tasks:
            count = min(stretch, n_tasks - self.first_task)
            self.pool.run(self, count)
            self.first_task += count
            self.spend(count * cost // self.pool.size)
        return 0

    cdef int spend(self, Py_ssize_t work) except -1 nogil:
        """Count work that was done, and let Ctrl-C through after enough of it."""
        self.unpolled += work
        if self.unpolled >= WORK_BETWEEN_POLLS:
            with gil:
                self.check_in()
        return 0

    cdef int check_in(self) except -1:
        self.unpolled = 0
        PyErr_CheckSignals()
        self.must_stop = self.poll()
        return 0

    cdef int work(self, Py_ssize_t task, int worker) except -1 nogil:
        cdef Py_ssize_t first = (self.first_task + task) * self.task_rows
        return self.work_on(first, min(self.n_shared - first, self.task_rows), worker)

    cdef int work_on(
        self, Py_ssize_t first, Py_ssize_t count, int worker
    ) except -1 nogil:
        return 0


cdef class ComputedGram(Gram):
    """Computes each value when it is needed. For short rows, no cache is faster."""

    def __init__(
        self, Kernel kernel not None, Rows rows not None, positions, pool, poll,
        Py_ssize_t entry_cost,
    ):
        super().__init__(positions, pool, poll, entry_cost)
        rows.count_chosen(self.positions)
        self.kernel, self.rows, self.single = kernel, rows, kernel.single
        self.panel = make_panel(kernel)
        self.focused_batches = []
        self.batches = [Batch(kernel) for _ in range(self.pool.size)]
        self.tiles = [Buffer() for _ in range(self.pool.size)]
        self.coef, self.column_positions = Buffer(), Buffer()

    cdef int focus(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
        Gram.focus(self, rows, count)
        with gil:
            while len(self.focused_batches) * TASK_ROWS < count:
                self.focused_batches.append(Batch(self.kernel))
        return self.share(PACK, count, 64)

    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        self.pack_columns(rows, count)
        self.block = out
        return self.share(BLOCK, count, count)

    cdef int subtract_product(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil:
        cdef void* coef = self.coef.zeroed(padded(count) * self.kernel.itemsize)
        cdef Py_ssize_t j
        for j in range(count):
            set_real(coef, j, self.single, -weights[j])
        self.pack_columns(columns, count)
        self.residual = residual
        return self.share(PRODUCT, self.n_focused, padded(count))

    cdef int subtract_once(
        self, const Py_ssize_t* rows, Py_ssize_t n_rows, const Py_ssize_t* columns,
        const double* weights, Py_ssize_t count, double* residual,
    ) except -1 nogil:
        """Go piece by piece, so that the packed rows and columns stay small."""
        cdef Py_ssize_t first = 0, start, width
        while first < n_rows:
            self.focus(rows + first, min(n_rows - first, <Py_ssize_t>PRODUCT_ROWS))
            start = 0
            while start < count:
                width = min(count - start, <Py_ssize_t>PRODUCT_COLUMNS)
                self.subtract_product(
                    columns + start, weights + start, width, residual + first
                )
                start += width
            first += PRODUCT_ROWS
        return 0

    cdef int work_on(
        self, Py_ssize_t first, Py_ssize_t count, int worker
    ) except -1 nogil:
        cdef void* batch
        cdef Tile out = self.block
        if self.stage == BLOCK:
            batch = item(self.batches, worker)
            self.load(<Batch>batch, self.columns + first, count)
            out.data = real_at(out.data, first * out.stride, self.single)
            self.panel.tile(<Batch>batch, 0, count, 0, self.panel.size, out)
            return 0
        batch = item(self.focused_batches, first // TASK_ROWS)
        if self.stage == PACK:
            return self.load(<Batch>batch, self.focused + first, count)
        return add_scores(
            self.panel, <Batch>batch, Tile(self.coef.data, 0), 1,
            <Buffer>item(self.tiles, worker), self.residual + first,
        )

    cdef int pack_columns(
        self, const Py_ssize_t* columns, Py_ssize_t count
    ) except -1 nogil:
        cdef Py_ssize_t j
        cdef Py_ssize_t* positions = <Py_ssize_t*>self.column_positions.reserve(
            count * sizeof(Py_ssize_t)
        )
        for j in range(count):
            positions[j] = self.positions[columns[j]]
        self.columns = columns
        return self.panel.fill(self.rows, positions, count)

    cdef int load(
        self, Batch batch, const Py_ssize_t* rows, Py_ssize_t count
    ) except -1 nogil:
        cdef Py_ssize_t[TASK_ROWS] positions
        cdef Py_ssize_t i
        for i in range(count):
            positions[i] = self.positions[rows[i]]
        return batch.load(self.rows, positions, 0, count)
