"""The self-tuning learner. Its stages are in stages.py."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.utils import check_random_state

from nbsgd._common.features import Matrix
from nbsgd._common.parameters import (
    ParameterError,
    check_number,
    check_option,
    check_shared_parameters,
)
from nbsgd._common.run import Run
from nbsgd._common.threads import single_threaded_blas
from nbsgd._data.dataset import Dataset
from nbsgd._data.table.reading import read_table
from nbsgd._model.fitted import Fitted
from nbsgd._objective.base import Objective
from nbsgd._objective.regression import AbsoluteError, Quantile, SquaredError
from nbsgd._selection.fold_path import UserArguments
from nbsgd._selection.scoring import Scoring
from nbsgd._selection.search_fit import TunedFit
from nbsgd._selection.streaming import AutoStream
from nbsgd._selection.tuning.progress import TuningMonitor
from nbsgd._selection.tuning.settings import Learners, TuningPlan, TuningSettings
from nbsgd._selection.tuning.stages import Tuning
from nbsgd._solvers.dual.problem import check_pairs_fit
from nbsgd._solvers.learner import Learner

_LOSSES = SquaredError.name, AbsoluteError.name, Quantile.name


@dataclass(frozen=True, eq=False)
class TuningLearner(Learner):
    """Tunes one of the `learners` to a table."""

    learners: Learners
    plan: TuningPlan
    given: UserArguments | None = None

    def check(self) -> None:
        check_shared_parameters(self.parameters)
        _ = self._budget, self._objective, Scoring(self.parameters["scoring"])

    @property
    def _objective(self) -> Objective:
        """A classifier's probabilities are the means of its classes' indicators."""
        loss = check_option("loss", self.parameters.get("loss", _LOSSES[0]), _LOSSES)
        quantile = self.parameters.get("quantile")
        if (loss == Quantile.name) == (quantile is None):
            raise ParameterError(
                f"loss='quantile' and a quantile go together, got loss={loss!r} and "
                f"quantile={quantile!r}. Pass both, or neither."
            )
        if quantile is None:
            return SquaredError() if loss == SquaredError.name else Quantile(0, 0.5)
        share = check_number(
            "quantile", quantile, low=0, high=1, open_low=True, open_high=True
        )
        return Quantile(0, share)

    @property
    def _budget(self) -> Any:
        budget = self.parameters["budget"]
        return check_number("budget", budget, low=1, integer=True, optional=True)

    def fit(self, data: Dataset, run: Run, start: Fitted | None = None) -> TunedFit:
        return self.tune(data, run)[0]

    def tune(self, data: Dataset, run: Run) -> tuple[TunedFit, Callable[[], Matrix]]:
        """Return the fit, and a function that gives its cross-fitted rows."""
        scoring = self.parameters["scoring"]
        settings = TuningSettings(
            self.learners,
            self.plan,
            self._objective,
            Scoring(scoring),
            scoring is not None,
            self._budget,
            run.max_time,
            int(check_random_state(self.parameters["random_state"]).randint(2**31 - 1)),
            run.n_threads,
            self.parameters["cv"],
            self.given or UserArguments(data.X, data.labels, {}, {}, True),
        )
        # Under a budget too, each pair of classes is calibrated.
        check_pairs_fit(data.schema.n_classes, data.n_rows)
        settings.scoring.warn_if_unweighted(data)
        with TuningMonitor(run) as monitor, single_threaded_blas():
            tuning = Tuning(settings, monitor)
            data = data._replace(X=read_table(data.X))
            fit = tuning.run(data)
        return fit, partial(tuning.cross_fitted_rows, fit, data.X)

    def update(self, chunk: Dataset, state: TunedFit | AutoStream | None) -> AutoStream:
        """Learn a chunk of a stream, which may go on from a fit."""
        budgeted, objective = self.learners.budgeted, self._objective
        if not isinstance(state, AutoStream):
            if not chunk.schema.n_classes:
                budgeted = budgeted.replace(
                    loss=objective.name, quantile=objective.quantile
                )
            state = AutoStream.begin(chunk, budgeted, self.draw_seed(2**63), state)
        elif not chunk.schema.n_classes and state.objective != objective:
            raise ParameterError(
                "loss and quantile cannot change during a stream. Set them back, or "
                "start a new model."
            )
        state.update(
            chunk, self.parameters["budget"] or "auto", self.parameters["n_threads"]
        )
        return state
