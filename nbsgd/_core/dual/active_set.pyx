"""The working-set method on the active set: the rows not shrunk or screened.

A round chooses a working set, improves its coefficients (smo.pyx), and brings
the residuals of all active rows up to date with one product.
"""

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport uint64_t

from .smo cimport WorkingSet
from .gram cimport Gram
from .kkt cimport Box, fall_offset, rise_offset, violation_of
from .quantile cimport TopK

import numpy as np

# The largest kernel block, 4 MB in float32, stays in cache. SIMD_SCAN and
# TOP_K_CAPACITY depend on this.
cdef Py_ssize_t WORKING_ROWS = 1024
cdef Py_ssize_t MIN_WORKING_ROWS = 64
# With a kernel cache, small working sets waste fewer columns on rows that end at zero.
# They grow with the active set, since each round's new columns are padded and read all
# active rows.
cdef Py_ssize_t MIN_EXPENSIVE_ROWS = 128
# Up to SMALL_SET active rows form one working set: at once, or after FEW_ROUNDS if a
# kernel value costs EXPENSIVE_COST multiply-adds or more.
cdef Py_ssize_t SMALL_SET = 256, EXPENSIVE_COST = 48, FEW_ROUNDS = 4
# From this many active rows on, violators are sampled at random. All whose violation
# exceeds SAMPLING_CAP times the largest are equally likely.
cdef Py_ssize_t MIN_SAMPLED_FROM = 4 * WORKING_ROWS
cdef double SAMPLING_CAP = 0.03
cdef double WORK_PER_CALL = 1e10  # multiply-adds: a fraction of a second
# A subproblem ends once its violation is this fraction of the overall one, or at a step
# limit, since later working sets would undo most further progress. A working set of all
# active rows pauses only for shrinking.
cdef double WORKING_GOAL = 0.1, AGGRESSIVE_GOAL = 0.25, WHOLE_GOAL = 0.1
cdef Py_ssize_t STEPS_PER_ROW = 4
# Shrinking repacks the rows, so it waits until it keeps no more than this share.
cdef double MAX_KEPT = 0.9
cdef Py_ssize_t MIN_SHRUNK = 64


