"""The scores and the vote of a one-vs-one model, whose vectors are sorted by class.

Pairs are numbered as by ``itertools.combinations``. A vector of class i has its
coefficient against class j in row j if j < i, and in row j - 1 otherwise.
"""

from libc.string cimport memset

from .kernels cimport Batch
from .panel cimport Panel
from .products cimport BLOCK_ROWS, CHUNK_SLOTS, CHUNK_STRIDE, RowJob
from ..base.memory cimport Buffer
from ..base.rows cimport Rows
from ..base.thread_pool cimport ThreadPool
from ..simd.routines cimport SIMD_LINE, Tile

import numpy as np


cdef enum:
    RUN_STEP = SIMD_LINE // 8  # float64 values in the widest register


# The vectors of one class in one chunk of the panel, and where their coefficients lie.
cdef struct Run:
    Py_ssize_t code, first, width, offset


cdef inline Py_ssize_t pair_number(
    Py_ssize_t first, Py_ssize_t second, Py_ssize_t n_classes
) noexcept nogil:
    return first * (2 * n_classes - first - 3) // 2 + second - 1


cdef class PairScorer:
    """Scores all pairs of three or more classes in one sweep of a float64 panel."""

    cdef Panel panel
    cdef Py_ssize_t n_classes, n_runs
    cdef Buffer runs, coef

    def __init__(
        self, Panel panel not None, const Py_ssize_t[::1] counts,
        const double[:, :] coef,
    ):
        cdef Py_ssize_t code, count, end = 0, first = 0
        self.panel, self.n_classes = panel, counts.shape[0]
        if panel.kernel.float32 or self.n_classes < 3 or np.min(counts) < 0 or not (
            coef.shape[0] == self.n_classes - 1
            and coef.shape[1] == np.sum(counts) == panel.size
        ):
            raise ValueError("The coefficients do not fit the vectors' classes.")
        self.runs, self.coef = Buffer(), Buffer()
        for code in range(self.n_classes):
            end += counts[code]
            while first < end:
                count = min(end - first, CHUNK_SLOTS - first % CHUNK_SLOTS)
                self.add_run(code, first, count, coef)
                first += count

    def scores(self, Rows rows not None, ThreadPool pool not None):
        """Return each row's score in each pair, without the intercepts."""
        cdef PairJob job = PairJob()
        job.prepare(self.panel, rows, None, pool)
        job.scorer = self
        n_pairs = self.n_classes * (self.n_classes - 1) // 2
        job.scores = scores = np.zeros((job.n_rows, n_pairs))
        job.run(pool)
        return scores

    cdef int add_run(
        self, Py_ssize_t code, Py_ssize_t first, Py_ssize_t count,
        const double[:, :] coef,
    ) except -1:
        cdef Py_ssize_t i, j, offset = 0, n_others = self.n_classes - 1
        cdef Py_ssize_t width = (count + RUN_STEP - 1) // RUN_STEP * RUN_STEP
        cdef Run* run = <Run*>self.runs.reserve((self.n_runs + 1) * sizeof(Run))
        run += self.n_runs
        if self.n_runs:
            offset = (run - 1).offset + (run - 1).width * n_others
        run[0] = Run(code, first, width, offset)
        self.n_runs += 1
        cdef double* padded = <double*>self.coef.reserve(
            (offset + width * n_others) * sizeof(double)
        )
        for i in range(n_others):
            for j in range(count):
                padded[offset + i * width + j] = coef[i, first + j]
        return 0

    cdef void add_to_pairs(
        self, Py_ssize_t code, const double* sums, double* scores
    ) noexcept nogil:
        cdef Py_ssize_t other
        for other in range(code):
            scores[pair_number(other, code, self.n_classes)] += sums[other]
        scores += pair_number(code, code + 1, self.n_classes) - code
        for other in range(code, self.n_classes - 1):
            scores[other] += sums[other]


cdef class PairJob(RowJob):
    cdef PairScorer scorer
    cdef double[:, ::1] scores

    cdef Py_ssize_t task_work(self) noexcept:
        return RowJob.task_work(self) + (
            4 * self.task_rows * self.panel.size * self.scorer.n_classes
        )

    cdef int visit(
        self, Batch batch, Py_ssize_t first, Buffer scratch, Py_ssize_t task
    ) except -1 nogil:
        cdef Py_ssize_t i, k, n_others = self.scorer.n_classes - 1
        cdef Py_ssize_t height = min(self.n_rows, <Py_ssize_t>BLOCK_ROWS)
        cdef double* tile = <double*>scratch.reserve(
            height * (CHUNK_STRIDE + n_others) * sizeof(double)
        )
        cdef double* sums = tile + height * CHUNK_STRIDE
        cdef Run run
        for k in range(self.scorer.n_runs):
            run = (<Run*>self.scorer.runs.data)[k]
            if run.first % CHUNK_SLOTS == 0:
                self.panel.tile(
                    batch, 0, batch.size, run.first,
                    min(<Py_ssize_t>CHUNK_SLOTS, self.panel.size - run.first),
                    Tile(tile, CHUNK_STRIDE),
                )
            memset(sums, 0, batch.size * n_others * sizeof(double))
            self.panel.kernel.routines.reduce(
                Tile(tile + run.first % CHUNK_SLOTS, CHUNK_STRIDE), batch.size,
                run.width, Tile(<double*>self.scorer.coef.data + run.offset, run.width),
                n_others, sums,
            )
            for i in range(batch.size):
                self.scorer.add_to_pairs(
                    run.code, sums + i * n_others, &self.scores[first + i, 0]
                )
        return 0


def count_votes(const double[:, ::1] scores, Py_ssize_t n_classes, bint graded):
    """Count each class's wins. If `graded`, its scores add less than 1/3."""
    cdef Py_ssize_t i, code
    if scores.shape[1] != n_classes * (n_classes - 1) // 2:
        raise ValueError("There must be one score for each pair of classes.")
    result = np.zeros((scores.shape[0], n_classes))
    cdef double[:, ::1] votes = result
    cdef double[::1] sums = np.empty(n_classes)
    with nogil:
        for i in range(scores.shape[0]):
            tally(&scores[i, 0], n_classes, &votes[i, 0], &sums[0])
            for code in range(n_classes if graded else 0):
                votes[i, code] += sums[code] / (3 * (abs(sums[code]) + 1))
    return result


cdef void tally(
    const double* scores, Py_ssize_t n_classes, double* votes, double* sums
) noexcept nogil:
    cdef Py_ssize_t first, second
    cdef double wins, total, won
    memset(sums, 0, n_classes * sizeof(double))
    for first in range(n_classes):
        wins = total = 0
        for second in range(first + 1, n_classes):
            won = scores[0] >= 0
            wins, total = wins + won, total + scores[0]
            votes[second] += 1 - won
            sums[second] -= scores[0]
            scores += 1
        votes[first] += wins
        sums[first] += total
