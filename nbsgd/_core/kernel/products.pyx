"""Kernel matrices and kernel-times-coefficient products, in blocks and on threads."""

from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy

from .kernels cimport Batch, Kernel
from ..base.memory cimport Buffer, item
from .panel cimport Panel, make_panel
from ..base.rows cimport Rows
from ..simd.routines cimport Tile, padded, real_at
from ..base.thread_pool cimport Job, ThreadPool

import numpy as np


cdef Py_ssize_t WORK_BETWEEN_SIGNALS = 1 << 29  # multiply-adds for each worker


cdef class RowJob(Job):
    """A sweep of chosen rows against a panel. A task is `task_rows` rows."""

    cdef int prepare(
        self, Panel panel, Rows rows, const Py_ssize_t[::1] chosen, ThreadPool pool
    ) except -1:
        self.panel, self.rows, self.chosen = panel, rows, chosen
        self.n_rows, self.task_rows = rows.count_chosen(chosen), BLOCK_ROWS
        self.batches = [Batch(panel.kernel) for _ in range(pool.size)]
        self.buffers = [Buffer() for _ in range(pool.size)]
        return 0

    cdef int run(self, ThreadPool pool) except -1:
        """Visit all rows, letting Ctrl-C through on the way."""
        cdef Py_ssize_t n_tasks = (self.n_rows + self.task_rows - 1) // self.task_rows
        cdef Py_ssize_t stretch = pool.size * (
            WORK_BETWEEN_SIGNALS // self.task_work() + 1
        )
        self.first_task = 0
        while self.first_task < n_tasks:
            with nogil:
                pool.run(self, min(stretch, n_tasks - self.first_task))
            self.first_task += stretch
            PyErr_CheckSignals()
        return 0

    cdef Py_ssize_t task_work(self) noexcept:
        """Roughly the multiply-adds of one task."""
        cdef Py_ssize_t width = 256 if self.panel.kernel.wide else self.rows.n_features
        return self.task_rows * (self.panel.size + 64) * (width + 32)

    cdef int work(self, Py_ssize_t task, int worker) except -1 nogil:
        cdef void* batch = item(self.batches, worker)
        cdef Py_ssize_t first = (self.first_task + task) * self.task_rows
        cdef Py_ssize_t end = min(first + self.task_rows, self.n_rows)
        while first < end:
            (<Batch>batch).load(
                self.rows, NULL if self.chosen is None else &self.chosen[0], first,
                min(<Py_ssize_t>BLOCK_ROWS, end - first),
            )
            self.visit(
                <Batch>batch, first, <Buffer>item(self.buffers, worker),
                self.first_task + task,
            )
            first += BLOCK_ROWS
        return 0

    cdef int visit(
        self, Batch batch, Py_ssize_t first, Buffer scratch, Py_ssize_t task
    ) except -1 nogil:
        """Do the work for the chosen rows from `first` on, which `batch` holds."""
        return 0


cdef int add_scores(
    Panel panel, Batch batch, Tile coef, Py_ssize_t n_outputs, Buffer scratch,
    double* scores,
) except -1 nogil:
    """scores += K(batch, panel) @ coef.T, for coefficients padded with zeros."""
    cdef Py_ssize_t count, first = 0
    cdef Tile tile = Tile(
        scratch.reserve(batch.size * CHUNK_STRIDE * panel.kernel.itemsize), CHUNK_STRIDE
    )
    while first < panel.size:
        count = min(<Py_ssize_t>CHUNK_SLOTS, panel.size - first)
        panel.tile(batch, 0, batch.size, first, count, tile)
        panel.kernel.routines.reduce(
            tile, batch.size, padded(count),
            Tile(real_at(coef.data, first, panel.kernel.float32), coef.stride),
            n_outputs, scores,
        )
        first += CHUNK_SLOTS
    return 0


cdef class ScoreJob(RowJob):
    cdef const unsigned char[:, ::1] coef
    cdef double[:, ::1] scores

    cdef int visit(
        self, Batch batch, Py_ssize_t first, Buffer scratch, Py_ssize_t task
    ) except -1 nogil:
        return add_scores(
            self.panel, batch, Tile(<void*>&self.coef[0, 0], padded(self.panel.size)),
            self.scores.shape[1], scratch, &self.scores[first, 0],
        )


cdef class MatrixJob(RowJob):
    cdef unsigned char[:, ::1] matrix

    cdef int visit(
        self, Batch batch, Py_ssize_t first, Buffer scratch, Py_ssize_t task
    ) except -1 nogil:
        cdef Py_ssize_t i, count, slot = 0, itemsize = self.panel.kernel.itemsize
        cdef char* values = <char*>scratch.reserve(batch.size * CHUNK_STRIDE * itemsize)
        while slot < self.panel.size:
            count = min(<Py_ssize_t>CHUNK_SLOTS, self.panel.size - slot)
            self.panel.tile(
                batch, 0, batch.size, slot, count, Tile(values, CHUNK_STRIDE)
            )
            for i in range(batch.size):
                memcpy(
                    &self.matrix[first + i, slot * itemsize],
                    values + i * CHUNK_STRIDE * itemsize, count * itemsize,
                )
            slot += CHUNK_SLOTS
        return 0


cdef class TermJob(RowJob):
    cdef double[::1] terms
    cdef bint as_diagonal

    cdef int visit(
        self, Batch batch, Py_ssize_t first, Buffer scratch, Py_ssize_t task
    ) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(batch.size):
            self.terms[first + i] = (
                batch.diagonal(i) if self.as_diagonal else batch.term(i)
            )
        return 0


def pad_coefficients(Panel panel not None, coef):
    """Lay out coefficients (outputs x vectors) as `kernel_product` takes them."""
    laid_out = np.zeros((len(coef), padded(panel.size)), panel.kernel.dtype)
    laid_out[:, :panel.size] = coef
    return laid_out


def kernel_product(
    Panel panel not None, Rows rows not None, padded_coef, ThreadPool pool not None,
    const Py_ssize_t[::1] chosen=None,
):
    """Return `K(rows[chosen], panel) @ coef.T` in float64."""
    cdef ScoreJob job = ScoreJob()
    job.prepare(panel, rows, chosen, pool)
    job.coef = padded_coef.view(np.uint8)
    if job.coef.shape[1] != padded(panel.size) * panel.kernel.itemsize:
        raise ValueError("The coefficients were not padded for this panel.")
    job.scores = scores = np.zeros((job.n_rows, job.coef.shape[0]))
    if panel.size and job.coef.shape[0]:
        job.run(pool)
    return scores


def kernel_matrix(
    Panel panel not None, Rows rows not None, ThreadPool pool not None,
    const Py_ssize_t[::1] chosen=None,
):
    """Return `K(rows[chosen], panel)` in the kernel's precision."""
    cdef MatrixJob job = MatrixJob()
    job.prepare(panel, rows, chosen, pool)
    matrix = np.empty((job.n_rows, panel.size), panel.kernel.dtype)
    if matrix.size:
        job.matrix = matrix.view(np.uint8)
        job.run(pool)
    return matrix


def row_terms(
    Kernel kernel not None, Rows rows not None, const Py_ssize_t[::1] chosen=None,
    bint as_diagonal=False,
):
    """Return each chosen row's term (see `Batch.term`), or its k(x, x)."""
    cdef TermJob job = TermJob()
    cdef ThreadPool pool = ThreadPool(1)
    job.prepare(make_panel(kernel), rows, chosen, pool)
    job.terms = terms = np.empty(job.n_rows)
    job.as_diagonal = as_diagonal
    job.run(pool)
    return terms
