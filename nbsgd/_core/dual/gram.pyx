"""The kernel matrix of a problem, as the dual solver sees it.

The solver needs two things: a small square block, and the product of a few columns
with its active rows. Neither needs the whole matrix.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy

from ..base.memory cimport Buffer
from ..simd.routines cimport Tile
from ..base.thread_pool cimport Job, ThreadPool

import numpy as np


cdef enum:
    WORK_BETWEEN_POLLS = 1 << 28
    TASKS_BETWEEN_POLLS = 2  # for each thread, at least


cdef class Gram(Job):
    """What all sources of kernel values share: threads, and chances to interrupt.

    `poll` is called now and then. It may raise, or return True to end the solve.
    """

    def __init__(
        self, positions, ThreadPool pool not None, poll, Py_ssize_t entry_cost
    ):
        self.positions, self.size = positions, len(positions)
        self.pool, self.poll, self.entry_cost = pool, poll, entry_cost

    def product(
        self, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns, weights
    ):
        """Return ``K[rows, columns] @ weights``, for ascending rows."""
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

    def products(self, const Py_ssize_t[::1] rows, list pieces, coef):
        """Return ``K[rows, piece] @ coef[piece]`` for each piece. None may be empty."""
        cdef const Py_ssize_t[::1] columns
        cdef const double[::1] negated
        cdef Py_ssize_t index
        self.check_rows(rows)
        result = np.zeros((len(pieces), len(rows)))
        cdef double[:, ::1] out = result
        with nogil:
            self.set_active(&rows[0], rows.shape[0])
        for index, piece in enumerate(pieces):
            columns, negated = piece, -coef[piece]
            self.check_rows(columns)
            with nogil:
                self.subtract_product(
                    &columns[0], &negated[0], columns.shape[0], &out[index, 0]
                )
        return result

    def matrix(self):
        """Return the whole matrix, in its precision."""
        cdef Py_ssize_t j
        matrix = np.empty((self.size, self.size), np.float32 if self.float32 else float)
        cdef unsigned char[:, ::1] values = matrix.view(np.uint8)
        cdef const Py_ssize_t[::1] rows = np.arange(self.size, dtype=np.intp)
        cdef Buffer storage = Buffer()
        cdef void** column_data = <void**>storage.reserve(self.size * sizeof(void*))
        with nogil:
            for j in range(self.size):
                column_data[j] = &values[j, 0]
            self.set_active(&rows[0], self.size)
            self.fill_columns(&rows[0], self.size, column_data)
            self.set_active(NULL, 0)
        return matrix

    cdef int check_rows(self, const Py_ssize_t[::1] rows) except -1:
        cdef Py_ssize_t i
        if rows.shape[0] > self.size:
            raise ValueError("The kernel matrix does not have so many rows.")
        for i in range(rows.shape[0]):
            if not 0 <= rows[i] < self.size:
                raise IndexError(f"The kernel matrix has no row {rows[i]}.")
        return 0

    cdef void take_rows(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        memcpy(<void*>&self.positions[0], rows, count * sizeof(Py_ssize_t))

    cdef int set_active(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
        self.active_rows, self.n_active = rows, count
        return 0

    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil:
        return 0

    cdef int fill_columns(
        self, const Py_ssize_t* columns, Py_ssize_t count, void** column_data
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
        self.set_active(rows, n_rows)
        return self.subtract_product(columns, weights, count, residual)

    cdef int run_tasks(
        self, int stage, Py_ssize_t n_rows, Py_ssize_t width,
        Py_ssize_t task_rows=TASK_ROWS,
    ) except -1 nogil:
        """Run `work_on` over `n_rows` rows, of `width` kernel values each."""
        cdef Py_ssize_t count, left
        cdef Py_ssize_t n_tasks = (n_rows + task_rows - 1) // task_rows
        cdef Py_ssize_t row_cost = (width + 1) * self.entry_cost
        cdef Py_ssize_t stretch = self.pool.size * (
            WORK_BETWEEN_POLLS // (task_rows * row_cost) + TASKS_BETWEEN_POLLS
        )
        self.stage, self.n_shared, self.first_task = stage, n_rows, 0
        self.task_rows = task_rows
        while self.first_task < n_tasks:
            count = min(stretch, n_tasks - self.first_task)
            self.pool.run(self, count)
            left = n_rows - self.first_task * task_rows
            self.first_task += count
            self.count_work(min(count * task_rows, left) * row_cost)
        return 0

    cdef int count_work(self, Py_ssize_t work) except -1 nogil:
        """Count work that was done, and let Ctrl-C through after enough of it."""
        self.unpolled += work
        self.work_done += work
        if self.unpolled >= WORK_BETWEEN_POLLS:
            with gil:
                self.run_poll()
        return 0

    cdef void take_work_of(self, Gram helper) noexcept nogil:
        """Take over another matrix's count of work, and its request to stop."""
        self.work_done += helper.work_done
        self.must_stop |= helper.must_stop
        helper.work_done, helper.must_stop = 0, False

    cdef int run_poll(self) except -1:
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
