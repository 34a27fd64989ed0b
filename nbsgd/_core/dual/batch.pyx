"""Many small pairs of classes, each solved along a whole path without Python.

They are solved in float64 and without shrinking, so their residuals need no stages.
A pair that converges slowly is left unfinished, for the full solver of stages.py.
"""

cimport cython
from cpython.time cimport perf_counter_ns

from .active_set cimport ActiveSet
from .gram cimport Gram
from .kkt cimport Box, rescaled_coef, scaling_gains
from ..base.memory cimport item
from ..base.thread_pool cimport Job, ThreadPool

import numpy as np


cdef enum:
    # A pair is hard once one C takes this many steps for each row, or this many rounds
    # if it exceeds one working set, where it needs shrinking.
    STEPS_PER_ROW = 100
    MAX_ROUNDS = 100
    ROW_COST = 1 << 13  # of all that the grams do not count, in multiply-adds

cdef double TOL_FRACTION = 0.9  # of the tolerance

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
    cdef double C
    cdef bint is_stopped  # by a poll, for all pairs to come
    cdef Py_ssize_t[::1] rows
    cdef double[::1] bound, coef, residual, lower, upper

    def __init__(self, Gram gram not None):
        self.gram, self.active = gram, ActiveSet(gram, False)
        self.rows = np.arange(gram.size, dtype=np.intp)
        self.bound, self.coef, self.residual, self.lower, self.upper = np.empty(
            (5, gram.size)
        )
        self.box = Box(self.lower, self.upper, 0, True)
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
            self.active.rows[count], self.active.residual[count] = i, coef[i]
            count += coef[i] != 0
        if count:
            self.gram.subtract_once(
                &self.rows[0], size, &self.active.rows[0], &self.active.residual[0],
                count, &self.residual[0],
            )
        return 0

    cdef void move_to(self, double C) noexcept nogil:
        cdef double target, linear_term, squared_norm, ratio = C / self.C
        linear_term, squared_norm = self.dual_terms()
        cdef bint scales = scaling_gains(ratio, linear_term, squared_norm)
        cdef Py_ssize_t i
        for i in range(self.size):
            self.lower[i] = min(C * self.bound[i], 0.0)
            self.upper[i] = max(C * self.bound[i], 0.0)
            if scales:
                target = 1 if self.bound[i] > 0 else -1
                self.residual[i] = target - ratio * (target - self.residual[i])
                self.coef[i] = rescaled_coef(
                    self.coef[i], ratio, self.C * self.bound[i], C * self.bound[i]
                )
        self.C = C

    cdef int solve(self, double tol, Py_ssize_t max_steps) except -1 nogil:
        cdef bint unfinished = True
        cdef Py_ssize_t i
        max_steps = min(max_steps, STEPS_PER_ROW * self.size)
        self.active.activate(&self.rows[0], self.size, &self.residual[0])
        if self.active.violation > tol:
            while unfinished and not (self.is_stopped or self.is_hard()):
                unfinished = self.active.run_rounds(TOL_FRACTION * tol, max_steps, 1)
                self.is_stopped = self.gram.must_stop
        for i in range(self.size):
            self.residual[i] = self.active.residual[i]
        return 0

    cdef bint is_hard(self) noexcept nogil:
        return self.active.n_steps >= STEPS_PER_ROW * self.size or (
            self.active.n_rounds >= MAX_ROUNDS and not self.active.fits_one_set()
        )

    cdef int measure(self, Measures* out) except -1 nogil:
        cdef double loss
        out.intercept = self.box.best_intercept(self.coef, self.residual)
        loss, out.gap = self.box.measure(self.coef, self.residual, out.intercept)
        out.objective = self.dual_terms()[1] / 2 + loss
        out.loss, out.violation = loss / self.C, max(self.active.violation, 0.0)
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

    Each gram has positions of its own, as many as the largest pair has rows.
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

    def __init__(self, grams, ThreadPool pool not None, Cs, double tol, has_intercept):
        self.solvers = [PairSolver(grams[worker]) for worker in range(pool.size)]
        for solver in self.solvers:
            (<PairSolver>solver).box.has_intercept = has_intercept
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
