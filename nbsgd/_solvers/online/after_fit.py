"""A refined fit that goes on learning.

SGD steps would undo the refinement: they are as long as on the first row, and their
merges ruin coefficients that cancel each other. So the model keeps its vectors and
takes Newton steps. Those can neither follow drift nor outgrow the vectors, which is
left to the other members of the race.
"""

from typing import Annotated, Self

import numpy as np

from nbsgd._common.threads import single_threaded_blas
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.scaler import TargetScaler
from nbsgd._io.constraints import Array, Count
from nbsgd._io.fields import stored
from nbsgd._model.expansion import Expansion
from nbsgd._solvers.online.curvature import Curvature
from nbsgd._solvers.online.held import HeldRows
from nbsgd._solvers.online.learner import FITTED, OnlineLearner
from nbsgd._solvers.online.newton import NewtonLearner
from nbsgd._solvers.online.online_sgd import short_lag
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import BudgetedFit, to_expansion, to_iterate

# A block has an eighth of the rows so far, or a row for each vector, within limits.
_BLOCK_SHARE = 8
_BLOCK_ROWS = (64, 1024)


def can_continue(fitted: BudgetedFit, settings: BudgetedSettings) -> bool:
    """Whether the model is a minimum of the objective that these settings pose."""
    old, size = fitted.settings, fitted.model.n_vectors
    is_alike = old.objective == settings.objective
    is_allowed = settings.has_weight_vectors or 0 < size <= (
        settings.largest_size or size
    )
    return old.refine and settings.refine and is_alike and is_allowed


@stored("OnlineNewton")
class OnlineNewton(OnlineLearner):
    """Holds the rows of a block, after which the Hessian is renewed.

    `block_scores` are those of the rows that have been stepped on, and `n_steps` counts
    the rows before the block.
    """

    def __init__(
        self,
        newton: NewtonLearner,
        scaler: TargetScaler,
        n_steps: Count,
        held: HeldRows,
        block_scores: Annotated[np.ndarray, Array(None, "n_outputs")],
    ) -> None:
        self.newton, self.scaler, self.n_steps = newton, scaler, n_steps
        self.held, self.block_scores = held, block_scores
        self._model: Expansion | None = None

    def validate(self) -> None:
        (batch, length), n_scored = self._lengths(), len(self.block_scores)
        if not (n_scored % batch == 0 and n_scored <= self.held.n_rows <= length):
            raise ValueError("the held rows of the stream are out of range")
        n_targets = self.newton.settings.n_targets
        self.held.require_targets(self.block_scores.shape[1], n_targets)

    @classmethod
    def after(cls, fitted: BudgetedFit, settings: BudgetedSettings) -> Self:
        """Go on from a model of which `can_continue` holds."""
        old, counters = fitted.settings, fitted.counters
        weight = counters.total_weight / max(counters.n_passes, 1) or 1.0
        mean_weight = counters.total_weight / max(counters.n_steps, 1) or 1.0
        if old.alpha is None:
            weight = 1 / (old.C * counters.lam)
        curvature = Curvature(counters.lam * weight, weight, mean_weight)
        model, scaler = fitted.model, fitted.scaler
        start = to_iterate(model, scaler)
        newton = NewtonLearner(settings, model.kernel, start, curvature, weight)
        scores = np.empty((0, model.n_outputs))
        return cls(newton, scaler, counters.n_steps, HeldRows(), scores)

    @property
    def members(self) -> tuple[str, ...]:
        return (FITTED,)

    def model(self, member: int) -> Expansion:
        if self._model is None:
            self._model = to_expansion(
                self.newton.kernel, self.newton.model, self.scaler
            )
        return self._model

    def update(self, data: Dataset, pool: ThreadPool) -> None:
        index = 0
        while index < data.n_rows:
            batch, length = self._lengths()
            end = min(index + length - self.held.n_rows, data.n_rows)
            self.held, index = self.held.plus(data, index, end), end
            if self.held.n_rows >= min(len(self.block_scores) + batch, length):
                with single_threaded_blas():
                    self._step(batch, length, pool)

    def _lengths(self) -> tuple[int, int]:
        """The rows of a Newton step, and those of this block."""
        batch = short_lag(self.n_steps)
        length = max(self.n_steps // _BLOCK_SHARE, self.newton.model.size)
        length = min(max(length, _BLOCK_ROWS[0]), _BLOCK_ROWS[1])
        return batch, length - length % batch

    def _rows(self, first: int = 0, end: int | None = None) -> Dataset:
        data = self.held.data(first, end)
        return data._replace(y=self.scaler.apply(data.y))

    def _step(self, batch: int, length: int, pool: ThreadPool) -> None:
        self._model = None
        for first in range(len(self.block_scores), self.held.n_rows - batch + 1, batch):
            scores = self.newton.step(self._rows(first, first + batch), pool)
            self.block_scores = np.concatenate([self.block_scores, scores])
        if self.held.n_rows == length:
            self.newton.review(self._rows(), self.block_scores, pool)
            self.held, self.block_scores = HeldRows(), self.block_scores[:0]
            self.n_steps += length
