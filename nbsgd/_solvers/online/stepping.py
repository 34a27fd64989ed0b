"""The part of a stream that takes its rows as they come: checks, model and history."""

from typing import Any, Self

import numpy as np

from nbsgd._common.threads import single_threaded_blas
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import NO_SCHEMA, Schema
from nbsgd._kernel.precision import is_near_centre, steps_suit_float32
from nbsgd._model.expansion import Expansion
from nbsgd._solvers.online.held import HeldRows, part
from nbsgd._solvers.online.leverage import (
    fit_leverage_rows,
    needs_leverage_rows,
    with_leverage_rows,
)
from nbsgd._solvers.online.online_sgd import OnlineSGD
from nbsgd._solvers.online.records import StreamLog
from nbsgd._solvers.online.statistics import StreamStatistics
from nbsgd._solvers.primal.feature_space import FeatureSpace, Iterate
from nbsgd._solvers.primal.problem import check_step_size
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import BudgetedFit, Counters
from nbsgd._solvers.sgd.run import SGDRun


class SteppingStream:
    """SGD, and the averaged model that is worked out when it is asked for.

    Its steps use float32 for as long as the space allows that.
    """

    def __init__(
        self,
        sgd: OnlineSGD,
        log: StreamLog,
        leverage_rows: HeldRows,
        model: Expansion | None,
    ) -> None:
        self.sgd, self.log, self.leverage_rows = sgd, log, leverage_rows
        self._cached_model: tuple[tuple[int, ...], Expansion] | None = None
        if model:
            self.remember(model)

    def remember(self, model: Expansion) -> None:
        """Take a stored model for the present average."""
        self._cached_model = self.sgd.version, model

    @property
    def settings(self) -> BudgetedSettings:
        return self.sgd.settings

    @property
    def statistics(self) -> StreamStatistics:
        return self.sgd.statistics

    @property
    def space(self) -> FeatureSpace:
        return self.sgd.statistics.space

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
            self._cached_model = None
        return self

    def check(self, data: Dataset) -> np.ndarray:
        """Refuse rows that would overflow, and return the solver's targets."""
        space = self.space
        space.spec.largest_diagonal(space.kernel(float32=False), data.X, data.chosen)
        if data.weight is not None and self.settings.alpha is None:
            check_step_size(self.settings.C * data.weight.max(initial=1.0))
        return self.statistics.scaler.apply(data.y)

    @property
    def model(self) -> Expansion:
        """The averaged model, as of the last refresh."""
        version = self.sgd.version
        if self._cached_model is None or self._cached_model[0] != version:
            with single_threaded_blas():
                self._cached_model = version, self.statistics.unscale(self._average())
        return self._cached_model[1]

    def fitted(
        self, schema: Schema = NO_SCHEMA, model: Expansion | None = None
    ) -> BudgetedFit:
        """Return the present fit, around the average or another `model`."""
        sgd, progress = self.sgd, self.learner.descent.export_state()
        weight, y_max = progress["total_weight"], progress["y_max"]
        counters = Counters(sgd.step, 1, weight, sgd.lam, y_max, sgd.beta)
        scaler, history = self.statistics.scaler, self.log.history
        return BudgetedFit(
            model or self.model, schema, sgd.settings, scaler, counters, history
        )

    def _average(self) -> Iterate:
        model, statistics = self.sgd.average(), self.statistics
        if not (
            self.leverage_rows.n_rows
            and model.size
            and needs_leverage_rows(self.settings, statistics)
        ):
            return model
        leverage_rows, rate = (
            self._scaled(self.leverage_rows.data()),
            self.learner.rules.rate,
        )
        return fit_leverage_rows(
            model, leverage_rows, self.settings.objective, rate, statistics
        )

    def _scaled(self, data: Dataset) -> Dataset:
        return data._replace(y=self.statistics.scaler.apply(data.y))

    def _count_suitable(self, data: Dataset, rows: Rows, targets: Any) -> int:
        """The number of rows before the first that needs more than the precision."""
        space = self.space
        if not space.allows_float32:
            return data.n_rows
        if not rows.float32:
            return 0
        suits = is_near_centre(space.kernel(float32=False), rows, data.chosen)
        suits &= steps_suit_float32(np.abs(data.select(targets)) + 1)
        weights = 1 if data.weight is None else data.select(data.weight)
        suits &= steps_suit_float32(self.learner.rules.rate * weights)
        return len(suits) if suits.all() else int(suits.argmin())

    def _close_window(self) -> None:
        sgd = self.sgd
        if sgd.step > sgd.run.window_start:
            with single_threaded_blas():
                self.log.record(sgd.step, **sgd.run.take_record(sgd.lam, ThreadPool(1)))
                sgd.close_window()
        else:
            sgd.begin_window()

    def _hold_leverage_rows(self, data: Dataset, first: int, end: int) -> None:
        if needs_leverage_rows(self.settings, self.statistics):
            leverage_rows = with_leverage_rows(
                self.leverage_rows, part(data, first, end), self.statistics
            )
            if leverage_rows is not self.leverage_rows:
                self.leverage_rows, self._cached_model = leverage_rows, None
