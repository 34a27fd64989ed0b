"""The working-set method on the rows that are still in play.

A round chooses a working set, improves its coefficients (smo.pyx), and brings
the residuals of all active rows up to date with one product.
"""

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport uint64_t

from .smo cimport WorkingSet
from .gram cimport Gram
from .kkt cimport Box, fall_offset, rise_offset, violation_of
from .quantile cimport Shortlist

import numpy as np

# The largest kernel block, 4 MB in float32, stays in cache. SIMD_SCAN and
# SHORTLIST_ROOM depend on this.
cdef Py_ssize_t WORKING_ROWS = 1024
cdef Py_ssize_t FEWEST_WORKING_ROWS = 64
# With a cache, small sets waste fewer columns on rows that end at zero. Among many
# rows they are larger, since each round's new columns are padded and read all rows.
cdef Py_ssize_t FEWEST_EXPENSIVE_ROWS = 128
# So few rows make one set: at once, or after a few rounds if their values cost much.
cdef Py_ssize_t SMALL_SET = 256, EXPENSIVE_COST = 48, FEW_ROUNDS = 4
# Among so many rows, violators are drawn at random, and all that violate by more than
# this share of the worst are equally likely.
cdef Py_ssize_t FEWEST_DRAWN_FROM = 4 * WORKING_ROWS
cdef double DRAWN_ALIKE = 0.03
cdef double WORK_IN_A_ROW = 1e10  # multiply-adds: a fraction of a second
# A set is left once its violation is this share of the whole, or after so many
# steps for each of its rows: more would mostly be undone by the next sets. A set of
# all active rows has none after it, and pauses only for shrinking.
cdef double WORKING_GOAL = 0.1, HASTY_GOAL = 0.25, WHOLE_GOAL = 0.1
cdef Py_ssize_t STEPS_PER_ROW = 4
# Shrinking repacks the rows, so it waits until it keeps no more than this share.
cdef double MOST_KEPT = 0.9
cdef Py_ssize_t FEWEST_SHRUNK = 64


