"""Small pairs of classes go to the compiled core in batches, not one by one."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.dual.batch import MEASURES, PairBatch
from nbsgd._solvers.dual.plan import Batched, Values
from nbsgd._solvers.dual.problem import DualProblem, DualProblems
from nbsgd._solvers.dual.progress import SolveProgress
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.solutions import Part
from nbsgd._solvers.dual.source import KernelSource

# Gives the coefficients of an earlier fit for a numbered problem, and their C.
WarmStart: TypeAlias = Callable[[int, DualProblem], tuple[np.ndarray, float]]

_BATCH_VALUES = 1 << 18  # coefficients, over all Cs, between two progress records
_MIN_AT_ONCE = 16  # pairs, so that each thread has some
# If the first trial costs this many times what storing would, the others are skipped.
_CLEAR_EXCESS = 1.5


class Unfinished(NamedTuple):
    """A problem solved at the first `n_solved` Cs, and its last coefficients."""

    number: int
    n_solved: int = 0
    coef: np.ndarray | None = None


class Batches:
    """Solves the small pairs of a training set, and lists the problems that are left.

    `parts` has, for each C, what was solved.
    """

    def __init__(
        self,
        problems: DualProblems,
        source: KernelSource,
        settings: SolverSettings,
        Cs: Sequence[float],
        nu: float,
    ) -> None:
        self._problems, self._source, self._settings = problems, source, settings
        self._Cs, self._nu = Cs, nu
        self._sizes = np.diff(problems.edges)[problems.pairs].sum(axis=1)
        self.parts: list[list[Part]] = [[] for _ in Cs]
        self.left: list[Unfinished] = []

    def run(
        self,
        plan: Batched,
        progress: SolveProgress,
        n_threads: int,
        warm: WarmStart | None,
    ) -> None:
        """Solve the plan's pairs into `parts`, and list all others in `left`."""
        settings, is_left = self._settings, np.ones(len(self._sizes), bool)
        is_left[plan.pairs] = False
        self.left = list(map(Unfinished, np.flatnonzero(is_left).tolist()))

        def solve(pairs: np.ndarray, values: Values) -> float:
            """Return the work that it took, in multiply-adds."""
            n_rows = int(self._sizes[pairs].max())
            step = max(_MIN_AT_ONCE, _BATCH_VALUES // (n_rows * len(self._Cs)))
            with ThreadPool(min(n_threads, plan.max_threads)) as pool:
                grams, index = self._source.batch_grams(
                    values, n_rows, pool, progress.poll
                )
                batch = PairBatch(
                    grams,
                    pool,
                    self._Cs,
                    settings.tol,
                    settings.fit_intercept,
                    self._nu,
                )
                for first in range(0, len(pairs), step):
                    self._solve(batch, index, pairs[first:][:step], progress, warm)
            return sum(gram.work_done for gram in grams)

        if len(plan.trials):
            work, n_tried = solve(plan.trials[:1], "computed"), 1
            if work <= _CLEAR_EXCESS * plan.trial_work[0]:
                work += solve(plan.trials[1:], "computed")
                n_tried = len(plan.trials)
            storing_pays = work > plan.trial_work[:n_tried].sum()
            others = np.setdiff1d(plan.pairs, plan.trials[:n_tried])
            solve(others, "pairs" if storing_pays else "computed")
        elif len(plan.pairs):
            solve(plan.pairs, plan.values)

    def record_unsolved(self, indices: np.ndarray, progress: SolveProgress) -> None:
        """Leave these pairs at w = 0, whose measures need only the classes' weights."""
        problems, has_intercept = self._problems, self._settings.fit_intercept
        totals = np.add.reduceat(
            problems.weight[problems.by_class], problems.edges[:-1]
        )
        positive, negative = totals[problems.pairs[indices]].T
        measures = np.zeros(len(indices), MEASURES)
        measures["loss"], measures["violation"] = positive + negative, 1 + has_intercept
        if has_intercept:
            measures["intercept"] = np.sign(positive - negative)
            measures["loss"] = 2 * np.minimum(positive, negative)
        for parts, C in zip(self.parts, self._Cs, strict=True):
            measures["objective"] = measures["gap"] = C * measures["loss"]
            counts = np.zeros_like(indices)
            parts.append(
                Part(indices, measures.copy(), counts, counts[:0], np.zeros(0))
            )
            progress.finish_many(measures, counts[:0])

    def _solve(
        self,
        batch: PairBatch,
        gram_index: np.ndarray,
        indices: np.ndarray,
        progress: SolveProgress,
        warm: WarmStart | None,
    ) -> None:
        problems, sizes = self._problems, self._sizes[indices]
        starts = np.concatenate([[0], sizes.cumsum()])
        rows, signs = problems.pair_rows(indices)
        start, start_C = np.zeros(len(rows)), np.full(len(indices), self._Cs[0])
        if warm is not None:
            for index, span in enumerate(pairwise(starts)):
                problem = problems.problem(indices[index], self._settings)
                coef, C = warm(int(indices[index]), problem)
                if not self._nu:  # the core scales a start to meet nu
                    coef, start_C[index] = problem.feasible(coef, C), C
                start[slice(*span)] = coef
        limit = 0 if progress.poll() else self._settings.step_limit(int(sizes.max()))
        coefs, measures, n_solved = batch.solve(
            starts,
            gram_index[rows],
            signs * problems.weight[rows],
            start,
            start_C,
            limit,
        )
        for index, coef in enumerate(coefs):
            kept, solved = np.flatnonzero(coef), n_solved > index
            counts = np.diff(kept.searchsorted(starts))[solved]
            part = Part(
                indices[solved], measures[index, solved], counts, rows[kept], coef[kept]
            )
            self.parts[index].append(part)
            progress.finish_many(part.measures, part.support)
        for pair in np.flatnonzero(n_solved < len(self._Cs)):
            done = int(n_solved[pair])
            last = coefs[done - 1, starts[pair] : starts[pair + 1]].copy()
            self.left.append(
                Unfinished(int(indices[pair]), done, last if done else None)
            )
