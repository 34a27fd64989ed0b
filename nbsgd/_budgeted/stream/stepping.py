"""The part of a stream that takes its rows as they come: checks, model and history."""

from typing import Any, Self

import numpy as np

from nbsgd._budgeted.primal.feature_space import FeatureSpace, Model
from nbsgd._budgeted.primal.problem import check_step_size
from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.primal.state import FittedState, Predictor, Tally
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.sgd.run import SGDRun
from nbsgd._budgeted.stream.far_rows import fit_far_rows, needs_far_rows, with_far_rows
from nbsgd._budgeted.stream.frame import Frame
from nbsgd._budgeted.stream.held import HeldRows, part
from nbsgd._budgeted.stream.records import StreamLog
from nbsgd._budgeted.stream.spans import EndlessRun
from nbsgd._common.threads import single_threaded_blas
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._kernel.precision import is_near_centre, steps_suit_single


class SteppingStream:
    """SGD, and the averaged model that is worked out when it is asked for.

    Its steps use float32 for as long as the space allows that.
    """

    def __init__(self, sgd: EndlessRun, log: StreamLog) -> None:
        self.sgd, self.log, self.far = sgd, log, HeldRows()
        self._published: tuple[tuple[int, ...], Predictor] | None = None

    @property
    def settings(self) -> BudgetedSettings:
        return self.sgd.settings

    @property
    def frame(self) -> Frame:
        return self.sgd.frame

    @property
    def space(self) -> FeatureSpace:
        return self.sgd.frame.space

    @property
    def learner(self) -> SGDRun:
        return self.sgd.run

    def retune(self, settings: BudgetedSettings) -> Self:
        """Go on under other settings. The kernel and the scaling must be the same."""
        is_same, self.sgd.settings = settings == self.settings, settings
        if not is_same:
            if settings.beta_fraction is None:
                self.sgd.beta = settings.beta
            self.sgd.keep_budget(renew=True)
            self._published = None
        return self

    def check(self, table: TrainingRows) -> np.ndarray:
        """Refuse rows that would overflow, and return the solver's targets."""
        space = self.space
        space.spec.largest_diagonal(space.kernel(single=False), table.X, table.chosen)
        if table.weights is not None and self.settings.alpha is None:
            check_step_size(self.settings.C * table.weights.max(initial=1.0))
        return self.frame.scaling.apply(table.targets)

    @property
    def predictor(self) -> Predictor:
        """The averaged model, as of the last refresh."""
        version = self.sgd.version
        if self._published is None or self._published[0] != version:
            with single_threaded_blas():
                self._published = version, self.frame.publish(self._average())
        return self._published[1]

    @property
    def fitted(self) -> FittedState:
        return self.fitted_with(self.predictor)

    def fitted_with(self, predictor: Predictor) -> FittedState:
        """The fitted state, around any model."""
        sgd, progress = self.sgd, self.learner.descent.export_state()
        weight, y_max = progress["total_weight"], progress["y_max"]
        tally = Tally(sgd.step, 1, weight, sgd.lam, y_max, sgd.beta)
        scaling, history = self.frame.scaling, self.log.history
        return FittedState(self.settings, predictor, scaling, tally, history)

    def remember(self, predictor: Predictor) -> None:
        """Take a stored model for the present average."""
        self._published = self.sgd.version, predictor

    def _average(self) -> Model:
        model, frame = self.sgd.average(), self.frame
        if not (
            self.far.n_rows and model.size and needs_far_rows(self.settings, frame)
        ):
            return model
        far, rate = self._scaled(self.far.table()), self.learner.rules.rate
        return fit_far_rows(model, far, self.settings.loss, rate, frame)

    def _scaled(self, table: TrainingRows) -> TrainingRows:
        return table._replace(targets=self.frame.scaling.apply(table.targets))

    def _count_suitable(self, table: TrainingRows, rows: Rows, targets: Any) -> int:
        """The number of rows before the first that needs more than the precision."""
        space = self.space
        if not space.allows_single:
            return table.n_rows
        if not rows.single:
            return 0
        suits = is_near_centre(space.kernel(single=False), rows, table.chosen)
        suits &= steps_suit_single(np.abs(table.select(targets)) + 1)
        weights = 1 if table.weights is None else table.select(table.weights)
        suits &= steps_suit_single(self.learner.rules.rate * weights)
        return len(suits) if suits.all() else int(suits.argmin())

    def _close_span(self) -> None:
        sgd = self.sgd
        if sgd.step > sgd.run.span_start:
            with single_threaded_blas():
                self.log.record(sgd.step, **sgd.run.take_record(sgd.lam, ThreadPool(1)))
                sgd.close_span()
        else:
            sgd.begin_span()

    def _hold_far_rows(self, table: TrainingRows, first: int, end: int) -> None:
        if needs_far_rows(self.settings, self.frame):
            far = with_far_rows(self.far, part(table, first, end), self.frame)
            if far is not self.far:
                self.far, self._published = far, None
