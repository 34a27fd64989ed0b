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
    # Sweeps go on while each moves MIN_SWEPT rows, or one in MIN_SWEPT_SHARE. With
    # fewer, a block of those rows does more.
    MIN_SWEPT = 1024
    MIN_SWEPT_SHARE = 4
    # A round has so many sweeps, unless one moves under one row in IDLE_SHARE.
    ROUND_SWEEPS = 4
    IDLE_SHARE = 16
    RUN_ROWS = 16  # neighbours are visited together, since they are fetched together
    N_SAMPLED = 32  # rows, for their typical entry

# The penalty on the coefficients' sum makes the intercept act as one more feature. This
# is that feature's square, in typical squared entries of a row.
cdef double PENALTY = 4
cdef double ROUNDING = 1e-14  # of a coefficient


cdef inline double score(const Row* row, const double* vector) noexcept nogil:
    cdef double even = 0, odd = 0  # two sums halve the wait for each addition
    cdef Py_ssize_t k
    if not row.sparse:
        return dot(row.values, vector, row.count)
    for k in range(1, row.count, 2):
        even += row.values[k - 1] * vector[row.indices[k - 1]]
        odd += row.values[k] * vector[row.indices[k]]
    if row.count % 2:
        even += row.values[row.count - 1] * vector[row.indices[row.count - 1]]
    return even + odd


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

    A sweep visits the active rows in random order. The intercept's constraint on the
    sum of the coefficients is kept by the method of multipliers, and made exact at the
    end of each round. Blocks take over where they are faster.
    """

    cdef LinearGram linear
    cdef object generator
    cdef Py_ssize_t n_swept  # the steps of the last round, if it swept
    cdef Row raw, row
    # The sum's change in this round, its penalty, and the intercept that they imply.
    cdef double excess, penalty, multiplier

    def __init__(self, LinearGram gram not None, shrinking):
        super().__init__(gram, shrinking)
        self.linear, self.generator = gram, np.random.default_rng(0)

    def __dealloc__(self):
        free_row(&self.raw)
        free_row(&self.row)

    cdef Py_ssize_t improve(self, double goal, Py_ssize_t max_steps) except -1 nogil:
        cdef Py_ssize_t n_steps = 0
        cdef Py_ssize_t least = min(<Py_ssize_t>MIN_SWEPT, self.size // MIN_SWEPT_SHARE)
        cdef double earlier = self.gain
        if self.size > MIN_SWEPT and (
            self.n_rounds == 1 or self.n_swept >= ROUND_SWEEPS * least
        ):
            with gil:
                n_steps = self.run_sweeps(max_steps)
        # The multiplier can overshoot. Blocks then take over, and always gain.
        self.n_swept = n_steps if self.gain > earlier else 0
        if n_steps:
            # Random steps keep the violation high, so it overstates how far rows move.
            self.shrink_threshold = 0.25
            return n_steps
        self.shrink_threshold = INFINITY if self.keeps_one_block() else 1
        return ActiveSet.improve(self, goal, max_steps)

    cdef bint is_whole_cheaper(self) noexcept nogil:
        return self.keeps_one_block() or ActiveSet.is_whole_cheaper(self)

    cdef bint keeps_one_block(self) noexcept nogil:
        """Wide sparse rows leave most vectors free, so smaller blocks would recur."""
        return self.linear.kernel.wide and self.fits_one_set()

    cdef Py_ssize_t run_sweeps(self, Py_ssize_t max_steps) except -1:
        cdef const Py_ssize_t[::1] order
        cdef Py_ssize_t _sweep, taken, n_steps = 0
        if self.n_rounds == 1 and self.box.has_intercept:
            self.penalty = PENALTY * self.typical_square()
            self.multiplier = self.intercept
        self.excess = 0
        for _sweep in range(ROUND_SWEEPS):
            order = self.shuffled()
            with nogil:
                taken = self.sweep(&order[0], max_steps - n_steps)
            n_steps += taken
            self.multiplier += self.penalty * self.excess
            if self.linear.must_stop or taken < self.size // IDLE_SHARE:
                break
        with nogil:
            if self.box.has_intercept:
                self.restore_sum()
                # The residuals are those of rows that are not centred.
                self.multiplier -= score(
                    &self.linear.kernel.centre, &self.linear.change[0]
                )
            self.linear.flush(&self.residual[0])
        return n_steps

    cdef double typical_square(self) except -1:
        squares = []
        for i in range(0, self.size, self.size // N_SAMPLED + 1):
            self.read(i)
            if self.squared_norm() > 0:
                squares.append(self.squared_norm() / self.row.count)
        return np.median(squares or [1.0])

    cdef object shuffled(self):
        runs = self.generator.permutation((self.size + RUN_ROWS - 1) // RUN_ROWS)
        order = (runs[:, None] * RUN_ROWS + np.arange(RUN_ROWS)).ravel()
        return order[order < self.size]

    cdef Py_ssize_t sweep(
        self, const Py_ssize_t* order, Py_ssize_t max_steps
    ) except -1 nogil:
        cdef Py_ssize_t i, k, n_steps = 0
        cdef double residual, slope, curvature
        for k in range(self.size):
            if n_steps == max_steps:
                break
            if k + RUN_ROWS < self.size:
                self.linear.prefetch(self.rows[order[k + RUN_ROWS]])
            i = order[k]
            residual = self.read(i)
            slope = max(residual - self.multiplier + self.rise[i], 0.0)
            slope += min(residual - self.multiplier + self.fall[i], 0.0)
            if slope != 0:
                curvature = self.squared_norm()
                self.multiplier += self.penalty * self.move(
                    i, slope / (curvature + self.penalty), residual, curvature
                )
                n_steps += 1
            self.linear.count_work(32 * self.row.count + 1024)
        return n_steps

    cdef int restore_sum(self) except -1 nogil:
        """Share the excess among the free rows. Any rows take what those cannot."""
        cdef Py_ssize_t i, attempt, n_free = 0
        cdef double residual, step
        for i in range(self.size):
            n_free += self.rise[i] == self.fall[i]
        for attempt in range(3):  # a step ends at zero, so the other side needs another
            for i in range(self.size):
                if attempt == 0 and self.rise[i] == self.fall[i]:
                    step, n_free = -self.excess / n_free, n_free - 1
                elif attempt and abs(self.excess) > ROUNDING * self.width(i):
                    step = -self.excess
                else:
                    continue
                residual = self.read(i)
                self.move(i, step, residual, self.squared_norm())
        return 0

    cdef double width(self, Py_ssize_t i) noexcept nogil:
        return self.box.upper[self.rows[i]] - self.box.lower[self.rows[i]]

    cdef double read(self, Py_ssize_t i) except? -1 nogil:
        """Hold a row, centred, and return its residual with the steps of this round."""
        cdef const double* centre = <double*>self.linear.kernel.full_centre.data
        cdef Py_ssize_t k
        if self.linear.is_centred and self.linear.rows.sparse:
            self.linear.read(self.rows[i], &self.raw)
            mix_rows(1, &self.raw, -1, &self.linear.kernel.centre, &self.row)
        else:
            self.linear.read(self.rows[i], &self.row)
            for k in range(self.row.count if self.linear.is_centred else 0):
                self.row.values[k] -= centre[k]
        return self.residual[i] - score(&self.row, &self.linear.change[0])

    cdef double squared_norm(self) noexcept nogil:
        return dot(self.row.values, self.row.values, self.row.count)

    cdef double move(
        self, Py_ssize_t i, double step, double residual, double curvature
    ) noexcept nogil:
        """Move the held row's coefficient, up to its next kink. Return the step."""
        cdef Py_ssize_t row = self.rows[i]
        cdef double old = self.coef[row], limit = fall_limit(old, self.box.lower[row])
        cdef double slope = residual + (self.rise[i] if step > 0 else self.fall[i])
        if step > 0:
            limit = rise_limit(old, self.box.upper[row])
        self.set_coef(i, moved_by(old, step, limit))
        step = self.coef[row] - old
        if step != 0:
            self.linear.add(step, &self.row)
            self.excess += step
            self.gain += step * (slope - step * curvature / 2)
        return step
