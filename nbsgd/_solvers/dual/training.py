"""Solve all problems of a training set at all values of C, on threads."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from nbsgd._common.warning import warn_caller
from nbsgd._common.workers import thread_map
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._kernel.centring import centred, far_centre
from nbsgd._kernel.spec import KernelSpec
from nbsgd._solvers.dual.batches import Batches, Unfinished, WarmStart
from nbsgd._solvers.dual.dual_solver import DualSolver
from nbsgd._solvers.dual.grams import kernel_source
from nbsgd._solvers.dual.path import trace
from nbsgd._solvers.dual.plan import Shape, plan_fit
from nbsgd._solvers.dual.problem import DualProblems, check_pairs_fit
from nbsgd._solvers.dual.progress import SolveProgress
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.solutions import Solution, Solutions


class Training:
    """A training set with its kernel, ready to be solved at ascending `Cs`.

    The solutions' intercepts are those of rows from which `centre` is subtracted.
    The subclasses that take a `nu` replace only `_solve`, for one problem.
    """

    _sums_to_zero = True  # only then may a linear kernel's rows be centred

    def __init__(
        self,
        problems: DualProblems,
        settings: SolverSettings,
        gamma: float,
        Cs: Iterable[float],
        nu: float = 0.0,
    ) -> None:
        self.problems, self.settings, self.nu = problems, settings, nu
        self.kernel = KernelSpec(
            settings.kernel, gamma, settings.degree, settings.coef0
        )
        self.Cs = [float(C) for C in Cs]
        check_pairs_fit(len(problems.members), len(problems.present), len(self.Cs))
        centres = settings.fit_intercept and self._sums_to_zero
        self.centre = sparse.csr_array((1, problems.X.shape[1]))
        if centres and self.kernel.name == "linear":
            self.centre = far_centre(problems.X, problems.present)
        if self.centre.nnz:
            data = problems.data._replace(X=centred(problems.X, self.centre))
            problems = DualProblems(data, problems.objective)
        self._source = kernel_source(
            problems, self.kernel, self.Cs[-1], has_intercept=centres
        )
        shape = Shape(
            np.diff(problems.edges),
            problems.pairs,
            self._source.cost,
            settings.cache_bytes,
            len(self.Cs),
            settings.screening not in ("auto", None),
        )
        self._plan = plan_fit(shape)

    def run(
        self, progress: SolveProgress, n_threads: int, warm: WarmStart | None = None
    ) -> list[Solutions]:
        """Return, for each C, the solution of each problem."""
        batches = Batches(self.problems, self._source, self.settings, self.Cs, self.nu)
        batches.run(self._plan.batched, progress, n_threads, warm)
        found = self._solve_singly(batches.left, progress, n_threads, warm)
        skipped = [each.number for each in batches.left if each.number not in found[-1]]
        if skipped:
            batches.record_unsolved(np.array(skipped, np.intp), progress)
        return list(map(Solutions.join, batches.parts, found))

    def _solve_singly(
        self,
        tasks: list[Unfinished],
        progress: SolveProgress,
        n_threads: int,
        warm: WarmStart | None,
    ) -> list[dict[int, Solution]]:
        """Return, for each C, the solutions of these problems by their numbers."""
        found: list[dict[int, Solution]] = [{} for _ in self.Cs]
        if not tasks:
            return found
        plan, problems, follower = self._plan, self.problems, progress.follower()
        n_at_once = plan.n_at_once if len(tasks) >= plan.n_at_once else 1
        watcher = progress if n_at_once == 1 else follower
        class_bytes = plan.class_bytes if len(tasks) > 1 else 0
        # The cache's size can change a rounding, so it must not follow the threads.
        cache_bytes = (self.settings.cache_bytes - class_bytes) // n_at_once
        settings = replace(self.settings, cache_bytes=cache_bytes)
        # Round-robin order: pairs of equal sum have no class in common, so they seldom
        # wait for a class's lock.
        rounds = problems.pairs.sum(axis=1) % len(problems.members)
        tasks = sorted(tasks, key=lambda each: rounds[each.number])
        pool = ThreadPool(n_threads if plan.is_threaded and n_at_once == 1 else 1)

        def solve(task: Unfinished) -> Iterable[tuple[int, Solution]]:
            is_untouched = warm is None and not task.n_solved
            if is_untouched and problems.n_problems > 1 and watcher.poll():
                return ()  # even a solve of no steps takes too long for many pairs
            if n_at_once == 1:
                return self._solve(task, settings, pool, watcher, warm)
            return list(self._solve(task, settings, ThreadPool(1), watcher, warm))

        with (
            pool,
            self._source.sharing_classes(class_bytes, pool, watcher.poll),
            thread_map(solve, tasks, min(n_threads, n_at_once)) as results,
            follower.token,
        ):
            for task, solutions in zip(tasks, results, strict=True):
                for C_index, solution in solutions:
                    found[C_index][task.number] = solution
                    progress.finish(solution.status)
        return found

    def _solve(
        self,
        task: Unfinished,
        settings: SolverSettings,
        pool: ThreadPool,
        progress: SolveProgress,
        warm: WarmStart | None,
    ) -> Iterator[tuple[int, Solution]]:
        """Yield one problem's solutions, each with its index among the Cs."""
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
