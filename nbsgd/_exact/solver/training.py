"""Solve all problems of a training set at all values of C, on threads."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nbsgd._common.warning import warn_caller
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._exact.solver.continuation import trace
from nbsgd._exact.solver.grams import kernel_source
from nbsgd._exact.solver.problem import DualProblem, TrainingSet
from nbsgd._exact.solver.progress import SolveProgress
from nbsgd._exact.solver.settings import KernelChoice, SolverSettings
from nbsgd._exact.solver.stages import DualSolver, Solution

# Gives the coefficients of an earlier fit for a numbered problem, and their C.
WarmStart: TypeAlias = Callable[[int, DualProblem], tuple[np.ndarray, float]]

# Many small problems are shared out whole; the threads share each larger one.
_SMALL_CLASS = 2048
_MOST_AT_ONCE = 8
_FEWEST_THREADED_ROWS = 400


class Training:
    """A training set with its kernel, ready to be solved at ascending `Cs`."""

    def __init__(
        self,
        data: TrainingSet,
        settings: SolverSettings,
        gamma: float,
        Cs: Iterable[float],
    ) -> None:
        self.data, self.settings = data, settings
        self.kernel = KernelChoice(
            settings.kernel, gamma, settings.degree, settings.coef0
        )
        self.Cs = [float(C) for C in Cs]
        self._source = kernel_source(data, self.kernel, self.Cs[-1])

    def run(
        self, progress: SolveProgress, n_threads: int, warm: WarmStart | None = None
    ) -> list[list[Solution]]:
        """Return, for each C, the solution of each problem."""
        n_problems = len(self.data.pairs)
        found: dict[tuple[int, int], Solution] = {}

        def keep(index: int, solutions: Iterable[tuple[int, Solution]]) -> None:
            for place, solution in solutions:
                found[place, index] = solution
                progress.finish(solution.status)

        if self._has_small_problems:
            self._run_side_by_side(keep, progress, n_threads, warm)
        else:
            is_large = len(self.data.present) >= _FEWEST_THREADED_ROWS
            with ThreadPool(n_threads if is_large else 1) as pool:
                for index in range(n_problems):
                    keep(index, self._trace(index, self.settings, pool, progress, warm))
        return [
            [found[place, index] for index in range(n_problems)]
            for place in range(len(self.Cs))
        ]

    @property
    def _has_small_problems(self) -> bool:
        """The caller's kernel function is never called from other threads."""
        return (
            len(self.data.pairs) >= _MOST_AT_ONCE
            and len(self.data.present) <= _SMALL_CLASS * len(self.data.members)
            and not self.kernel.is_supplied
        )

    def _run_side_by_side(
        self,
        keep: Callable[[int, Iterable[tuple[int, Solution]]], None],
        progress: SolveProgress,
        n_threads: int,
        warm: WarmStart | None,
    ) -> None:
        # The cache's size can change a rounding, so it must not follow the threads.
        share = self.settings.cache_bytes // _MOST_AT_ONCE
        settings = replace(self.settings, cache_bytes=share)
        follower = progress.follower()

        def solve(index: int) -> list[tuple[int, Solution]]:
            return list(self._trace(index, settings, ThreadPool(1), follower, warm))

        executor = ThreadPoolExecutor(min(n_threads, _MOST_AT_ONCE), "nbsgd")
        try:
            with follower.token:
                results = executor.map(solve, range(len(self.data.pairs)))
                for index, solutions in enumerate(results):
                    keep(index, solutions)
        finally:
            executor.shutdown(cancel_futures=True)

    def _trace(
        self,
        index: int,
        settings: SolverSettings,
        pool: ThreadPool,
        progress: SolveProgress,
        warm: WarmStart | None,
    ) -> Iterator[tuple[int, Solution]]:
        problem = self.data.problem(index, settings)
        solver = DualSolver(problem, self._source, settings, pool, progress)
        if warm is None:
            return trace(solver, self.Cs)
        coef, C = warm(index, problem)
        return trace(solver, self.Cs, solver.point(problem.feasible(coef, C), C))


def shortfall(solutions: Iterable[Solution], tol: float) -> float | None:
    """Return the largest gap among the solves that missed `tol`, if any did."""
    gaps = [each.status.gap for each in solutions if not each.violation <= tol]
    return max(gaps, default=None)


def warn_of_shortfall(gap: float | None, what: str, cure: str = "") -> None:
    """Warn that `what` stopped early, if `gap` says so."""
    if gap is not None:
        warn_caller(
            f"{what} stopped before reaching tol, with a duality gap of {gap:.3g}. "
            f"Scale the features, lower C, or raise max_iter, max_time or tol.{cure}",
            ConvergenceWarning,
        )
