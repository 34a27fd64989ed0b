"""The loss of a model and its gradient, summed over rows in one fused sweep.

Kernel values are computed for a few rows, turned into scores and slopes, and summed
into the gradient while they are in cache. Each task has an accumulator (a lane), and
lanes are added in order, so the result does not depend on the threads.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy, memset

from ..kernel.kernels cimport Batch
from .losses cimport Loss
from ..base.memory cimport Buffer, item
from ..kernel.products cimport BLOCK_ROWS, RowJob
from ..simd.routines cimport SIMD_LINE, Routines, Tile, padded, real_at, set_real
from ..base.thread_pool cimport ThreadPool
from .value_cache cimport ValueCache

import numpy as np


cdef enum:
    MOST_LANES = 16
    LEAST_LANES = 4
    LANE_BYTES = 1 << 21  # for all lanes, unless that leaves too few
    PIECE_BYTES = 1 << 18  # of kernel values at a time
    TASK_WORK = 1 << 30  # multiply-adds
    TASK_BLOCKS = 32  # few enough to sum in float32
    TILE_ROWS = 6  # that the kernel's register tile takes at once

    # A lane's totals: the loss, the smoothed loss, and the intercept's gradient.
    LOSS = 0
    SMOOTHED = 1
    SLOPES = 2


cdef struct Piece:
    # Rows whose kernel values are in cache. Those with a slope are `kept` in front.
    Py_ssize_t first, count, n_kept
    Py_ssize_t[BLOCK_ROWS] rows, kept
    Tile values
    double* scores
    double* a
    void* slopes


cdef inline void add_lane(
    const cython.floating* lane, Py_ssize_t stride, double[:, ::1] total
) noexcept nogil:
    cdef Py_ssize_t row, slot
    for row in range(total.shape[0]):
        for slot in range(total.shape[1] - 1):
            total[row, slot] += lane[row * stride + slot]


@cython.final
cdef class LossSweep(RowJob):
    """Sweeps rows against fixed vectors. Weights are divided by `mean_weight`."""

    cdef Loss loss
    cdef ValueCache cache
    cdef const double[::1] targets, weights
    cdef const double[::1] intercept
    cdef float[:, ::1] row_stats
    cdef double unit, smoothing, least_slope
    cdef Py_ssize_t count, stride, piece_rows, n_sums
    cdef Buffer coef, sums, totals
    cdef ThreadPool pool
    cdef const Routines* routines
    cdef Py_ssize_t itemsize
    cdef bint float32

    def __cinit__(
        self, ValueCache cache not None, Loss loss not None,
        const double[::1] targets not None, const double[::1] weights,
        double mean_weight, ThreadPool pool not None,
    ):
        panel, n_rows = cache.panel, cache.rows.n_rows
        if targets.shape[0] != loss.n_targets * n_rows or (
            weights is not None and weights.shape[0] != n_rows
        ):
            raise ValueError("The targets or weights do not fit the rows.")
        self.prepare(panel, cache.rows, None, pool)
        self.cache = cache
        self.loss, self.targets, self.weights = loss, targets, weights
        self.routines = panel.kernel.routines
        self.itemsize, self.float32 = panel.kernel.itemsize, panel.kernel.float32
        self.unit, self.pool = 1 / mean_weight, pool
        self.coef, self.sums, self.totals = Buffer(), Buffer(), Buffer()
        # Products with a smaller slope would be slow subnormal numbers.
        self.least_slope = 1e-15 if panel.kernel.float32 else 1e-150
        # The extra cache line keeps rows from competing for the same cache sets.
        self.count = padded(panel.size)
        self.stride = self.count + SIMD_LINE // panel.kernel.itemsize
        self.piece_rows = min(
            24 * max(PIECE_BYTES // (24 * self.stride * panel.kernel.itemsize), 1),
            <Py_ssize_t>BLOCK_ROWS,
        )

    def sum(
        self, const double[:, :] coef not None, const double[::1] intercept not None,
        double smoothing, const Py_ssize_t[::1] chosen, bint positions,
    ):
        """Return the loss, the smoothed loss, its gradient, and `row_stats`.

        The gradient has a column for each vector and then one for the intercept. It
        has a row for each output: sum a k, for the slopes a and kernel values k. With
        `positions`, one for each feature follows: sum (a.c) k x, for packed rows x.
        `row_stats` has each chosen row's margin violation and weighted curvature.
        """
        cdef Py_ssize_t n = self.loss.n_outputs, size = self.panel.size
        cdef Py_ssize_t o, slot
        if not (coef.shape[0] == intercept.shape[0] == n and coef.shape[1] == size):
            raise ValueError("The coefficients do not fit the vectors and the loss.")
        self.coef.reserve(n * self.stride * self.itemsize)
        for o in range(n):
            for slot in range(size):
                set_real(
                    self.coef.data, o * self.stride + slot, self.float32,
                    coef[o, slot],
                )
        self.chosen, self.n_rows = chosen, self.rows.count_chosen(chosen)
        self.intercept, self.smoothing = intercept, smoothing
        self.n_sums = n + positions * self.rows.n_features
        self.row_stats = row_stats = np.empty((2, self.n_rows), np.float32)
        gradient, totals = np.zeros((self.n_sums, size + 1)), np.zeros(SLOPES + n)
        self.run_waves(gradient, totals)
        gradient[:n, size] = totals[SLOPES:]
        return totals[LOSS], totals[SMOOTHED], gradient, row_stats

    cdef int run_waves(self, double[:, ::1] gradient, double[::1] totals) except -1:
        """Give each lane a task and add the lanes up, until no rows are left."""
        cdef Py_ssize_t lane_bytes = self.n_sums * self.stride * self.itemsize
        cdef Py_ssize_t lane, i, n_lanes = MOST_LANES
        while n_lanes > LEAST_LANES and n_lanes * lane_bytes > LANE_BYTES:
            n_lanes //= 2
        self.sums.reserve(n_lanes * lane_bytes)
        self.totals.reserve(n_lanes * padded(totals.shape[0]) * sizeof(double))
        self.first_task, self.task_rows = 0, self.even_share(n_lanes)
        cdef Py_ssize_t n_tasks = (self.n_rows + self.task_rows - 1) // self.task_rows
        cdef Tile sums
        while self.first_task < n_tasks:
            n_lanes = min(n_lanes, n_tasks - self.first_task)
            with nogil:
                self.pool.run(self, n_lanes)
                for lane in range(n_lanes):
                    for i in range(totals.shape[0]):
                        totals[i] += self.lane_totals(lane)[i]
                    sums = self.lane_sums(lane, 0)
                    if self.float32:
                        add_lane(<float*>sums.data, sums.stride, gradient)
                    else:
                        add_lane(<double*>sums.data, sums.stride, gradient)
            self.first_task += n_lanes
            PyErr_CheckSignals()
        return 0

    cdef Py_ssize_t even_share(self, Py_ssize_t n_lanes) noexcept:
        """The rows of a task with which all waves are full, so that no thread idles."""
        self.task_rows = BLOCK_ROWS
        cdef Py_ssize_t most = BLOCK_ROWS * min(
            1 + TASK_WORK // self.task_work(), <Py_ssize_t>TASK_BLOCKS
        )
        cdef Py_ssize_t n_tasks = n_lanes * (1 + self.n_rows // (n_lanes * most))
        cdef Py_ssize_t n_groups = 1 + self.n_rows // (n_tasks * TILE_ROWS)
        return max(n_groups * TILE_ROWS, <Py_ssize_t>BLOCK_ROWS)

    cdef Tile lane_sums(self, Py_ssize_t lane, Py_ssize_t i) noexcept nogil:
        """A lane's partial gradient, from its i-th row on."""
        cdef Py_ssize_t start = (lane * self.n_sums + i) * self.stride
        return Tile(real_at(self.sums.data, start, self.float32), self.stride)

    cdef double* lane_totals(self, Py_ssize_t lane) noexcept nogil:
        return <double*>self.totals.data + lane * padded(SLOPES + self.loss.n_outputs)

    cdef int work(self, Py_ssize_t task, int worker) except -1 nogil:
        cdef Py_ssize_t i, n = self.loss.n_outputs
        memset(
            self.lane_sums(task, 0).data, 0, self.n_sums * self.stride * self.itemsize
        )
        memset(self.lane_totals(task), 0, (SLOPES + n) * sizeof(double))
        cdef Py_ssize_t n_bytes = self.piece_rows * self.stride * self.itemsize
        cdef char* scratch = <char*>(<Buffer>item(self.buffers, worker)).reserve(
            n_bytes + (2 * self.piece_rows + 1) * n * sizeof(double)
        )
        cdef Piece piece
        piece.values, piece.a = Tile(scratch, self.stride), <double*>(scratch + n_bytes)
        piece.scores = piece.a + n
        piece.slopes = piece.scores + self.piece_rows * n
        piece.first = (self.first_task + task) * self.task_rows
        cdef Py_ssize_t end = min(piece.first + self.task_rows, self.n_rows)
        while piece.first < end:
            piece.count = min(self.piece_rows, end - piece.first)
            for i in range(piece.count):
                piece.rows[i] = (
                    piece.first + i if self.chosen is None
                    else self.chosen[piece.first + i]
                )
            self.sum_piece(&piece, <Batch>item(self.batches, worker), task)
            piece.first += piece.count
        return 0

    cdef int sum_piece(
        self, Piece* piece, Batch batch, Py_ssize_t lane
    ) except -1 nogil:
        cdef Py_ssize_t i, o, n = self.loss.n_outputs
        cdef bint is_packed = self.cache.fetch(
            piece.rows, piece.count, batch, piece.values
        )
        for i in range(piece.count):
            for o in range(n):
                piece.scores[i * n + o] = self.intercept[o]
        self.routines.reduce(
            piece.values, piece.count, self.count, Tile(self.coef.data, self.stride), n,
            piece.scores,
        )
        self.compute_slopes(piece, self.lane_totals(lane))
        self.compact(piece)
        self.routines.combine(
            piece.values, piece.n_kept, self.count, piece.slopes, n, 1, n,
            self.lane_sums(lane, 0),
        )
        if self.n_sums > n and piece.n_kept:
            if not is_packed:
                for i in range(piece.n_kept):
                    piece.rows[i], piece.kept[i] = piece.rows[piece.kept[i]], i
                batch.load(self.rows, piece.rows, 0, piece.n_kept)
            self.add_positions(piece, batch, self.lane_sums(lane, n))
        return 0

    cdef int compute_slopes(self, Piece* piece, double* totals) except -1 nogil:
        """Sum the losses, and keep the rows that have a slope."""
        cdef Py_ssize_t i, o, row, n = self.loss.n_outputs
        cdef bint has_slope, float32 = self.float32
        cdef double weight, slope, smoothed, excess = 0, curvature = 0
        cdef const double* y
        piece.n_kept = 0
        for i in range(piece.count):
            row = piece.rows[i]
            y = &self.targets[self.loss.n_targets * row]
            if n > 1:
                self.loss.check_target(y)
            if not self.loss.is_smooth:
                excess = self.loss.excess(piece.scores + i * n, y)
                self.row_stats[0, piece.first + i] = excess
                self.row_stats[1, piece.first + i] = 0
                if excess <= -self.smoothing / 2:
                    continue
            weight = 1 if self.weights is None else self.unit * self.weights[row]
            smoothed = self.loss.smoothed(
                piece.scores + i * n, y, self.smoothing, piece.a, &curvature
            )
            if self.loss.is_smooth:
                self.row_stats[0, piece.first + i] = excess = smoothed
            self.row_stats[1, piece.first + i] = weight * curvature
            totals[LOSS] += weight * max(excess, 0.0)
            totals[SMOOTHED] += weight * smoothed
            has_slope = False
            for o in range(n):
                slope = weight * piece.a[o]
                slope = slope if abs(slope) > self.least_slope else 0
                has_slope |= slope != 0
                totals[SLOPES + o] += slope
                set_real(piece.slopes, i * n + o, float32, slope)
            piece.kept[piece.n_kept] = i
            piece.n_kept += has_slope
        return 0

    cdef void compact(self, Piece* piece) noexcept nogil:
        """Bring the kept rows to the front. Only those that are not there yet move."""
        cdef Py_ssize_t[BLOCK_ROWS] ascending = piece.kept
        cdef Py_ssize_t i, first = 0, last = piece.n_kept - 1
        cdef Tile slopes = Tile(piece.slopes, self.loss.n_outputs)
        for i in range(piece.n_kept):
            if ascending[first] == i:
                piece.kept[i], first = i, first + 1
            else:
                piece.kept[i], last = ascending[last], last - 1
                self.copy_row(piece.values, piece.kept[i], i, self.count)
                self.copy_row(slopes, piece.kept[i], i, slopes.stride)

    cdef void copy_row(
        self, Tile tile, Py_ssize_t source, Py_ssize_t target, Py_ssize_t count
    ) noexcept nogil:
        if source != target:
            memcpy(
                real_at(tile.data, target * tile.stride, self.float32),
                real_at(tile.data, source * tile.stride, self.float32),
                count * self.itemsize,
            )

    cdef void add_positions(self, Piece* piece, Batch batch, Tile sums) noexcept nogil:
        """Add (a.c) k x. This uses up the piece's kernel values and packed rows."""
        cdef Py_ssize_t i, d = self.rows.n_features
        cdef bint float32 = self.float32
        cdef void* rows = batch.packed.values
        self.routines.modulate(
            piece.values, piece.n_kept, self.count, Tile(self.coef.data, self.stride),
            self.loss.n_outputs, piece.slopes,
        )
        for i in range(piece.n_kept):
            if batch.skips_zeros:
                self.routines.spread(
                    &batch.packed, piece.kept[i],
                    real_at(piece.values.data, i * self.stride, float32), self.count,
                    sums,
                )
            else:
                self.copy_row(Tile(rows, d), piece.kept[i], i, d)
        if not batch.skips_zeros:
            self.routines.combine(
                piece.values, piece.n_kept, self.count, rows, d, 1, d, sums
            )
