"""Many small pairs of classes, each solved along a whole path without Python.

They are solved in float64 and without shrinking, so their residuals need no stages.
A pair that converges slowly is left unfinished, for the full solver of stages.py.

Nu classification is solved as LIBSVM poses it: at C=1, with the sum of each class's
coefficients fixed and the margin rho unknown. Divided by rho, the result is the
ordinary solution at C = 1 / rho.
"""

cimport cython
from cpython.time cimport perf_counter_ns
from libc.math cimport INFINITY

from .active_set cimport ActiveSet
from .gram cimport Gram
from .kkt cimport Box, rescaled_coef, scaling_gains, violation_of
from ..base.memory cimport item
from ..base.thread_pool cimport Job, ThreadPool

import numpy as np


cdef enum:
    # A pair is hard once one C takes this many steps for each row, or this many rounds
    # if it exceeds one working set, where it needs shrinking.
    STEPS_PER_ROW = 100
    MAX_ROUNDS = 100
    # Under nu a pair is hard sooner, since a Newton step moves only one class.
    NU_STEPS_PER_ROW = 10
    NU_SPARE_STEPS = 5000  # which cost less than a search in Python
    ROW_COST = 1 << 13  # of all that the grams do not count, in multiply-adds

cdef double TOL_FRACTION = 0.9  # of the tolerance
cdef double ROUNDING = 1e-12  # of a sum of coefficients
cdef double MIN_MARGIN = 1e-4  # of the mean weight; a pair of less is hard

cdef struct Measures:
    Py_ssize_t step, n_active, n_screened
    double objective, gap, intercept, loss, violation, seconds

MEASURES = np.dtype(
    [
        ("step", np.intp), ("n_active", np.intp), ("n_screened", np.intp),
        ("objective", float), ("gap", float), ("intercept", float), ("loss", float),
        ("violation", float), ("seconds", float),
    ],
    align=True,
)


