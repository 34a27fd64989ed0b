"""Pose the nu problems that the batches leave, for the search of nu_search.py."""

from collections.abc import Iterator
from dataclasses import replace
from math import exp

import numpy as np

from nbsgd._common.warning import warn_caller
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._solvers.dual.batches import Unfinished, WarmStart
from nbsgd._solvers.dual.dual_solver import DualSolver
from nbsgd._solvers.dual.nu_search import MarginSearch, SharedSteps, TubeSearch
from nbsgd._solvers.dual.problem import ROUNDING, DualPoint, DualProblem
from nbsgd._solvers.dual.progress import SolveProgress
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.solutions import Solution, Solutions
from nbsgd._solvers.dual.training import Training

_MIN_REPORTED = 2000  # rows; a smaller pair gets one record in the history
# A large pair's first C comes from loose solves on 1/16, then 1/8, of its rows.
_SUBSAMPLE_STEPS = (16, 8)
_MIN_SAMPLED, _MIN_SAMPLED_OF_A_CLASS = 8000, 400


class NuTraining(Training):
    """The pairs of a nu classification, or a nu regression."""

    def run(
        self, progress: SolveProgress, n_threads: int, warm: WarmStart | None = None
    ) -> list[Solutions]:
        self._least_nus = [0.0]  # of the pairs, which may be on several threads
        solutions = super().run(progress, n_threads, warm)
        if (least_nu := max(self._least_nus)) and progress.detailed:
            warn_caller(
                f"Classes overlap too much for a clear margin at nu={self.nu:g}, so "
                f"those were solved with nu up to {least_nu:.3g}. Raise nu above "
                "that, or use a more flexible kernel or a lower tol."
            )
        return solutions

    def _solve(
        self,
        task: Unfinished,
        settings: SolverSettings,
        pool: ThreadPool,
        progress: SolveProgress,
        warm: WarmStart | None,
    ) -> Iterator[tuple[int, Solution]]:
        problem = self.problems.problem(task.number, settings)
        start = warm(task.number, problem)[0] if warm else None
        steps = SharedSteps(progress)
        steps.detailed &= self.problems.n_problems == 1 or len(problem) >= _MIN_REPORTED
        solver = DualSolver(problem, self._source, settings, pool, steps)
        if self.problems.classes is None:
            tube = TubeSearch(solver, steps, self.nu)
            yield 0, tube.run(tube.first_point(start, self.Cs[0]))[1]
            return
        if self.nu <= _largest_for(problem) * (1 + ROUNDING):
            yield 0, self._search_margin(solver, steps, pool, start)[1]
            return
        # The class weights make nu infeasible. So find C without them, and then solve
        # at that C with them.
        factors = np.asarray(self.problems.class_weight)[
            self.problems.y[problem.positions]
        ]
        lower, upper = problem.lower / factors, problem.upper / factors
        plain = replace(problem, lower=lower, upper=upper)
        first = DualSolver(plain, self._source, settings, pool, steps)
        C = self._search_margin(first, steps, pool, None)[0].C
        yield 0, steps.solve(solver, problem.origin(C), settings)[1]

    def _search_margin(
        self,
        solver: DualSolver,
        steps: SharedSteps,
        pool: ThreadPool,
        start: np.ndarray | None,
    ) -> tuple[DualPoint, Solution]:
        nu = min(self.nu, _largest_for(solver.problem))  # a fold may allow a bit less
        search = MarginSearch(solver, steps, nu)
        guess = None
        if start is None:
            guess, search.decay_rate = self._guess(solver, nu, pool)
        found = search.run(search.first_point(start, guess))
        self._least_nus.append(search.nu_at_limit)
        return found

    def _guess(
        self, solver: DualSolver, nu: float, pool: ThreadPool
    ) -> tuple[float | None, float]:
        """Guess C, and -d nu / d ln C there. A small pair has no guess.

        From one sample to one twice as large, C goes about half the way to all rows'.
        """
        problem, settings = solver.problem, solver.settings
        n_fewer = min(np.count_nonzero(problem.upper), np.count_nonzero(problem.lower))
        if len(problem) < _MIN_SAMPLED or n_fewer < _MIN_SAMPLED_OF_A_CLASS:
            return None, 0.0
        Cs: list[float] = []
        for step in _SUBSAMPLE_STEPS:
            steps = SharedSteps(solver.progress.follower())
            sample = DualSolver(
                _subsample(problem, step), self._source, settings, pool, steps
            )
            search = MarginSearch(sample, steps, nu)
            Cs.append(exp(search.estimate(search.first_point(None, *Cs))))
        return Cs[1] * min(max(Cs[1] / Cs[0], 1), exp(1)), search.decay_rate


def largest_nu(first: float, second: float) -> float:
    """Return the most that nu can be for two classes of these total weights."""
    return float(2 * min(first, second) / (first + second))


def _subsample(problem: DualProblem, step: int) -> DualProblem:
    """Keep a random 1/`step` of each class, reweighted to the class's total."""
    generator, bound = np.random.RandomState(0), problem.upper + problem.lower
    kept = np.zeros(len(problem))
    for side in (bound > 0, bound < 0):
        rows = generator.permutation(np.flatnonzero(side))[::step]
        kept[rows] = bound[rows] * (bound[side].sum() / bound[rows].sum())
    rows = np.flatnonzero(kept)
    return replace(
        problem,
        positions=problem.positions[rows],
        target=problem.target[rows],
        lower=np.minimum(kept[rows], 0),
        upper=np.maximum(kept[rows], 0),
    )


def _largest_for(problem: DualProblem) -> float:
    return largest_nu(problem.upper.sum(), -problem.lower.sum())
