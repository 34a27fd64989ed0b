"""The learners in which a share `nu` of the rows takes the place of C or epsilon."""

from typing import Any, ClassVar

import numpy as np

from nbsgd._common.parameters import ParameterError, check_number
from nbsgd._common.run import Run
from nbsgd._common.warning import warn_caller
from nbsgd._data.dataset import Dataset
from nbsgd._model.fitted import Fitted
from nbsgd._solvers.dual.learner import ExactFit, ExactLearner
from nbsgd._solvers.dual.nu import NuTraining, largest_nu
from nbsgd._solvers.dual.one_class import OneClassTraining
from nbsgd._solvers.dual.problem import ROUNDING, DualProblems
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.training import Training


class NuLearner(ExactLearner):
    """Nu classification and regression."""

    _has_objective_unit = False
    _training_kind: ClassVar[type[Training]] = NuTraining

    def check(self) -> None:
        check_number("nu", self.parameters["nu"], low=0, open_low=True, high=1)
        super().check()

    def fit(self, data: Dataset, run: Run, start: Fitted | None = None) -> ExactFit:
        if data.schema.n_classes:
            self._check_feasible(data)
        return super().fit(data, run, start)

    def adapt_to_cell(self, data: Dataset) -> tuple[dict[str, Any], Dataset]:
        if data.schema.class_weight is None:
            return {}, data
        totals = np.bincount(data.y, data.sample_weight) * data.schema.class_weight
        # Above this no solution exists, and near it the rarest class is all errors.
        feasible, nu = largest_nu(totals.min(), totals.max()), self.parameters["nu"]
        return {"nu": min(nu, max(nu, 0.5) * feasible)}, data

    def _training(
        self,
        problems: DualProblems,
        settings: SolverSettings,
        gamma: float,
        Cs: list[float],
    ) -> Training:
        nu = float(self.parameters["nu"])
        return self._training_kind(problems, settings, gamma, Cs, nu)

    def _check_feasible(self, data: Dataset) -> None:
        """Refuse an infeasible nu, unless only the class weights make it so."""
        nu, totals = self.parameters["nu"], np.bincount(data.y, data.weight)
        weighted, plain = (
            largest_nu(each.min(), each.max()) * (1 + ROUNDING)
            for each in (totals, totals / np.asarray(data.schema.class_weight))
        )
        if nu > max(weighted, plain):
            raise ParameterError(
                f"The specified nu is infeasible: with these classes it must be in "
                f"(0, {_rounded_down(max(weighted, plain))}], twice the smallest "
                f"class's share of a pair, got {nu!r}. Lower nu, or set "
                "class_weight='balanced'."
            )
        if nu > weighted:
            warn_caller(
                f"class_weight leaves only nu in (0, {_rounded_down(weighted)}] "
                f"feasible. Where nu={nu:g} is not, C is found without the class "
                "weights and then multiplied by them, so nu bounds no share."
            )


class OneClassLearner(NuLearner):
    """Novelty detection. It ignores y."""

    _training_kind = OneClassTraining


def _rounded_down(limit: float) -> str:
    """Write four digits of a limit, such that the number written is within it."""
    last_digit = 10 ** (np.floor(np.log10(limit)) - 3)
    return f"{np.floor(limit / last_digit) * last_digit:.4g}"