cdef class ActiveSet:
    """Improves coefficients in place: `start`, then `advance` while that helps."""

    def __init__(self, Gram gram not None, bint shrinking):
        cdef Py_ssize_t capacity = min(WORKING_ROWS, gram.size)
        self.gram, self.shrinking = gram, shrinking
        self.working, self.best = WorkingSet(gram, capacity), TopK()
        self.indices, self.moved = np.empty((2, capacity), np.intp)
        self.changes = np.empty(capacity)
        self.rows, self.last_chosen = np.zeros((2, gram.size), np.intp)
        self.residual, self.rise, self.fall = np.empty((3, gram.size))

    def start(
        self, Box box not None, coef, const Py_ssize_t[::1] rows,
        const double[::1] residual,
    ):
        """Make `rows` active. The other arguments cover all rows of the problem."""
        box.check((coef, residual, self.gram.positions))
        self.gram.check_rows(rows)
        self.box = self.working.box = box
        self.coef = coef
        with nogil:
            self.activate(&rows[0], rows.shape[0], &residual[0])

    def state(self):
        """Return the active rows and their residuals."""
        return np.array(self.rows[:self.size]), np.array(self.residual[:self.size])

    def advance(self, double goal, Py_ssize_t max_steps, Py_ssize_t max_rounds):
        """Work towards a violation of `goal`. Return whether more rounds would help."""
        cdef bint unfinished
        with nogil:
            unfinished = self.run_rounds(goal, max_steps, max_rounds)
        return unfinished

    cdef int activate(
        self, const Py_ssize_t* rows, Py_ssize_t count, const double* residual
    ) except -1 nogil:
        cdef Py_ssize_t index
        cdef bint is_warm = False
        self.size = count
        self.n_steps = self.n_moved = self.n_rounds = 0
        self.gain = 0
        self.gram.must_stop = False
        for index in range(count):
            self.rows[index], self.last_chosen[index] = rows[index], 0
            self.residual[index] = residual[rows[index]]
            self.set_coef(index, self.coef[rows[index]])
            is_warm |= self.coef[rows[index]] != 0
        # Aggressive shrinking uses LIBSVM's threshold and a looser inner tolerance. It
        # does not pay with a kernel cache, which loses its columns if a row was shrunk
        # wrongly, nor from a warm start, whose small violation understates how far the
        # coefficients will move.
        self.is_aggressive = not (is_warm or self.gram.is_expensive)
        self.shrink_threshold = 0.5 if self.is_aggressive else 1
        self.measure()
        if not (self.violation > 0 and self.shrink()):
            self.gram.set_active(&self.rows[0], self.size)
        return 0

    cdef int run_rounds(
        self, double goal, Py_ssize_t max_steps, Py_ssize_t max_rounds
    ) except -1 nogil:
        cdef double max_work = self.gram.work_done + WORK_PER_CALL
        cdef Py_ssize_t _round, n_steps = 1
        for _round in range(max_rounds):
            if self.violation <= goal or self.n_steps >= max_steps:
                break
            self.n_rounds += 1
            n_steps = self.improve(goal, max_steps - self.n_steps)
            self.n_steps += n_steps
            self.measure()
            if n_steps == 0 or self.gram.must_stop:
                break
            if self.violation > goal:
                self.shrink()
            if self.gram.work_done > max_work:
                break
        return self.violation > goal and n_steps > 0 and self.n_steps < max_steps

    cdef Py_ssize_t improve(self, double goal, Py_ssize_t max_steps) except -1 nogil:
        """Do one round, and count its steps."""
        cdef Py_ssize_t i, n_steps
        cdef double change
        cdef double fraction = AGGRESSIVE_GOAL if self.is_aggressive else WORKING_GOAL
        self.choose_working_set()
        cdef bint is_whole = self.working.size == self.size
        if is_whole:
            goal = max(0.9 * goal, self.violation * WHOLE_GOAL)
        else:  # overshoot, since steps on other rows will undo some progress
            goal = max(0.5 * goal, self.violation * fraction)
        n_steps = self.working.solve(goal, min(max_steps, STEPS_PER_ROW * WORKING_ROWS))
        self.gram.count_work(16 * n_steps * (self.working.size + 64))
        self.gain += self.working.gain
        self.n_moved = 0
        for i in range(self.working.size):
            change = self.working.coef[i] - self.coef[self.working.rows[i]]
            if change != 0:
                self.set_coef(self.indices[i], self.working.coef[i])
                self.indices[self.n_moved] = self.indices[i]
                self.moved[self.n_moved] = self.working.rows[i]
                self.changes[self.n_moved] = change
                self.n_moved += 1
        self.n_used = self.n_moved
        if self.n_moved == 0:
            return 0
        if is_whole and not (self.gram.is_centred or self.gram.is_expensive):
            for i in range(self.n_moved):
                self.working.subtract_column(
                    self.indices[i], self.changes[i], &self.residual[0]
                )
        else:
            self.gram.subtract_product(
                &self.moved[0], &self.changes[0], self.n_moved, &self.residual[0]
            )
        return n_steps

    cdef Py_ssize_t choose_capacity(self) noexcept nogil:
        """Size the next working set, whose block costs that size squared.

        The size follows the number of rows that moved in the last round, with a floor
        at which the block costs little beside the product with all active rows.
        """
        cdef Py_ssize_t min_size, cost = self.gram.entry_cost
        if self.gram.is_expensive:
            min_size = max(MIN_EXPENSIVE_ROWS, min(self.size // 16, SMALL_SET))
        elif self.is_whole_cheaper():
            min_size = self.size  # whose block then serves all rounds
        else:
            min_size = max(
                MIN_WORKING_ROWS, min(4 * self.size // cost, SMALL_SET),
                self.size // 16,
            )
        return min(max(min_size, 2 * self.n_used), WORKING_ROWS)

    cdef bint is_whole_cheaper(self) noexcept nogil:
        """Whether one block of all active rows beats more rounds with small sets.

        Small sets can zigzag for thousands of rounds. They are given up once they have
        cost about as much as that block.
        """
        cdef double n_blocks = max(1.0, <double>self.size / SMALL_SET) ** 2
        if self.size <= SMALL_SET and self.gram.entry_cost < EXPENSIVE_COST:
            return True
        return self.fits_one_set() and self.n_rounds > FEW_ROUNDS * n_blocks

    cdef bint fits_one_set(self) noexcept nogil:
        return self.size <= WORKING_ROWS

    cdef void choose_working_set(self) noexcept nogil:
        """Keep the free rows that just moved, then add the worst violators."""
        cdef Py_ssize_t i, index
        cdef Py_ssize_t capacity = self.choose_capacity()
        self.working.size = 0
        if self.size <= capacity:
            for index in range(self.size):
                self.choose(index)
            return
        # The newest come last, and are the ones to keep.
        cdef Py_ssize_t kept = 0
        for i in range(self.n_moved):
            index = self.indices[i]
            if self.rise[index] == self.fall[index]:
                self.indices[kept] = index
                kept += 1
        for i in range(max(0, kept - capacity // 2), kept):
            self.choose(self.indices[i])
        cdef double intercept = self.sampling_intercept()
        self.choose_best(
            &self.rise[0], 1, intercept, (capacity - self.working.size) // 2
        )
        self.choose_best(&self.fall[0], -1, intercept, capacity - self.working.size)

    cdef double sampling_intercept(self) noexcept nogil:
        """The intercept to measure violations from, or NaN if rows are not sampled.

        Where most rows end at a bound, the worst violators are outliers, and a working
        set of only those makes w oscillate. A random sample of violators does not.
        """
        cdef Py_ssize_t index, n_free = 0
        cdef double total = 0
        if self.gram.is_expensive or self.size < MIN_SAMPLED_FROM:
            return NAN
        for index in range(self.size):
            if self.rise[index] == self.fall[index]:
                total += self.residual[index] + self.rise[index]
                n_free += 1
        if not 0 < n_free < WORKING_ROWS:
            return NAN
        return total / n_free if self.box.has_intercept else 0

    cdef void choose_best(
        self, const double* offsets, double sign, double intercept, Py_ssize_t count
    ) noexcept nogil:
        """Add the rows with the highest `sign * (residual + offsets)`, or draw some."""
        cdef const double* residual = &self.residual[0]
        cdef const Py_ssize_t* last_chosen = &self.last_chosen[0]
        cdef Py_ssize_t i, index, n_rounds = self.n_rounds
        cdef double score, cap = SAMPLING_CAP * self.violation
        cdef double worst = self.highest if sign > 0 else -self.lowest
        cdef bint draws = not isnan(intercept)
        self.best.start(count)
        for index in range(self.size):
            score = sign * (residual[index] + offsets[index])
            if draws and score < worst:
                score = min(score - sign * intercept, cap) * draw(index, n_rounds)
            elif draws and score > -INFINITY:
                score = INFINITY
            self.best.offer(score, index, last_chosen[index] != n_rounds)
        self.best.cut()
        for i in range(self.best.size):
            self.choose(self.best.indices[i])

    cdef void choose(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t row = self.rows[index]
        self.last_chosen[index] = self.n_rounds
        self.indices[self.working.size] = index
        # Measured from the intercept, residuals keep their digits in float32.
        self.working.add(row, self.coef[row], self.residual[index] - self.intercept)

    cdef void set_coef(self, Py_ssize_t index, double coef) noexcept nogil:
        cdef Py_ssize_t row = self.rows[index]
        self.coef[row] = coef
        self.rise[index] = rise_offset(coef, self.box.upper[row], self.box.epsilon)
        self.fall[index] = fall_offset(coef, self.box.lower[row], self.box.epsilon)

    cdef void measure(self) noexcept nogil:
        cdef double highest = -INFINITY, lowest = INFINITY
        cdef Py_ssize_t index
        for index in range(self.size):
            highest = max(highest, self.residual[index] + self.rise[index])
            lowest = min(lowest, self.residual[index] + self.fall[index])
        self.highest, self.lowest = highest, lowest
        self.violation = violation_of(highest, lowest, self.box.has_intercept)
        self.intercept = (highest + lowest) / 2 if self.box.has_intercept else 0

    cdef int shrink(self) except -1 nogil:
        """Drop the rows likely to stay at a bound, if many. Return whether it did."""
        cdef Py_ssize_t index, kept = 0
        cdef bint stays
        if not self.shrinking or self.size <= MIN_SHRUNK:
            return False
        for index in range(self.size):
            kept += self.may_move(index)
        if kept > MAX_KEPT * self.size:
            return False
        kept = 0
        for index in range(self.size):
            stays = self.may_move(index)
            self.rows[kept] = self.rows[index]
            self.residual[kept] = self.residual[index]
            self.rise[kept], self.fall[kept] = self.rise[index], self.fall[index]
            self.last_chosen[kept] = 0
            kept += stays
        self.size, self.n_moved = kept, 0
        self.gram.set_active(&self.rows[0], self.size)
        return True

    cdef inline bint may_move(self, Py_ssize_t index) noexcept nogil:
        cdef double error = self.residual[index] - self.intercept
        cdef double far = self.shrink_threshold * self.violation
        return (error + self.rise[index] >= -far) | (error + self.fall[index] <= far)


cdef inline double draw(uint64_t index, uint64_t n_rounds) noexcept nogil:
    """A number in (0, 1] that looks random, by SplitMix's multipliers."""
    cdef uint64_t state = (index + (n_rounds << 32)) * 0x9E3779B97F4A7C15ULL
    state = (state ^ (state >> 29)) * 0xBF58476D1CE4E5B9ULL
    return (<int>(state >> 40) + 1) * (1.0 / (1 << 24))
