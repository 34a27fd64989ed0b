"""Large models from the dual problem, where that is cheaper than growing them.

Refinement costs the cube of the vectors, and a dual solver only their product with the
rows. It needs the rows in this process, and a solution whose support roughly fits the
budget.
"""

import math

import numpy as np

from nbsgd._common.memory import affordable, require_memory
from nbsgd._common.monitor import Monitor
from nbsgd._data.dataset import Dataset
from nbsgd._objective.classification import class_codes
from nbsgd._solvers.dual.problem import DualProblems
from nbsgd._solvers.dual.progress import SolveProgress
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.training import Training
from nbsgd._solvers.primal.cholesky import Cholesky
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.refine.coefficients import CoefficientSolver
from nbsgd._solvers.refine.crammer_singer import ChunkDual
from nbsgd._solvers.refine.evaluation import Evaluation
from nbsgd._solvers.refine.row_sums import LocalSums, Query
from nbsgd._solvers.refine.sizing import exact_work, least_gain

# A dual solution may have this many times the vectors allowed. Those that are then
# dropped have the least coefficients, and cost little.
_OVERSIZE = 1.5
_CHUNKS = 5
# After pruning, a further chunk only swaps support vectors. That is done once, and only
# if the loss of the rows outside the support exceeds this many loss units.
_MIN_SWAP_LOSS = 4
_SPARE_ROWS = 3  # in the first chunk, for each row of non-zero gradient
# The first chunk's share of highest-loss rows. The rest is random, because a model of
# misclassified rows alone would invert the decision boundary.
_HARD_SHARE = 0.8
_LARGEST_GAP = 0.1  # of the objective; beyond it, refinement goes on
_TOL = 1e-3  # LIBSVM's
_CACHE_BYTES = 1 << 28


