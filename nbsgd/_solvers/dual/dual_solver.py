"""The kernel matrices of one problem, and which of them serves what."""

from collections.abc import Callable
from math import inf, sqrt
from time import perf_counter

import numpy as np

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.dual.active_set import ActiveSet
from nbsgd._core.dual.cache import ColumnCache
from nbsgd._core.dual.gram import Gram
from nbsgd._core.dual.linear import LinearActiveSet, LinearGram
from nbsgd._kernel.precision import dual_suits_float32
from nbsgd._solvers.dual.grams import BuiltInKernel, KernelSource
from nbsgd._solvers.dual.problem import DualPoint, DualProblem, inner
from nbsgd._solvers.dual.progress import Deadline, SolveProgress
from nbsgd._solvers.dual.screening import Interval
from nbsgd._solvers.dual.settings import SolverSettings

# A linear problem is slow from a cold start once C times the rows' summed k(x, x)
# exceeds this for each feature: w is then a small difference of large sums.
_EASY_LOAD = 100
_FEWEST_HARD_ROWS = 300
_EXACT_COST = 2  # of a float64 value, in float32 ones
# In multiply-adds: the time of fewer is mostly that of packing, or of Python.
_LEAST_TIMED_WORK = _LEAST_ESTIMATED_WORK = 1 << 28


class DualSolver:
    """What lasts along the path of one problem: its kernel matrices and their cache.

    Set `solves_once` if no solve will start from another's result. The last residuals
    of rows far from the margin may then be inexact, and a cache be float32.
    """

    solves_once = False

    def __init__(
        self,
        problem: DualProblem,
        kernel: KernelSource,
        settings: SolverSettings,
        pool: ThreadPool,
        progress: SolveProgress,
    ) -> None:
        self.problem, self.settings, self.progress = problem, settings, progress
        self.rows = np.arange(len(problem))
        self.deadline, self._kernel, self._pool = Deadline(progress), kernel, pool
        diagonal = np.maximum(kernel.diagonal[problem.positions], 0)
        self.norms, self.typical_norm = np.sqrt(diagonal), sqrt(diagonal.mean())
        if isinstance(kernel, BuiltInKernel):
            diagonal = kernel.block_diagonal[problem.positions]
        self._reach = diagonal.max() * max(problem.upper.max(), -problem.lower.min())
        self._grams = kernel.grams(
            problem.positions, pool, self.deadline.poll, settings.cache_bytes
        )
        self._exact = exact = self._grams[0]
        if (
            isinstance(kernel, BuiltInKernel)
            and kernel.is_linear
            and not isinstance(exact, LinearGram)
        ):
            self._exact = kernel.computed(problem.positions, pool, self.deadline.poll)
        self._active_sets: dict[Gram, ActiveSet] = {}
        self.easy_C = inf  # up to here, a cold start is the fastest way to a solution
        self.is_linear = isinstance(self._exact, LinearGram)
        if self.is_linear and len(problem) >= _FEWEST_HARD_ROWS:
            load = inner(problem.upper - problem.lower, diagonal) / kernel.n_features
            spread = max(float(np.ptp(problem.target)) / 2, settings.tol)
            self.easy_C = _EASY_LOAD * spread / load if load else inf

    def scores(self, coef: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return ``(K @ coef)[rows]`` in float64, at the cost of the non-zeros."""
        columns = np.flatnonzero(coef != 0)
        return self._exact.product(rows, columns, coef[columns])

    def point(self, coef: np.ndarray, C: float) -> DualPoint:
        """Return the point of feasible coefficients."""
        residual = self.problem.target - self.scores(coef, self.rows)
        return DualPoint(self.problem, C, coef, residual)

    def may_be_rough(self, C: float) -> bool:
        """Whether stages at this C may use float32."""
        return (
            len(self._grams) > 1
            and (self.solves_once or not self.has_rough_cache)
            and dual_suits_float32(C * self._reach)
        )

    @property
    def has_cache(self) -> bool:
        return isinstance(self._grams[0], ColumnCache)

    @property
    def has_rough_cache(self) -> bool:
        return len(self._grams) > 1 and isinstance(self._exact, ColumnCache)

    @property
    def may_estimate(self) -> bool:
        """Whether `rough_scores` are allowed, and cheaper than `scores`."""
        if not self.solves_once or len(self._grams) == 1:
            return False
        work = len(self.rows) ** 2 * self._exact.entry_cost
        return self.has_rough_cache or (
            not self.is_linear and work >= _LEAST_ESTIMATED_WORK
        )

    def rough_scores(self, coef: np.ndarray, rows: np.ndarray) -> Interval:
        """Return `scores` from float32 values, and bounds on their errors."""
        assert isinstance(self._kernel, BuiltInKernel)
        bound = self._kernel.rounding.take(self.problem.positions)
        return bound.scores(self._grams[1], coef, rows)

    def closing_clock(self, rough: bool) -> Callable[[int, int], float]:
        """Return what estimates the seconds of `scores`, at the pace from now on."""
        gram, exact = self._grams[-1 if rough else 0], self._exact
        if rough and isinstance(exact, ColumnCache):
            exact = exact.source
        cost = exact.entry_cost * (_EXACT_COST if rough else 1)
        began, earlier = perf_counter(), gram.work_done

        def seconds(n_rows: int, n_columns: int) -> float:
            if self.is_linear:
                return 0.0
            work = max(gram.work_done - earlier, _LEAST_TIMED_WORK)
            n_values = n_columns * (n_rows - min(n_rows, n_columns) / 2)
            return n_values * cost * (perf_counter() - began) / work

        return seconds

    def end_slow_sweeps(self, n_steps: int, coef: np.ndarray) -> None:
        """Go on with a cache, if a linear solve has taken too long to reach `coef`."""
        kernel, n_bytes = self._kernel, self.settings.cache_bytes
        n_support = int(np.count_nonzero(coef))
        if (
            isinstance(kernel, BuiltInKernel)
            and isinstance(self._grams[0], LinearGram)
            and n_steps > 0
            and kernel.outgrows_sweeps(n_steps, n_support, n_bytes)
        ):
            positions, poll = self.problem.positions, self.deadline.poll
            self._grams = kernel.cached(positions, self._pool, poll, n_bytes)
            self._active_sets.clear()

    def active_set(self, rough: bool) -> ActiveSet:
        if (
            not rough
            and len(self._grams) > 1
            and isinstance(self._grams[1], ColumnCache)
        ):
            self._active_sets.pop(self._grams.pop(), None)  # one cache at a time
        gram = self._grams[-1 if rough else 0]
        if gram not in self._active_sets:
            kind = LinearActiveSet if isinstance(gram, LinearGram) else ActiveSet
            self._active_sets[gram] = kind(gram, self.settings.shrinking)
        return self._active_sets[gram]
