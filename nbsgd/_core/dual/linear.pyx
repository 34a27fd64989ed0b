"""The linear kernel, for which the change of the weight vector w is kept explicitly.

A product then costs one pass over the rows, however many coefficients have moved,
and a step costs one row.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

from .active_set cimport ActiveSet
from .newton cimport dot
from .computed cimport ComputedGram
from .gram cimport PRODUCT, Gram
from .kkt cimport fall_limit, moved_by, rise_limit
from ..base.rows cimport Row, column_of, free_row, mix_rows

import numpy as np


cdef enum:
    # A sweep that takes fewer steps than this has done less than a block would.
    MIN_SWEPT = 1024
    RUN_ROWS = 16  # neighbours are visited together, since they are fetched together


# Two active rows, with residual + rise of the one and residual + fall of the other.
cdef struct Pair:
    Py_ssize_t i_up, i_low
    double top, bottom


cdef inline double score(const Row* row, const double* vector) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t k
    if not row.sparse:
        return dot(row.values, vector, row.count)
    for k in range(row.count):
        total += row.values[k] * vector[row.indices[k]]
    return total


cdef class LinearGram(ComputedGram):
    """Blocks are computed as for any kernel; products go through w, in float64.

    The kernel may have a centre if there is an intercept. Steps that sum to zero do not
    notice it, and blocks far from the origin keep their digits.
    """

    cdef double[::1] change  # of w; zero between products
    cdef Py_ssize_t[::1] touched  # columns of `change`, while they are few
    cdef Py_ssize_t n_touched
    cdef Row row

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.is_centred = self.kernel.centre.count > 0
        self.change = np.zeros(self.rows.n_features)
        self.touched = np.empty(self.rows.n_features // 8, np.intp)

    def __dealloc__(self):
        free_row(&self.row)

    def product(self, rows, columns, weights):
        return Gram.product(self, rows, columns, weights)

    cdef int set_active(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
        return Gram.set_active(self, rows, count)

    cdef int subtract_product(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil:
        cdef Py_ssize_t j
        for j in range(count):
            self.read(columns[j], &self.row)
            self.add(weights[j], &self.row)
            self.count_work(16 * self.row.count)
        return self.flush(residual)

    cdef int subtract_once(
        self, const Py_ssize_t* rows, Py_ssize_t n_rows, const Py_ssize_t* columns,
        const double* weights, Py_ssize_t count, double* residual,
    ) except -1 nogil:
        return Gram.subtract_once(self, rows, n_rows, columns, weights, count, residual)

    cdef int read(self, Py_ssize_t i, Row* out) except -1 nogil:
        return self.rows.read(self.positions[i], out)

    cdef void prefetch(self, Py_ssize_t i) noexcept nogil:
        self.rows.prefetch(self.positions[i])

    cdef void add(self, double weight, const Row* row) noexcept nogil:
        cdef double* change = &self.change[0]
        cdef Py_ssize_t k
        for k in range(row.count):
            change[column_of(row, k)] += weight * row.values[k]
        if self.n_touched + row.count <= self.touched.shape[0]:
            for k in range(row.count):
                self.touched[self.n_touched + k] = column_of(row, k)
        self.n_touched += row.count

    cdef int flush(self, double* residual) except -1 nogil:
        """Apply the change of w to the active rows' residuals, and reset it."""
        cdef Py_ssize_t k
        self.residual = residual
        self.run_tasks(PRODUCT, self.n_active, 8)
        if self.n_touched > self.touched.shape[0]:
            memset(&self.change[0], 0, self.change.shape[0] * sizeof(double))
        else:
            for k in range(self.n_touched):
                self.change[self.touched[k]] = 0
        self.n_touched = 0
        return 0

    cdef int work_on(
        self, Py_ssize_t first, Py_ssize_t count, int worker
    ) except -1 nogil:
        cdef Row row = Row(0, 0, False, NULL, NULL)
        cdef Py_ssize_t i
        if self.stage != PRODUCT:
            return ComputedGram.work_on(self, first, count, worker)
        try:
            for i in range(first, first + count):
                self.read(self.active_rows[i], &row)
                self.residual[i] -= score(&row, &self.change[0])
        finally:
            free_row(&row)
        return 0


