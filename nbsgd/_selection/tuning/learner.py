"""The self-tuning learner. Its stages are in stages.py."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.utils import check_random_state

from nbsgd._common.features import Matrix
from nbsgd._common.parameters import check_number, check_shared_parameters
from nbsgd._common.run import Run
from nbsgd._common.threads import single_threaded_blas
from nbsgd._data.dataset import Dataset
from nbsgd._data.table.reading import read_table
from nbsgd._model.fitted import Fitted
from nbsgd._selection.fold_path import UserArguments
from nbsgd._selection.scoring import Scoring
from nbsgd._selection.search_fit import TunedFit
from nbsgd._selection.streaming import AutoStream
from nbsgd._selection.tuning.progress import TuningMonitor
from nbsgd._selection.tuning.settings import Learners, TuningPlan, TuningSettings
from nbsgd._selection.tuning.stages import Tuning
from nbsgd._solvers.learner import Learner


@dataclass(frozen=True, eq=False)
class TuningLearner(Learner):
    """Tunes one of the `learners` to a table."""

    learners: Learners
    plan: TuningPlan
    given: UserArguments | None = None

    def check(self) -> None:
        check_shared_parameters(self.parameters)
        _ = self._budget, Scoring(self.parameters["scoring"])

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
            Scoring(scoring),
            scoring is not None,
            self._budget,
            run.max_time,
            int(check_random_state(self.parameters["random_state"]).randint(2**31 - 1)),
            run.n_threads,
            self.parameters["cv"],
            self.given or UserArguments(data.X, data.labels, {}, {}, True),
        )
        settings.scoring.warn_if_unweighted(data)
        with TuningMonitor(run) as monitor, single_threaded_blas():
            tuning, data = (
                Tuning(settings, monitor),
                data._replace(X=read_table(data.X)),
            )
            fit = tuning.run(data)
        return fit, partial(tuning.cross_fitted_rows, fit, data.X)

    def update(self, chunk: Dataset, state: TunedFit | AutoStream | None) -> AutoStream:
        """Learn a chunk of a stream, which may go on from a fit."""
        if not isinstance(state, AutoStream):
            budgeted, seed = self.learners.budgeted, self.draw_seed(2**63)
            state = AutoStream.begin(chunk, budgeted, seed, state)
        state.update(
            chunk, self.parameters["budget"] or "auto", self.parameters["n_threads"]
        )
        return state