cdef class ActiveSet:
    """Improves coefficients in place: `start`, then `advance` while that helps."""

    def __init__(self, Gram gram not None, bint shrinking):
        cdef Py_ssize_t capacity = min(WORKING_ROWS, gram.size)
        self.gram, self.shrinking = gram, shrinking
        self.working, self.best = WorkingSet(gram, capacity), Shortlist()
        self.places, self.moved = np.empty((2, capacity), np.intp)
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
        cdef Py_ssize_t place
        cdef bint is_warm = False
        self.size = count
        self.n_steps = self.n_moved = self.n_rounds = 0
        self.gain = 0
        self.gram.must_stop = False
        for place in range(count):
            self.rows[place], self.last_chosen[place] = rows[place], 0
            self.residual[place] = residual[rows[place]]
            self.set_coef(place, self.coef[rows[place]])
            is_warm |= self.coef[rows[place]] != 0
        # Haste is LIBSVM's reach and a loose goal. It does not pay with costly values,
        # where steps are cheap and a wrong guess costs the cache its lines, nor from
        # a warm start, whose small violation understates how far rows will go.
        self.is_hasty = not (is_warm or self.gram.is_expensive)
        self.reach = 0.5 if self.is_hasty else 1
        self.measure()
        if not (self.violation > 0 and self.shrink()):
            self.gram.focus(&self.rows[0], self.size)
        return 0

    cdef int run_rounds(
        self, double goal, Py_ssize_t max_steps, Py_ssize_t max_rounds
    ) except -1 nogil:
        cdef double most_work = self.gram.work_done + WORK_IN_A_ROW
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
            if self.gram.work_done > most_work:
                break
        return self.violation > goal and n_steps > 0 and self.n_steps < max_steps

    cdef Py_ssize_t improve(self, double goal, Py_ssize_t max_steps) except -1 nogil:
        """Do one round, and count its steps."""
        cdef Py_ssize_t i, n_steps
        cdef double change, share = HASTY_GOAL if self.is_hasty else WORKING_GOAL
        self.choose_working_set()
        cdef bint is_whole = self.working.size == self.size
        if is_whole:
            goal = max(0.9 * goal, self.violation * WHOLE_GOAL)
        else:  # rows outside the set will disturb it, so it aims further
            goal = max(0.5 * goal, self.violation * share)
        n_steps = self.working.solve(goal, min(max_steps, STEPS_PER_ROW * WORKING_ROWS))
        self.gram.spend(16 * n_steps * (self.working.size + 64))
        self.gain += self.working.gain
        self.n_moved = 0
        for i in range(self.working.size):
            change = self.working.coef[i] - self.coef[self.working.rows[i]]
            if change != 0:
                self.set_coef(self.places[i], self.working.coef[i])
                self.places[self.n_moved] = self.places[i]
                self.moved[self.n_moved] = self.working.rows[i]
                self.changes[self.n_moved] = change
                self.n_moved += 1
        self.n_used = self.n_moved
        if self.n_moved == 0:
            return 0
        if is_whole and not (self.gram.is_centred or self.gram.is_expensive):
            for i in range(self.n_moved):
                self.working.subtract_column(
                    self.places[i], self.changes[i], &self.residual[0]
                )
        else:
            self.gram.subtract_product(
                &self.moved[0], &self.changes[0], self.n_moved, &self.residual[0]
            )
        return n_steps

    cdef Py_ssize_t choose_capacity(self) noexcept nogil:
        """Size the next working set, whose block costs that size squared.

        It is only as large as the last one used, unless that is little beside the
        product with all active rows.
        """
        cdef Py_ssize_t fewest, cost = self.gram.entry_cost
        if self.gram.is_expensive:
            fewest = max(FEWEST_EXPENSIVE_ROWS, min(self.size // 16, SMALL_SET))
        elif self.is_whole_cheaper():
            fewest = self.size  # whose block then serves all rounds
        else:
            fewest = max(
                FEWEST_WORKING_ROWS, min(4 * self.size // cost, SMALL_SET),
                self.size // 16,
            )
        return min(max(fewest, 2 * self.n_used), WORKING_ROWS)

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
        """Keep rows that moved and can move on, then add the worst violators."""
        cdef Py_ssize_t i, place
        cdef Py_ssize_t capacity = self.choose_capacity()
        self.working.size = 0
        if self.size <= capacity:
            for place in range(self.size):
                self.choose(place)
            return
        # The newest come last, and are the ones to keep.
        cdef Py_ssize_t kept = 0
        for i in range(self.n_moved):
            place = self.places[i]
            if self.rise[place] == self.fall[place]:
                self.places[kept] = place
                kept += 1
        for i in range(max(0, kept - capacity // 2), kept):
            self.choose(self.places[i])
        cdef double intercept = self.drawing_level()
        self.choose_best(
            &self.rise[0], 1, intercept, (capacity - self.working.size) // 2
        )
        self.choose_best(&self.fall[0], -1, intercept, capacity - self.working.size)

    cdef double drawing_level(self) noexcept nogil:
        """The intercept to measure violators from, or NaN if they are not to be drawn.

        Where most rows end at a bound, the worst violators are outliers, and a set of
        nothing else throws w about. A random draw of violators pulls more evenly.
        """
        cdef Py_ssize_t place, n_free = 0
        cdef double total = 0
        if self.gram.is_expensive or self.size < FEWEST_DRAWN_FROM:
            return NAN
        for place in range(self.size):
            if self.rise[place] == self.fall[place]:
                total += self.residual[place] + self.rise[place]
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
        cdef Py_ssize_t i, place, n_rounds = self.n_rounds
        cdef double merit, cap = DRAWN_ALIKE * self.violation
        cdef double worst = self.highest if sign > 0 else -self.lowest
        cdef bint draws = not isnan(intercept)
        self.best.start(count)
        for place in range(self.size):
            merit = sign * (residual[place] + offsets[place])
            if draws and merit < worst:
                merit = min(merit - sign * intercept, cap) * draw(place, n_rounds)
            elif draws and merit > -INFINITY:
                merit = INFINITY
            self.best.offer(merit, place, last_chosen[place] != n_rounds)
        self.best.cut()
        for i in range(self.best.size):
            self.choose(self.best.places[i])

    cdef void choose(self, Py_ssize_t place) noexcept nogil:
        cdef Py_ssize_t row = self.rows[place]
        self.last_chosen[place] = self.n_rounds
        self.places[self.working.size] = place
        # Measured from the intercept, residuals keep their digits in float32.
        self.working.add(row, self.coef[row], self.residual[place] - self.level)

    cdef void set_coef(self, Py_ssize_t place, double coef) noexcept nogil:
        cdef Py_ssize_t row = self.rows[place]
        self.coef[row] = coef
        self.rise[place] = rise_offset(coef, self.box.upper[row], self.box.epsilon)
        self.fall[place] = fall_offset(coef, self.box.lower[row], self.box.epsilon)

    cdef void measure(self) noexcept nogil:
        cdef double highest = -INFINITY, lowest = INFINITY
        cdef Py_ssize_t place
        for place in range(self.size):
            highest = max(highest, self.residual[place] + self.rise[place])
            lowest = min(lowest, self.residual[place] + self.fall[place])
        self.highest, self.lowest = highest, lowest
        self.violation = violation_of(highest, lowest, self.box.has_intercept)
        self.level = (highest + lowest) / 2 if self.box.has_intercept else 0

    cdef int shrink(self) except -1 nogil:
        """Drop the rows that look settled, if they are many. Return whether it did."""
        cdef Py_ssize_t place, kept = 0
        cdef bint stays
        if not self.shrinking or self.size <= FEWEST_SHRUNK:
            return False
        for place in range(self.size):
            kept += self.may_move(place)
        if kept > MOST_KEPT * self.size:
            return False
        kept = 0
        for place in range(self.size):
            stays = self.may_move(place)
            self.rows[kept] = self.rows[place]
            self.residual[kept] = self.residual[place]
            self.rise[kept], self.fall[kept] = self.rise[place], self.fall[place]
            self.last_chosen[kept] = 0
            kept += stays
        self.size, self.n_moved = kept, 0
        self.gram.focus(&self.rows[0], self.size)
        return True

    cdef inline bint may_move(self, Py_ssize_t place) noexcept nogil:
        cdef double error = self.residual[place] - self.level
        cdef double far = self.reach * self.violation
        return (error + self.rise[place] >= -far) | (error + self.fall[place] <= far)


cdef inline double draw(uint64_t place, uint64_t n_rounds) noexcept nogil:
    """A number in (0, 1] that looks random, by SplitMix's multipliers."""
    cdef uint64_t state = (place + (n_rounds << 32)) * 0x9E3779B97F4A7C15ULL
    state = (state ^ (state >> 29)) * 0xBF58476D1CE4E5B9ULL
    return (<int>(state >> 40) + 1) * (1.0 / (1 << 24))