@cython.final
cdef class PairSolver:
    """One thread's solver. Its `gram` becomes the matrix of each pair in turn."""

    cdef Gram gram
    cdef ActiveSet active
    cdef Box box
    cdef Py_ssize_t size
    cdef double C, nu  # nu is 0 where C is given
    cdef double min_margin
    cdef bint lacks_margin
    cdef bint is_stopped  # by a poll, for all pairs to come
    cdef Py_ssize_t[::1] rows
    cdef double[::1] bound, coef, residual, lower, upper

    def __init__(self, Gram gram not None, bint has_intercept, double nu):
        self.gram, self.active, self.nu = gram, ActiveSet(gram, False), nu
        self.active.working.keeps_nu = nu > 0
        self.rows = np.arange(gram.size, dtype=np.intp)
        self.bound, self.coef, self.residual, self.lower, self.upper = np.empty(
            (5, gram.size)
        )
        self.box = Box(self.lower, self.upper, 0, has_intercept)
        self.active.box = self.active.working.box = self.box
        self.active.coef = self.coef

    cdef int begin(
        self, const Py_ssize_t* positions, const double* bound, const double* coef,
        Py_ssize_t size, double C,
    ) except -1 nogil:
        """Load a pair: its rows, their signed bounds at C=1, and a start at C."""
        cdef Py_ssize_t i, count = 0
        self.gram.take_rows(positions, size)
        self.size = self.box.size = size
        self.C, self.active.working.n_filled = C, 0
        # Reset all state: which pair a thread gets next is not deterministic.
        self.active.n_used = self.active.working.smo_work = 0
        for i in range(size):
            self.bound[i], self.coef[i] = bound[i], coef[i]
            self.residual[i] = 1 if bound[i] > 0 else -1
        self.lacks_margin = self.nu > 0 and not (self.meet_nu(1) and self.meet_nu(-1))
        for i in range(size):
            self.active.rows[count], self.active.residual[count] = i, self.coef[i]
            count += self.coef[i] != 0
        if count:
            self.gram.subtract_once(
                &self.rows[0], size, &self.active.rows[0], &self.active.residual[0],
                count, &self.residual[0],
            )
        return 0

    cdef bint meet_nu(self, double sign) noexcept nogil:
        """Scale a class's start, then fill its rows in order. Tell if they suffice."""
        cdef double coef, bound, total = 0, held = 0
        cdef Py_ssize_t i
        for i in range(self.size):
            total += abs(self.bound[i])
            if sign * self.bound[i] > 0:
                held += max(sign * self.coef[i], 0.0)
        self.min_margin = MIN_MARGIN * total / self.size
        total *= self.nu / 2
        cdef double left = total, slack = ROUNDING * total
        for i in range(self.size):
            if sign * self.bound[i] > 0:
                coef = max(sign * self.coef[i], 0.0) / held * total if held else 0
                self.coef[i] = sign * min(coef, sign * self.bound[i])
                left -= sign * self.coef[i]
        for i in range(self.size):
            coef, bound = sign * self.coef[i], sign * self.bound[i]
            if bound > 0 and left > slack:
                coef = bound if coef + left >= bound - slack else coef + left
                left -= coef - sign * self.coef[i]
                self.coef[i] = sign * coef
        return left <= 2 * slack

    cdef void move_to(self, double C) noexcept nogil:
        cdef double linear_term, squared_norm
        linear_term, squared_norm = self.dual_terms()
        if scaling_gains(C / self.C, linear_term, squared_norm):
            self.scale_to(C, 1)
        self.set_box(C)

    cdef void scale_to(self, double C, double margin) noexcept nogil:
        """Scale the coefficients, whose residuals are measured from `margin`."""
        cdef double target, ratio = C / self.C
        cdef Py_ssize_t i
        for i in range(self.size):
            target = 1 if self.bound[i] > 0 else -1
            self.residual[i] = target - ratio * (margin * target - self.residual[i])
            self.coef[i] = rescaled_coef(
                self.coef[i], ratio, self.C * self.bound[i], C * self.bound[i]
            )

    cdef void set_box(self, double C) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            self.lower[i] = min(C * self.bound[i], 0.0)
            self.upper[i] = max(C * self.bound[i], 0.0)
        self.C = C

    cdef int solve(self, double tol, Py_ssize_t max_steps) except -1 nogil:
        cdef double margin = 1, unit = 1
        cdef Py_ssize_t i, n_steps = -1
        max_steps = min(max_steps, self.hard_steps())
        self.active.activate(&self.rows[0], self.size, &self.residual[0])
        while True:
            if self.nu:
                margin += self.centre()
                # A solve that is cut short may not have a positive margin yet.
                unit = max(margin, self.active.violation)
                self.lacks_margin |= unit < self.min_margin
            if self.active.violation <= TOL_FRACTION * tol * margin or (
                self.active.n_steps == n_steps or self.is_stopped or self.is_hard()
            ):
                break
            n_steps = self.active.n_steps
            self.active.run_rounds(TOL_FRACTION * tol * max(margin, 0.0), max_steps, 1)
            self.is_stopped = self.gram.must_stop
        for i in range(self.size):
            self.residual[i] = self.active.residual[i]
        if self.nu and not self.lacks_margin:
            self.scale_to(1 / unit, margin)
            self.set_box(1 / unit)
        return 0

    cdef double centre(self) noexcept nogil:
        """Move the margin so that both classes imply one intercept. Return the move."""
        cdef double move = (self.intercept_of(-1) - self.intercept_of(1)) / 2
        cdef Py_ssize_t i
        for i in range(self.size):
            self.active.residual[i] += move if self.bound[i] > 0 else -move
        self.active.measure()
        return move

    cdef double intercept_of(self, double sign) noexcept nogil:
        """The middle of the range that a class's KKT conditions allow, as in LIBSVM."""
        cdef double highest = -INFINITY, lowest = INFINITY
        cdef Py_ssize_t i
        for i in range(self.size):
            if sign * self.bound[i] > 0:
                highest = max(highest, self.active.residual[i] + self.active.rise[i])
                lowest = min(lowest, self.active.residual[i] + self.active.fall[i])
        if highest == -INFINITY:
            return lowest
        return highest if lowest == INFINITY else (highest + lowest) / 2

    cdef Py_ssize_t hard_steps(self) noexcept nogil:
        if self.nu:
            return NU_STEPS_PER_ROW * self.size + NU_SPARE_STEPS
        return STEPS_PER_ROW * self.size

    cdef bint is_hard(self) noexcept nogil:
        if self.lacks_margin or self.active.n_steps >= self.hard_steps():
            return True
        return self.active.n_rounds >= MAX_ROUNDS and not self.active.fits_one_set()

    cdef int measure(self, Measures* out) except -1 nogil:
        cdef double loss, highest, lowest
        highest, lowest = self.box.extremes(self.coef, self.residual)
        out.violation = max(violation_of(highest, lowest, self.box.has_intercept), 0.0)
        out.intercept = self.box.best_intercept(self.coef, self.residual)
        loss, out.gap = self.box.measure(self.coef, self.residual, out.intercept)
        out.objective = self.dual_terms()[1] / 2 + loss
        out.loss = loss / self.C
        out.step, out.n_screened = self.active.n_steps, 0
        out.n_active = self.size if out.step else 0
        return 0

    cdef (double, double) dual_terms(self) noexcept nogil:
        """``y.c`` and ``|w|^2``."""
        cdef double linear_term = 0, rest = 0
        cdef Py_ssize_t i
        for i in range(self.size):
            linear_term += abs(self.coef[i])
            rest += self.coef[i] * self.residual[i]
        return linear_term, max(linear_term - rest, 0.0)


