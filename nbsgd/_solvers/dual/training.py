"""Solve all problems of a training set at all values of C, on threads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nbsgd._common.warning import warn_caller
from nbsgd._common.workers import thread_map
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._kernel.spec import KernelSpec
from nbsgd._solvers.dual.batches import Batches, Unfinished
from nbsgd._solvers.dual.batches import WarmStart as WarmStart
from nbsgd._solvers.dual.dual_solver import DualSolver
from nbsgd._solvers.dual.grams import BuiltInKernel, kernel_source
from nbsgd._solvers.dual.path import trace
from nbsgd._solvers.dual.problem import DualProblems
from nbsgd._solvers.dual.progress import SolveProgress
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.solutions import Solution, Solutions

# Takes a problem's number, and its solutions with their indices among the Cs.
_Keep: TypeAlias = Callable[[int, Iterable[tuple[int, Solution]]], None]

# Many small problems run one to a thread. Larger ones each use all threads.
_SMALL_CLASS = 2048
_MAX_AT_ONCE = 8
# Multiply-adds in the whole kernel matrix, below which a thread is not worth starting.
_MIN_THREADED_WORK, _FETCH_COST = 3e7, 16
_SHARED_PART = 4  # the within-class blocks get a quarter of the cache


class Training:
    """A training set with its kernel, ready to be solved at ascending `Cs`."""

    def __init__(
        self,
        problems: DualProblems,
        settings: SolverSettings,
        gamma: float,
        Cs: Iterable[float],
    ) -> None:
        self.problems, self.settings = problems, settings
        self.kernel = KernelSpec(
            settings.kernel, gamma, settings.degree, settings.coef0
        )
        self.Cs = [float(C) for C in Cs]
        problems.check_memory(len(self.Cs))
        self._source = kernel_source(
            problems, self.kernel, self.Cs[-1], has_intercept=settings.fit_intercept
        )

    def run(
        self, progress: SolveProgress, n_threads: int, warm: WarmStart | None = None
    ) -> list[Solutions]:
        """Return, for each C, the solution of each problem."""
        batches = Batches(self.problems, self._source, self.settings, self.Cs)
        batches.run(progress, n_threads, warm)
        found: list[dict[int, Solution]] = [{} for _ in self.Cs]

        def keep(index: int, solutions: Iterable[tuple[int, Solution]]) -> None:
            for C_index, solution in solutions:
                found[C_index][index] = solution
                progress.finish(solution.status)

        if self._are_small(batches.left):
            self._run_in_parallel(batches.left, keep, progress, n_threads, warm)
        elif batches.left:
            self._run_serially(batches.left, keep, progress, n_threads, warm)
        skipped = [each.number for each in batches.left if each.number not in found[-1]]
        if skipped:
            batches.record_unsolved(np.array(skipped, np.intp), progress)
        return list(map(Solutions.join, batches.parts, found))

    def _are_small(self, tasks: list[Unfinished]) -> bool:
        """Whether tasks may run in parallel. A user's kernel function never does."""
        return (
            len(tasks) >= _MAX_AT_ONCE
            and len(self.problems.present) <= _SMALL_CLASS * len(self.problems.members)
            and not callable(self.kernel.name)
        )

    def _run_in_parallel(
        self,
        tasks: list[Unfinished],
        keep: _Keep,
        progress: SolveProgress,
        n_threads: int,
        warm: WarmStart | None,
    ) -> None:
        follower, n_classes = progress.follower(), len(self.problems.members)
        # Round-robin order: pairs of equal sum have no class in common, so they seldom
        # wait for a class's lock.
        rounds = self.problems.pairs.sum(axis=1) % n_classes
        tasks = sorted(tasks, key=lambda each: rounds[each.number])
        with self._sharing(len(tasks), None, follower) as cache_bytes:
            # The cache's size can change a rounding, so it must not follow the threads.
            settings = replace(self.settings, cache_bytes=cache_bytes // _MAX_AT_ONCE)

            def solve(each: Unfinished) -> list[tuple[int, Solution]]:
                return list(self._trace(each, settings, ThreadPool(1), follower, warm))

            n_at_once = min(n_threads, _MAX_AT_ONCE)
            with thread_map(solve, tasks, n_at_once) as results, follower.token:
                for each, solutions in zip(tasks, results, strict=True):
                    keep(each.number, solutions)

    def _run_serially(
        self,
        tasks: list[Unfinished],
        keep: _Keep,
        progress: SolveProgress,
        n_threads: int,
        warm: WarmStart | None,
    ) -> None:
        cost = (
            self._source.cost
            if isinstance(self._source, BuiltInKernel)
            else _FETCH_COST
        )
        is_large = len(self.problems.present) ** 2 * cost >= _MIN_THREADED_WORK
        with (
            ThreadPool(n_threads if is_large else 1) as pool,
            self._sharing(len(tasks), pool, progress) as cache_bytes,
        ):
            settings = replace(self.settings, cache_bytes=cache_bytes)
            for each in tasks:
                keep(each.number, self._trace(each, settings, pool, progress, warm))

    @contextmanager
    def _sharing(
        self, n_problems: int, pool: ThreadPool | None, progress: SolveProgress
    ) -> Iterator[int]:
        """Let pairs share expensive within-class values. Yields the cache left."""
        source, n_bytes = self._source, self.settings.cache_bytes
        if n_problems == 1 or not (
            isinstance(source, BuiltInKernel) and source.is_expensive
        ):
            yield n_bytes
            return
        shared = n_bytes // _SHARED_PART
        with source.sharing_classes(shared, pool, progress.poll):
            yield n_bytes - shared

    def _trace(
        self,
        task: Unfinished,
        settings: SolverSettings,
        pool: ThreadPool,
        progress: SolveProgress,
        warm: WarmStart | None,
    ) -> Iterator[tuple[int, Solution]]:
        is_untouched = warm is None and not task.n_solved
        if is_untouched and self.problems.n_problems > 1 and progress.poll():
            return  # even a solve of no steps takes too long for many pairs
        problem, done = self.problems.problem(task.number, settings), task.n_solved
        solver = DualSolver(problem, self._source, settings, pool, progress)
        start = None
        if task.coef is not None:
            start = solver.point(task.coef, self.Cs[done - 1])
        elif warm is not None:
            coef, C = warm(task.number, problem)
            start = solver.point(problem.feasible(coef, C), C)
        for C_index, solution in trace(solver, self.Cs[done:], start):
            yield done + C_index, solution


def unconverged_gap(solutions: Sequence[Solution], tol: float) -> float | None:
    """Return the largest gap among the solves that missed `tol`, if any did."""
    measures = Solutions.of(solutions).measures
    gaps = measures["gap"][~(measures["violation"] <= tol)]
    return float(gaps.max()) if len(gaps) else None


def warn_of_gap(gap: float | None, what: str, advice: str = "") -> None:
    """Warn that `what` stopped early, if `gap` says so."""
    if gap is not None:
        warn_caller(
            f"{what} stopped before reaching tol, with a duality gap of {gap:.3g}. "
            f"Scale the features, lower C, or raise max_iter, max_time or tol.{advice}",
            ConvergenceWarning,
        )
