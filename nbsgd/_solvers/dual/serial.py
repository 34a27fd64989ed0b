"""Problems that are not points of a path in C: those of nu, and of one class.

They are solved with shrinking, but without screening.
"""

import numpy as np

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._kernel.spec import KernelSpec
from nbsgd._solvers.dual.batches import WarmStart
from nbsgd._solvers.dual.grams import kernel_source
from nbsgd._solvers.dual.problem import DualProblem, DualProblems
from nbsgd._solvers.dual.progress import SolveProgress
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.solutions import Solution, Solutions
from nbsgd._solvers.dual.training import Training

ROUNDING = 1e-12  # the relative error allowed for in a sum of coefficients

_MIN_THREADED_ROWS = 400


class SerialTraining(Training):
    """Solves its problems one after the other, each for a share `nu` of the weight."""

    _sums_to_zero = True  # only then may a linear kernel's rows be centred

    def __init__(
        self,
        problems: DualProblems,
        settings: SolverSettings,
        gamma: float,
        C: float,
        nu: float,
    ) -> None:
        self.problems, self.settings, self.Cs, self.nu = problems, settings, [C], nu
        self.kernel = KernelSpec(
            settings.kernel, gamma, settings.degree, settings.coef0
        )
        problems.check_memory(1)
        self._source = kernel_source(
            problems, self.kernel, C, has_intercept=self._sums_to_zero
        )

    def run(
        self, progress: SolveProgress, n_threads: int, warm: WarmStart | None = None
    ) -> list[Solutions]:
        solutions = []
        is_large = len(self.problems.present) >= _MIN_THREADED_ROWS
        with ThreadPool(n_threads if is_large else 1) as pool:
            for index in range(self.problems.n_problems):
                problem = self._problem(index)
                start = warm(index, problem)[0] if warm else None
                solutions.append(self._solve_one(problem, start, pool, progress))
                progress.finish(solutions[-1].status)
        return [Solutions.of(solutions)]

    def _problem(self, index: int) -> DualProblem:
        return self.problems.problem(index, self.settings)

    def _solve_one(
        self,
        problem: DualProblem,
        start: np.ndarray | None,
        pool: ThreadPool,
        progress: SolveProgress,
    ) -> Solution:
        raise NotImplementedError


def take_in_order(amounts: np.ndarray, total: float) -> np.ndarray:
    """Take all of the first `amounts` and a part of the next, to make up `total`."""
    before = np.concatenate([[0], np.cumsum(amounts[:-1])])
    left, slack = total - before, ROUNDING * total
    return np.where(left >= amounts - slack, amounts, left) * (left > slack)
