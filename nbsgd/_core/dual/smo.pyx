"""SMO within one working set, whose kernel block stays in the CPU's cache.

Without an intercept a step moves the coefficient that violates optimality most. With
one it moves a pair, chosen by the second-order rule of LIBSVM. When such steps are
slow to converge, Newton steps (newton.pyx) get as much time as they have had.

In nu classification each class's sum is fixed, so the classes take turns at pair steps.
"""

cimport cython
from libc.math cimport INFINITY

from .newton cimport NewtonStep
from .gram cimport Gram
from ..base.memory cimport Buffer
from .kkt cimport fall_limit, fall_offset, moved_by, rise_limit, rise_offset
from ..simd.routines cimport (
    SIMD_LINE, Tile, get_real, padded, real_at, routines, set_real
)

import numpy as np


cdef enum:
    SCAN_STEP = 16
    NEWTON_PERIOD = 256
    MAX_FREE = 400
    TURN_STEPS = 4


@cython.final
cdef class WorkingSet:
    """Up to `capacity` rows. Set `box`, zero `size`, `add` rows, then `solve`."""

    def __cinit__(self, Gram gram not None, Py_ssize_t capacity):
        cdef Py_ssize_t length = padded(capacity), itemsize = 4 if gram.float32 else 8
        self.gram, self.float32 = gram, gram.float32
        self.routines = routines(self.float32)
        self.newton = NewtonStep()
        self.rows, self.free = np.empty((2, capacity), np.intp)
        self.coef, self.lower, self.upper = np.empty((3, capacity))
        self.storage, self.block = Buffer(), Buffer()
        cdef void* data = self.storage.reserve(6 * length * itemsize)
        self.scan.residual = data
        self.scan.rise = real_at(data, length, self.float32)
        self.scan.fall = real_at(data, 2 * length, self.float32)
        self.scan.diagonal = real_at(data, 3 * length, self.float32)
        self.idle_rise = real_at(data, 4 * length, self.float32)
        self.idle_fall = real_at(data, 5 * length, self.float32)

    cdef void add(self, Py_ssize_t row, double coef, double residual) noexcept nogil:
        cdef Py_ssize_t i = self.size
        if i < self.n_filled and self.rows[i] != row:
            self.n_filled = 0
        self.rows[i] = row
        self.lower[i], self.upper[i] = self.box.lower[row], self.box.upper[row]
        set_real(self.scan.residual, i, self.float32, residual)
        self.set_coef(i, coef)
        self.size += 1

    cdef Py_ssize_t solve(self, double goal, Py_ssize_t max_steps) except -1 nogil:
        """Step until the violation is at most `goal`, and count the steps."""
        cdef Py_ssize_t allowed, taken, n_steps = 0
        self.prepare()
        while True:
            allowed = min(self.steps_to_newton, max_steps - n_steps)
            if self.keeps_nu:
                taken = self.step_within_classes(goal, allowed)
            elif self.box.has_intercept:
                taken = self.step_in_pairs(goal, allowed)
            else:
                taken = self.step_singly(goal, allowed)
            n_steps += taken
            self.steps_to_newton -= taken
            # Take a due Newton step now. The next call might count no SMO step after
            # it, and be mistaken for a stall.
            if self.steps_to_newton > 0:
                return n_steps
            self.steps_to_newton = NEWTON_PERIOD
            self.smo_work += NEWTON_PERIOD * (self.size + 256) // 2
            self.take_newton_step()

    cdef int prepare(self) except -1 nogil:
        cdef double value, largest = 0
        cdef Py_ssize_t i
        self.gain = 0
        if self.n_filled != self.size:
            self.fill_block()
        for i in range(self.size):
            value = get_real(self.row(i), i, self.float32)
            set_real(self.scan.diagonal, i, self.float32, value)
            largest = max(largest, value)
        # LIBSVM's tau: a floor for curvatures that are negative or mere rounding.
        largest = largest if largest > 0 else 1
        self.tau = largest * (1e-7 if self.float32 else 1e-15)
        self.ridge = largest * (1e-5 if self.float32 else 1e-8)
        # Scans run over whole vectors, so the last is padded with rows that cannot
        # move.
        self.scan.count = (self.size + SCAN_STEP - 1) // SCAN_STEP * SCAN_STEP
        for i in range(self.size, self.scan.count):
            set_real(self.scan.residual, i, self.float32, 0)
            set_real(self.scan.rise, i, self.float32, -INFINITY)
            set_real(self.scan.fall, i, self.float32, INFINITY)
        if self.keeps_nu:
            self.separate_classes()
        return 0

    cdef void separate_classes(self) noexcept nogil:
        """Make the negative class idle. To the scans its rows then cannot move."""
        cdef double rise, fall
        cdef Py_ssize_t i
        for i in range(self.scan.count):
            rise, fall = -INFINITY, INFINITY
            if i < self.size and self.lower[i] < 0:
                rise = get_real(self.scan.rise, i, self.float32)
                fall = get_real(self.scan.fall, i, self.float32)
                set_real(self.scan.rise, i, self.float32, -INFINITY)
                set_real(self.scan.fall, i, self.float32, INFINITY)
            set_real(self.idle_rise, i, self.float32, rise)
            set_real(self.idle_fall, i, self.float32, fall)

    cdef int fill_block(self) except -1 nogil:
        cdef Py_ssize_t itemsize = 4 if self.float32 else 8
        # An odd number of cache lines, or the rows would compete for cache sets.
        cdef Py_ssize_t stride = padded(self.size) + SIMD_LINE // itemsize
        self.matrix = Tile(self.block.reserve(self.size * stride * itemsize), stride)
        self.n_filled = 0
        self.gram.fill_block(&self.rows[0], self.size, self.matrix)
        # Only a new block resets the countdown, since a zigzag can meet each round's
        # goal in a few steps.
        self.n_filled, self.steps_to_newton = self.size, NEWTON_PERIOD
        return 0

    cdef void subtract_column(
        self, Py_ssize_t i, double weight, double* residual
    ) noexcept nogil:
        """Subtract a multiple of a column of the block, in float64."""
        cdef const void* column = self.row(i)
        cdef bint float32 = self.float32
        cdef Py_ssize_t j
        for j in range(self.size):
            residual[j] -= weight * get_real(column, j, float32)

    cdef Py_ssize_t step_singly(self, double goal, Py_ssize_t max_steps) noexcept nogil:
        cdef double slope, limit, curvature, old, step = 0
        cdef Py_ssize_t n_steps, i = 0
        for n_steps in range(max_steps):
            i = self.routines.select_single(&self.scan, step, self.row(i))
            old = self.coef[i]
            slope, limit = self.slope(self.scan.rise, i), rise_limit(old, self.upper[i])
            if not slope > goal:
                slope = self.slope(self.scan.fall, i)
                limit = fall_limit(old, self.lower[i])
                if not slope < -goal:
                    return n_steps
            curvature = get_real(self.scan.diagonal, i, self.float32)
            step = slope / curvature if curvature > 0 else limit - old
            self.set_coef(i, moved_by(old, step, limit))
            step = self.coef[i] - old
            self.gain += step * (slope - step * curvature / 2)
        self.subtract_row(i, step)
        return max_steps

    cdef Py_ssize_t step_in_pairs(
        self, double goal, Py_ssize_t max_steps
    ) noexcept nogil:
        cdef double slope, curvature, top, bottom, violation, step = 0
        cdef double level = self.lowest_fall()
        cdef Py_ssize_t n_steps, i = 0, j = 0
        for n_steps in range(max_steps):
            i = self.routines.select_i_up(
                &self.scan, step, self.row(i), self.row(j), level
            )
            if i < 0:
                return n_steps
            j = self.routines.select_i_low(
                &self.scan, i, self.row(i), self.tau, &violation
            )
            slope = self.slope(self.scan.rise, i) - self.slope(self.scan.fall, j)
            if not (violation > goal and slope > 0):
                return n_steps
            level = self.slope(self.scan.rise, i) - violation
            curvature = (
                get_real(self.scan.diagonal, i, self.float32)
                + get_real(self.scan.diagonal, j, self.float32)
                - 2 * get_real(self.row(i), j, self.float32)
            )
            top = rise_limit(self.coef[i], self.upper[i])
            bottom = fall_limit(self.coef[j], self.lower[j])
            step = min(
                slope / max(curvature, self.tau),
                top - self.coef[i],
                self.coef[j] - bottom,
            )
            self.set_coef(i, moved_by(self.coef[i], step, top))
            self.set_coef(j, moved_by(self.coef[j], -step, bottom))
            self.gain += step * (slope - step * curvature / 2)
        self.subtract_row(i, step)
        self.subtract_row(j, -step)
        return max_steps

    cdef Py_ssize_t step_within_classes(
        self, double goal, Py_ssize_t max_steps
    ) noexcept nogil:
        cdef Py_ssize_t allowed, taken, n_steps = 0, n_solved = 0
        while n_steps < max_steps and n_solved < 2:
            self.scan.rise, self.idle_rise = self.idle_rise, self.scan.rise
            self.scan.fall, self.idle_fall = self.idle_fall, self.scan.fall
            allowed = min(<Py_ssize_t>TURN_STEPS, max_steps - n_steps)
            taken = self.step_in_pairs(goal, allowed)
            n_steps += taken
            n_solved = (0 if taken else n_solved) + (taken < allowed)
        return n_steps

    cdef int take_newton_step(self) except -1 nogil:
        """Move all free coefficients together, once SMO has cost as much as that."""
        cdef Py_ssize_t i, j, k, size = 0
        for i in range(self.size):
            self.free[size] = i
            size += (self.coef[i] != 0) & (
                self.slope(self.scan.rise, i) == self.slope(self.scan.fall, i)
            )
        if not 2 < size <= MAX_FREE or self.smo_work < size * size * size:
            return 0
        self.smo_work = 0
        self.newton.resize(size)
        for k in range(size):
            i = self.free[k]
            self.newton.slope[k] = self.slope(self.scan.rise, i)
            self.newton.low[k] = fall_limit(self.coef[i], self.lower[i]) - self.coef[i]
            self.newton.high[k] = rise_limit(self.coef[i], self.upper[i]) - self.coef[i]
            for j in range(size):
                self.newton.kernel[k * size + j] = get_real(
                    self.row(i), self.free[j], self.float32
                )
        self.gain += self.newton.maximise(self.ridge, self.box.has_intercept)
        for k in range(size):
            self.move(self.free[k], self.newton.change[k])
        return 0

    cdef void move(self, Py_ssize_t i, double step) noexcept nogil:
        cdef double limit = rise_limit(self.coef[i], self.upper[i])
        if step < 0:
            limit = fall_limit(self.coef[i], self.lower[i])
        self.set_coef(i, moved_by(self.coef[i], step, limit))
        self.subtract_row(i, step)

    cdef void subtract_row(self, Py_ssize_t i, double step) noexcept nogil:
        self.routines.select_single(&self.scan, step, self.row(i))

    cdef double lowest_fall(self) noexcept nogil:
        cdef double lowest = INFINITY
        cdef Py_ssize_t i
        for i in range(self.size):
            lowest = min(lowest, self.slope(self.scan.fall, i))
        return lowest

    cdef void set_coef(self, Py_ssize_t i, double coef) noexcept nogil:
        cdef double rise = rise_offset(coef, self.upper[i], self.box.epsilon)
        cdef double fall = fall_offset(coef, self.lower[i], self.box.epsilon)
        self.coef[i] = coef
        set_real(self.scan.rise, i, self.float32, rise)
        set_real(self.scan.fall, i, self.float32, fall)

    cdef double slope(self, const void* offsets, Py_ssize_t i) noexcept nogil:
        cdef double residual = get_real(self.scan.residual, i, self.float32)
        return residual + get_real(offsets, i, self.float32)

    cdef const void* row(self, Py_ssize_t i) noexcept nogil:
        return real_at(self.matrix.data, i * self.matrix.stride, self.float32)
