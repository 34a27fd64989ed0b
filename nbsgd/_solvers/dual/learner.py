"""An exact fit: pose the dual problems, solve them, and join them into one model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isinf
from time import perf_counter
from typing import Annotated, ClassVar

import numpy as np

from nbsgd._common.monitor import History, Monitor
from nbsgd._common.parameters import check_flag, check_number
from nbsgd._common.run import Run
from nbsgd._common.warning import warn_caller
from nbsgd._data.dataset import Dataset
from nbsgd._data.scaler import TargetScaler
from nbsgd._io.constraints import Array, Columns, Count, Positive, Range, Sizes
from nbsgd._io.fields import stored
from nbsgd._kernel.centring import scores_at
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._kernel.spec import KernelSpec
from nbsgd._model.fitted import Fitted
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._model.scoring import take_vectors
from nbsgd._objective.base import Objective
from nbsgd._objective.classification import Hinge
from nbsgd._objective.regression import EpsilonInsensitive
from nbsgd._solvers.dual.batches import WarmStart
from nbsgd._solvers.dual.definite import check_definite, without_gaps
from nbsgd._solvers.dual.problem import DualProblems
from nbsgd._solvers.dual.progress import HISTORY_KEYS, FitProgress, SolveProgress
from nbsgd._solvers.dual.settings import HARD_MARGIN_C, SolverSettings
from nbsgd._solvers.dual.solutions import Solutions
from nbsgd._solvers.dual.targets import warn_of_small_C
from nbsgd._solvers.dual.training import Training, unconverged_gap, warn_of_gap
from nbsgd._solvers.dual.warm_start import fold_start, warm_start
from nbsgd._solvers.learner import Learner


@stored("ExactFit", own_sizes=True)
@dataclass(frozen=True, eq=False)
class ExactFit(Fitted):
    """The solution at `C` on `n_rows` rows, with the solver's report.

    `objective_unit` is C times the summed weights, by which the objective is one of a
    mean loss. The nu problems have none.
    """

    C: Positive
    objective_unit: float | None
    n_rows: Count
    n_iter: Annotated[np.ndarray, Array(None, dtype=np.integer)]
    dual_gap: Annotated[float, Range(low=0, infinite=True)]
    has_converged: bool
    history: Annotated[History, Columns(*HISTORY_KEYS, "time")]

    @property
    def n_dual_steps(self) -> int:
        return int(self.n_iter.sum())

    def validate(self) -> None:
        super().validate()
        model, width = self.find(OneVsOne), self.schema.n_features
        if len(model.counts) != (self.schema.n_classes or 1):
            raise ValueError("n_support_ must have a count for each class")
        if len(self.n_iter) != len(model.intercept):
            raise ValueError("n_iter_ must have a count for each pair of classes")
        shape, n_rows = (len(model.support), width), self.n_rows
        if model.kernel.name == "precomputed":
            shape, n_rows = (0, 0), min(n_rows, width)
        Sizes().require("support_vectors_", model.vectors.shape, shape)
        if ((model.support < 0) | (model.support >= n_rows)).any():
            raise ValueError("support_ points outside the training rows")


@dataclass(frozen=True, eq=False)
class ExactLearner(Learner):
    """Solves an SVM for each pair of classes, or one regression.

    An `objective` with a box for its dual takes the place of the SVM's loss.
    """

    objective: Objective | None = None

    _has_objective_unit: ClassVar[bool] = True

    def check(self) -> None:
        _ = self.settings
        check_number("epsilon", self.parameters.get("epsilon", 0), low=0)
        for name in ("normalize_y", "probability"):
            check_flag(name, self.parameters.get(name, False))

    @cached_property
    def settings(self) -> SolverSettings:
        return SolverSettings.check(self.parameters)

    def fit(self, data: Dataset, run: Run, start: Fitted | None = None) -> ExactFit:
        training, scaler = self.pose(data, [self.parameters.get("C", 1.0)], run)
        problems, warm = training.problems, self._warm_start(start, training, scaler)
        with Monitor(run, HISTORY_KEYS) as monitor:
            progress = FitProgress(monitor, len(data.y))
            [solutions] = training.run(progress, run.n_threads, warm)
        history = monitor.history()
        if not check_definite(training.kernel, problems, solutions):
            solutions = Solutions.of(without_gaps(solutions))
            history["gap"] += inf
        if (gap := unconverged_gap(solutions, self.settings.tol)) is None:
            self._warn_of_unsuitable_C(problems, solutions)
        elif not run.asked_to_stop:
            advice = " With warm_start=True, another fit goes on from here."
            warn_of_gap(gap, "The solver", "" if run.is_nested else advice)
        return self._assemble(training, scaler, training.Cs[0], solutions, history)

    def path(
        self, data: Dataset, Cs: Sequence[float], run: Run, start: Fitted | None = None
    ) -> Iterator[tuple[Fitted, float]]:
        """Solve each C from the solution before it. No history is kept."""
        began = perf_counter()
        training, scaler = self.pose(data, Cs, run)
        progress = SolveProgress(Monitor(run, ["step"]))
        warm = self._warm_start(start, training, scaler)
        path = training.run(progress, run.n_threads, warm)
        # The pairs' times overlap on threads, so they only apportion the total.
        shares = np.array([each.measures["seconds"].sum() + 1e-9 for each in path])
        times = (perf_counter() - began) * shares / shares.sum()
        history = Monitor(run, HISTORY_KEYS).history()
        for C, solutions, seconds in zip(training.Cs, path, times, strict=True):
            progress.poll()
            yield self._assemble(training, scaler, C, solutions, history), seconds

    def pose(
        self, data: Dataset, Cs: Sequence[float], run: Run
    ) -> tuple[Training, TargetScaler]:
        """Return the problems at these Cs, and the targets' unit."""
        objective, scaler = self._objective(data), TargetScaler()
        if self.parameters.get("normalize_y"):
            mean, deviation = objective.typical_moments(data)
            has_intercept = self.settings.fit_intercept
            scaler = TargetScaler.standardising(mean, deviation or 1.0, has_intercept)
            data = data._replace(y=scaler.apply(data.y))
        settings = self.settings
        if data.schema.objects:
            settings = replace(settings, kernel="precomputed")
        gamma = resolve_gamma(
            self.parameters["gamma"],
            data.X,
            data.sample_weight,
            settings.kernel,
            warn=not run.is_nested,
            feature_names=data.schema.feature_names,
        )
        Cs = [HARD_MARGIN_C if isinf(C) else float(C) for C in Cs]
        problems = DualProblems(data, objective)
        return self._training(problems, settings, gamma, Cs), scaler

    def _objective(self, data: Dataset) -> Objective:
        if self.objective:
            return self.objective
        if data.schema.n_classes:
            return Hinge()
        return EpsilonInsensitive(float(self.parameters.get("epsilon", 0)))

    def _training(
        self,
        problems: DualProblems,
        settings: SolverSettings,
        gamma: float,
        Cs: list[float],
    ) -> Training:
        return Training(problems, settings, gamma, Cs)

    def _warm_start(
        self, start: Fitted | None, training: Training, scaler: TargetScaler
    ) -> WarmStart | None:
        """Use an earlier solution if it has a coefficient for each of these rows."""
        problems = training.problems
        if not (isinstance(start, ExactFit) and start.n_rows == len(problems.y)):
            return None
        model = start.find(OneVsOne)
        if len(model.counts) != len(problems.members):
            return None
        model = replace(model, coef=scaler.scaled(model)[0])
        if problems.weight[model.support].all():
            return warm_start(model, start.n_rows, start.C)
        return fold_start(model, problems, start.C)

    def _warn_of_unsuitable_C(
        self, problems: DualProblems, solutions: Solutions
    ) -> None:
        """Warn if the solutions show that C does not suit the data."""
        C, weight = self.parameters.get("C", 1.0), problems.weight[solutions.support]
        if isinf(C) and np.any(np.abs(solutions.coef) >= HARD_MARGIN_C * weight):
            warn_caller(
                "C=inf asks for a model without any loss, but this kernel has none on "
                f"these rows. The model is that of C={HARD_MARGIN_C:g}. Use a finite C."
            )
        if not self.parameters.get("normalize_y", True):
            warn_of_small_C(problems, C, solutions[0].loss)

    def _assemble(
        self,
        training: Training,
        scaler: TargetScaler,
        C: float,
        solutions: Solutions,
        history: History,
    ) -> ExactFit:
        problems = training.problems
        breaks_ties = bool(self.parameters.get("break_ties"))
        model = assemble(training.kernel, problems, solutions, breaks_ties)
        coef, intercept = scaler.unscaled(model)
        model = replace(model, coef=coef)
        if training.centre.nnz:
            intercept -= scores_at(training.centre, model.vectors, model.pair_coef)
        unit = C * float(problems.weight.sum())
        return ExactFit(
            replace(model, intercept=intercept),
            problems.data.schema,
            C=C,
            objective_unit=unit if self._has_objective_unit else None,
            n_rows=len(problems.y),
            n_iter=solutions.measures["step"].copy(),
            dual_gap=float(solutions.measures["gap"].sum()),
            has_converged=unconverged_gap(solutions, self.settings.tol) is None,
            history=history,
        )


def assemble(
    kernel: KernelSpec, problems: DualProblems, solved: Solutions, breaks_ties: bool
) -> OneVsOne:
    """Join the solutions of all pairs in LIBSVM's layout."""
    is_support = np.zeros(len(problems.y), bool)
    is_support[solved.support] = True
    kept = np.flatnonzero(is_support[problems.by_class])
    support = problems.by_class[kept].astype(np.int32)
    column_of = np.zeros(len(problems.y), np.intp)
    column_of[support] = np.arange(len(support))
    coef = np.zeros((max(1, len(problems.edges) - 2), len(support)))
    if problems.n_problems == 1:
        coef[0, column_of[solved.support]] = solved.coef
    else:
        row_of = (problems.pairs - [0, 1]).ravel()
        sides = 2 * solved.problem_of + (solved.coef > 0)
        coef[row_of[sides], column_of[solved.support]] = solved.coef
    return OneVsOne(
        kernel,
        take_vectors(kernel, problems.X, support),
        support,
        np.diff(kept.searchsorted(problems.edges)).astype(np.int32),
        coef,
        solved.measures["intercept"].copy(),
        breaks_ties,
    )
