"""The kernel matrices of one problem, and the choice of float32 or float64."""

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
from nbsgd._solvers.dual.grams import BuiltInKernel
from nbsgd._solvers.dual.problem import DualPoint, DualProblem, inner
from nbsgd._solvers.dual.progress import Deadline, SolveProgress
from nbsgd._solvers.dual.screening import Interval
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.source import KernelSource

# A linear problem is slow from a cold start once C times the rows' summed k(x, x)
# exceeds this for each feature: w is then a small difference of large sums.
_EASY_LOAD = 100
_MIN_HARD_ROWS = 300
_EXACT_COST = 2  # of a float64 value, in float32 ones
# Below this many multiply-adds, time goes mostly to packing and to Python.
_MIN_TIMED_WORK = _MIN_ESTIMATED_WORK = 1 << 28


class DualSolver:
    """Holds a problem's kernel matrices and their cache along its path in C.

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
        self.deadline, self._kernel = Deadline(progress), kernel
        diagonal = np.maximum(kernel.diagonal[problem.positions], 0)
        self.norms, self.typical_norm = np.sqrt(diagonal), sqrt(diagonal.mean())
        diagonal = kernel.block_diagonal[problem.positions]
        self._largest_step = diagonal.max() * max(
            problem.upper.max(), -problem.lower.min()
        )
        self._grams = kernel.grams(
            problem.positions, pool, self.deadline.poll, settings.cache_bytes
        )
        self._exact, self.is_linear = self._grams.float64, kernel.cost.is_linear
        if isinstance(kernel, BuiltInKernel) and self.is_linear and self.has_cache:
            self._exact = kernel.computed(problem.positions, pool, self.deadline.poll)
        self._active_sets: dict[Gram, ActiveSet] = {}
        self.easy_C = inf  # up to here, a cold start is the fastest way to a solution
        if self.is_linear and len(problem) >= _MIN_HARD_ROWS:
            load = inner(problem.upper - problem.lower, diagonal) / kernel.n_features
            spread = max(float(np.ptp(problem.target)) / 2, settings.tol)
            self.easy_C = _EASY_LOAD * spread / load if load else inf

    def scores(self, coef: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return ``(K @ coef)[rows]`` in float64, at the cost of the non-zeros."""
        columns = np.flatnonzero(coef != 0)
        return self._exact.product(rows, columns, coef[columns])

    def point(self, coef: np.ndarray, C: float) -> DualPoint:
        """Return the dual point of these feasible coefficients, with its residuals."""
        residual = self.problem.target - self.scores(coef, self.rows)
        return DualPoint(self.problem, C, coef, residual)

    def may_use_float32(self, C: float) -> bool:
        """Whether stages at this C may use float32."""
        return (
            self._grams.float32 is not None
            and (self.solves_once or not self.has_float32_cache)
            and dual_suits_float32(C * self._largest_step)
        )

    @property
    def has_cache(self) -> bool:
        return isinstance(self._grams.float64, ColumnCache)

    @property
    def has_float32_cache(self) -> bool:
        return self._grams.float32 is not None and isinstance(self._exact, ColumnCache)

    @property
    def may_estimate(self) -> bool:
        """Whether `float32_scores` are allowed, and cheaper than `scores`."""
        if not self.solves_once or self._grams.float32 is None:
            return False
        work = len(self.rows) ** 2 * self._exact.entry_cost
        return self.has_float32_cache or (
            not self.is_linear and work >= _MIN_ESTIMATED_WORK
        )

    def float32_scores(self, coef: np.ndarray, rows: np.ndarray) -> Interval:
        """Return `scores` from float32 values, and bounds on their errors."""
        assert isinstance(self._kernel, BuiltInKernel)
        bound = self._kernel.rounding.take(self.problem.positions)
        return bound.scores(self._gram(float32=True), coef, rows)

    def final_product_timer(self, float32: bool) -> Callable[[int, int], float]:
        """Return a function that predicts the seconds of `scores` on rows x columns.

        It extrapolates from the solver's speed since this call.
        """
        gram, exact = self._gram(float32), self._exact
        if float32 and isinstance(exact, ColumnCache):
            exact = exact.source
        cost = exact.entry_cost * (_EXACT_COST if float32 else 1)
        began, earlier = perf_counter(), gram.work_done

        def seconds(n_rows: int, n_columns: int) -> float:
            if self.is_linear:
                return 0.0
            work = max(gram.work_done - earlier, _MIN_TIMED_WORK)
            n_values = n_columns * (n_rows - min(n_rows, n_columns) / 2)
            return n_values * cost * (perf_counter() - began) / work

        return seconds

    def active_set(self, float32: bool) -> ActiveSet:
        if not float32 and isinstance(self._grams.float32, ColumnCache):
            self._active_sets.clear()  # one cache at a time
            self._grams = self._grams._replace(float32=None)
        gram = self._gram(float32)
        if gram not in self._active_sets:
            kind = LinearActiveSet if isinstance(gram, LinearGram) else ActiveSet
            self._active_sets[gram] = kind(gram, self.settings.shrinking)
        return self._active_sets[gram]

    def _gram(self, float32: bool) -> Gram:
        return (self._grams.float32 if float32 else None) or self._grams.float64