cdef class LinearActiveSet(ActiveSet):
    """Opens with sweeps of dual coordinate descent (Hsieh et al. 2008).

    A sweep visits the active rows in random order. With an intercept it remembers the
    best i_up and the best i_low seen, and steps whenever they make a violating pair.
    Blocks take over once few rows move, since sweeps converge slowly from there.
    """

    cdef LinearGram linear
    cdef object generator
    cdef bint sweeps
    cdef Row first, second, difference

    def __init__(self, LinearGram gram not None, shrinking):
        super().__init__(gram, shrinking)
        self.linear, self.generator = gram, np.random.default_rng(0)

    def __dealloc__(self):
        free_row(&self.first)
        free_row(&self.second)
        free_row(&self.difference)

    cdef Py_ssize_t improve(self, double goal, Py_ssize_t max_steps) except -1 nogil:
        cdef Py_ssize_t n_steps = 0
        if (self.sweeps or self.n_rounds == 1) and self.size > MIN_SWEPT:
            with gil:
                n_steps = self.sweep(self.shuffled(), max_steps)
        self.sweeps = n_steps >= MIN_SWEPT
        # Random steps keep the violation high, so it overstates how far rows will go.
        self.shrink_threshold = 0.25 if self.sweeps else 1
        return n_steps if n_steps else ActiveSet.improve(self, goal, max_steps)

    cdef object shuffled(self):
        runs = self.generator.permutation((self.size + RUN_ROWS - 1) // RUN_ROWS)
        order = (runs[:, None] * RUN_ROWS + np.arange(RUN_ROWS)).ravel()
        return order[order < self.size]

    cdef Py_ssize_t sweep(
        self, const Py_ssize_t[::1] order, Py_ssize_t max_steps
    ) except -1:
        cdef Pair pair = Pair(-1, -1, -INFINITY, INFINITY)
        cdef Py_ssize_t k, n_steps = 0
        with nogil:
            for k in range(self.size):
                if k + RUN_ROWS < self.size:
                    self.linear.prefetch(self.rows[order[k + RUN_ROWS]])
                if not self.box.has_intercept:
                    n_steps += self.step_single(order[k])
                elif self.offer(order[k], &pair):
                    n_steps += self.step_pair(&pair)
                if n_steps == max_steps:
                    break
                self.linear.count_work(32 * self.first.count + 1024)
            self.linear.flush(&self.residual[0])
        return n_steps

    cdef double current(self, Py_ssize_t i, const Row* row) noexcept nogil:
        """A row's residual, with the steps of this sweep."""
        return self.residual[i] - score(row, &self.linear.change[0])

    cdef int step_single(self, Py_ssize_t i) except -1 nogil:
        cdef Py_ssize_t row = self.rows[i]
        self.linear.read(row, &self.first)
        cdef double limit, old, residual = self.current(i, &self.first)
        cdef double slope = residual + self.rise[i]
        if not slope > 0:
            slope = residual + self.fall[i]
            if not slope < 0:
                return 0
        old = self.coef[row]
        if slope > 0:
            limit = rise_limit(old, self.box.upper[row])
        else:
            limit = fall_limit(old, self.box.lower[row])
        cdef double step = self.move_along(&self.first, slope, abs(limit - old))
        self.set_coef(i, moved_by(old, step, limit))
        return 1

    cdef int offer(self, Py_ssize_t i, Pair* pair) except -1 nogil:
        """Let a row join the pair if it is better. Tell whether the pair violates."""
        self.linear.read(self.rows[i], &self.first)
        self.enter(i, self.current(i, &self.first), pair)
        return pair.top > pair.bottom and (pair.i_up == i or pair.i_low == i)

    cdef void enter(self, Py_ssize_t i, double residual, Pair* pair) noexcept nogil:
        if residual + self.rise[i] > pair.top:
            pair.i_up, pair.top = i, residual + self.rise[i]
        if residual + self.fall[i] < pair.bottom:
            pair.i_low, pair.bottom = i, residual + self.fall[i]

    cdef int step_pair(self, Pair* pair) except -1 nogil:
        cdef Py_ssize_t i = pair.i_up, j = pair.i_low
        cdef Py_ssize_t i_up = self.rows[i], i_low = self.rows[j]
        self.linear.read(i_up, &self.first)
        self.linear.read(i_low, &self.second)
        mix_rows(1, &self.first, -1, &self.second, &self.difference)
        cdef double top = rise_limit(self.coef[i_up], self.box.upper[i_up])
        cdef double bottom = fall_limit(self.coef[i_low], self.box.lower[i_low])
        cdef double max_step = min(top - self.coef[i_up], self.coef[i_low] - bottom)
        cdef double step = self.move_along(
            &self.difference, pair.top - pair.bottom, max_step
        )
        self.set_coef(i, moved_by(self.coef[i_up], step, top))
        self.set_coef(j, moved_by(self.coef[i_low], -step, bottom))
        pair.top, pair.bottom = -INFINITY, INFINITY
        self.enter(i, self.current(i, &self.first), pair)
        self.enter(j, self.current(j, &self.second), pair)
        return 1

    cdef double move_along(
        self, const Row* direction, double slope, double max_step
    ) noexcept nogil:
        """Take the optimal step of a length of at most `max_step`, and return it."""
        cdef double curvature = dot(direction.values, direction.values, direction.count)
        cdef double step = max_step if slope > 0 else -max_step
        if abs(slope) < max_step * curvature:
            step = slope / curvature
        self.linear.add(step, direction)
        self.gain += step * (slope - step * curvature / 2)
        return step