cdef class PairBatch(Job):
    """Solves pairs at ascending `Cs`, with one of the `grams` for each worker.

    Each gram has positions of its own, as many as the largest pair has rows. With a
    positive `nu`, the only C and each start's C must be 1.
    """

    cdef list solvers
    cdef ThreadPool pool
    cdef const double[::1] Cs
    cdef double tol
    cdef Py_ssize_t max_steps

    # The arguments and results of the call in progress.
    cdef const Py_ssize_t[::1] starts, positions
    cdef const double[::1] bounds, start_coef, start_Cs
    cdef double[:, ::1] coef
    cdef Measures[:, ::1] measures
    cdef Py_ssize_t[::1] n_solved

    def __init__(
        self, grams, ThreadPool pool not None, Cs, double tol, has_intercept, double nu
    ):
        self.solvers = [
            PairSolver(grams[worker], has_intercept, nu) for worker in range(pool.size)
        ]
        self.pool, self.Cs, self.tol = pool, np.array(Cs, float), tol

    def solve(self, starts, positions, bounds, start_coef, start_Cs, max_steps):
        """Solve the pairs whose rows lie between successive `starts`.

        Returns the coefficients and the MEASURES at each C, and for each pair the
        number of Cs that were finished before it proved hard.
        """
        cdef Py_ssize_t n_pairs = len(starts) - 1
        self.starts, self.positions, self.bounds = starts, positions, bounds
        self.start_coef, self.start_Cs = start_coef, start_Cs
        self.max_steps = max_steps
        sizes, room = np.diff(starts), (<PairSolver>self.solvers[0]).gram.size
        if not (
            starts[0] == 0 < sizes.min() <= sizes.max() <= room
            and starts[n_pairs] == len(positions) == len(bounds) == len(start_coef)
            and len(start_Cs) == n_pairs
        ):
            raise ValueError("The pairs do not fit their rows, or the solvers.")
        self.coef = coef = np.zeros((len(self.Cs), len(positions)))
        self.measures = measures = np.zeros((len(self.Cs), n_pairs), MEASURES)
        self.n_solved = n_solved = np.zeros(n_pairs, np.intp)
        with nogil:
            self.pool.run(self, n_pairs)
        return coef, measures, n_solved

    cdef int work(self, Py_ssize_t task, int worker) except -1 nogil:
        return self.trace(<PairSolver>item(self.solvers, worker), task)

    cdef int trace(self, PairSolver solver, Py_ssize_t pair) except -1 nogil:
        cdef Py_ssize_t i, index, first = self.starts[pair]
        cdef Py_ssize_t size = self.starts[pair + 1] - first
        cdef double began = perf_counter_ns()
        solver.begin(
            &self.positions[first], &self.bounds[first], &self.start_coef[first], size,
            self.start_Cs[pair],
        )
        for index in range(self.Cs.shape[0]):
            solver.move_to(self.Cs[index])
            solver.solve(self.tol, self.max_steps)
            if solver.is_hard():
                break
            solver.gram.count_work(ROW_COST * size)
            solver.is_stopped |= solver.gram.must_stop
            solver.measure(&self.measures[index, pair])
            self.measures[index, pair].seconds = (perf_counter_ns() - began) / 1e9
            began = perf_counter_ns()
            for i in range(size):
                self.coef[index, first + i] = solver.coef[i]
            self.n_solved[pair] = index + 1
        return 0