class ExactRoute:
    """Offers the dual's solutions, pruned to `cap` vectors, to the incumbent.

    Each solver returns its dual objective, which is a lower bound on the primal.
    """

    def __init__(self, solver: CoefficientSolver, cap: int, stage: str) -> None:
        self.solver, self.cap, self.stage = solver, cap, stage
        self.problem, self.pool = solver.problem, solver.pool
        self.is_capped = False  # whether pruning cost more than one loss unit
        self._is_pruned = False
        is_definite = self.problem.space.spec.is_definite
        objective = self.problem.objective
        # Only the ridge's targets share their work and their support.
        is_joint = objective.n_targets == 1 or objective.is_quadratic
        self._is_available = is_definite and is_joint and objective.has_quadratic_dual

    def try_within(self, limit: float, evaluation: Evaluation) -> bool:
        """Solve, once, if the work is below `limit`. Return whether the fit is done."""
        sums, incumbent = self.solver.sums, self.solver.incumbent
        if (
            not (isinstance(sums, LocalSums) and self._is_available)
            or incumbent.stopped
        ):
            return False
        if not self._work(evaluation) < limit:
            return False
        self._is_available, before = False, incumbent.objective
        self.solver.forget()
        self.sums, self.data = sums, sums.data
        if self.problem.objective.is_quadratic:
            lower_bound = self._solve_ridge()
        elif self.problem.n_outputs > 1:
            lower_bound = self._solve_in_chunks(evaluation)
        else:
            lower_bound = self._solve_by_smo(evaluation)
        if self._is_pruned:
            return incumbent.objective < before
        # At a very large C, the dual solvers can stop with a large duality gap.
        gap = incumbent.objective - lower_bound
        return gap <= _LARGEST_GAP * self.problem.reducible(incumbent.objective)

    def _work(self, evaluation: Evaluation) -> float:
        """Estimate the dual's work: infinite if its support would exceed the cap."""
        problem, work = self.problem, exact_work(self.problem, evaluation)
        if problem.objective.is_quadratic:  # every row is a vector
            factor_work = problem.n_rows**3 / 2  # in float64
            return work + factor_work if problem.n_rows <= self.cap else math.inf
        max_size = self.cap * (_OVERSIZE if problem.n_outputs > 1 else 1)
        return work if evaluation.n_violators <= max_size else math.inf

    def _solve_in_chunks(self, evaluation: Evaluation) -> float:
        """Chunking: solve on a working set, and swap non-support rows for violators."""
        problem, incumbent = self.problem, self.solver.incumbent
        float32, intercept = self.solver.state.float32, evaluation.model.intercept
        max_size = int(_OVERSIZE * self.cap)
        size = min(_SPARE_ROWS * (evaluation.n_with_gradient + 1), max_size)
        _, ranked = self._sweep(evaluation.model, float32)
        hard, easy = np.split(ranked, [int(_HARD_SHARE * size)])
        rows = np.r_[hard, self.sums.rng.permutation(easy)][:size]
        coef = np.zeros((len(rows), problem.n_outputs))
        for n_done in range(_CHUNKS):
            _require_matrices(1, len(rows))
            dual = ChunkDual(self.sums, rows, coef, intercept, float32)
            self._is_pruned = dual.solve(self.cap, incumbent)
            model, lower_bound = dual.model(), problem.lam * dual.value
            rows, coef = rows[dual.support], dual.coef[dual.support]
            left_out, ranked = self._sweep(model, float32, without=rows)
            loss = left_out + problem.lam * dual.support_loss
            objective = self._record(model, dual.squared_norm, loss)
            del dual  # frees its matrix before the next is made
            self.is_capped = self._is_pruned and left_out > problem.loss_unit
            should_swap = n_done == 0 and left_out > _MIN_SWAP_LOSS * problem.loss_unit
            if self._is_pruned and not should_swap:
                break
            if left_out <= least_gain(problem, objective) or incumbent.stopped:
                break
            size, intercept = min(max(size, 2 * len(rows)), max_size), model.intercept
            rows = np.r_[rows, ranked][:size]
            coef = np.pad(coef, [(0, len(rows) - len(coef)), (0, 0)])
        return lower_bound

    def _solve_ridge(self) -> float:
        """Solve (K + 1/C) c + b = y, with sum c = 0 if there is an intercept b."""
        data, space = self.data, self.problem.space
        vectors = space.store(data.select(data.X))
        _require_matrices(2, vectors.shape[0])
        gram = space.gram(vectors, self.pool)
        ridge = 1 / data.select(self.problem.bounds(data))
        gram.flat[:: len(gram) + 1] += ridge
        right = np.array([*data.select(data.columns_of_y).T, np.ones(len(gram))])
        for_y, [for_one] = np.split(Cholesky(gram, 0, self.pool).solve(right), [-1])
        intercept = for_y.sum(1) / for_one.sum() * self.problem.settings.fit_intercept
        coef = for_y - np.outer(intercept, for_one)
        self._offer(Iterate(vectors, coef, intercept))
        return self.problem.lam * float(np.vdot(coef, right[:-1])) / 2

    def _solve_by_smo(self, evaluation: Evaluation) -> float:
        data, space, settings = self.data, self.problem.space, self.problem.settings
        bounds = self.problem.bounds(data)
        weighted = Dataset.of(data.X, data.y, bounds / bounds.max(), data.schema)
        if settings.objective.is_classification:
            weighted = weighted._replace(y=class_codes(data.y))
        problems = DualProblems(weighted, settings.objective)
        training = Training(
            problems, self._smo_settings(evaluation), space.spec.gamma, [bounds.max()]
        )
        run = self.solver.incumbent.monitor.run.nested()
        progress = SolveProgress(Monitor(run, ["step"]))
        [[solution]] = training.run(progress, self.pool.size)
        vectors = space.store(data.X[solution.status.support])
        # The exact solver's linear kernel has a centre of its own.
        intercept = np.array([solution.intercept])
        if training.centre.nnz:
            intercept -= training.centre @ (solution.coef @ vectors)
        model = Iterate(vectors, solution.coef[None], intercept)
        vectors = (model := space.to_solver(model)).vectors
        lower_bound = self.problem.lam * (
            solution.status.objective - solution.status.gap
        )
        self._is_pruned = model.size > self.cap
        if not self._is_pruned:
            self._offer(model)
            return lower_bound
        kept = np.sort(np.argsort(-np.abs(solution.coef), kind="stable")[: self.cap])
        values = space.product(vectors[kept], vectors, model.coef, self.pool)
        coef = space.interpolate(vectors[kept], values, self.pool)
        objective = self._offer(Iterate(vectors[kept], coef, model.intercept))
        self.is_capped = objective - lower_bound > self.problem.loss_unit
        return lower_bound

    def _smo_settings(self, evaluation: Evaluation) -> SolverSettings:
        settings = self.problem.settings
        n_vectors = evaluation.n_violators + evaluation.model.size
        return SolverSettings(
            kernel=settings.kernel,
            degree=settings.degree,
            coef0=settings.coef0,
            fit_intercept=settings.fit_intercept,
            screening="auto",
            shrinking=True,
            tol=_TOL * self.problem.y_spread,
            cache_bytes=affordable(_CACHE_BYTES),
            max_iter=self.solver.plan.smo_steps_per_vector * n_vectors,
        )

    def _sweep(
        self, model: Iterate, float32: bool, without: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        """Return the loss, and the rows' indices in descending order of loss."""
        data = self.data
        if without is not None:
            data = data._replace(chosen=np.setdiff1d(data.rows, without))
        sums = LocalSums(self.problem, data, self.pool, self.sums.rng)
        return sums.sweep(Query(model, 1.0, float32)).loss, sums.ranked_rows()

    def _offer(self, model: Iterate) -> float:
        """Measure a model on all rows, record it, and return its objective."""
        norm = self.problem.space.squared_norm(model, self.pool)
        return self._record(model, norm, self._sweep(model, float32=False)[0])

    def _record(self, model: Iterate, squared_norm: float, loss: float) -> float:
        objective = self.problem.lam / 2 * squared_norm + loss
        self.solver.incumbent.offer(model, objective, loss)
        self.sums.n_visited += self.problem.n_rows
        self.solver.record(self.stage)
        return objective


def _require_matrices(count: int, size: int) -> None:
    what = f"Solving on {size:,} rows"
    require_memory(count * 8.0 * size**2, what, "Lower budget or max_budget.")
