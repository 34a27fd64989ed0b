"""What a stream asks of whatever takes steps on its rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._io.fields import stored
from nbsgd._kernel.spec import KernelSpec
from nbsgd._model.expansion import Expansion
from nbsgd._solvers.online.records import StreamLog
from nbsgd._solvers.online.statistics import StreamStatistics
from nbsgd._solvers.primal.problem import check_step_size
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import Counters

AVERAGE, RECENT_AVERAGE, LAST_ITERATE = "average", "recent average", "last iterate"
FITTED = "fitted model"
_RECENT_SHARE = 1 / 16


def needs_no_budget(settings: BudgetedSettings) -> bool:
    """Whether the steps are taken on a linear model's weights."""
    is_free = settings.has_free_steps and settings.auto_average
    return is_free and settings.has_weight_vectors


class OnlineLearner(ABC):
    """Learns rows in order, and offers the models that `members` names.

    Targets, scores and models are in the user's units.
    """

    @property
    @abstractmethod
    def members(self) -> tuple[str, ...]: ...

    @abstractmethod
    def update(self, data: Dataset, pool: ThreadPool) -> None:
        """Take a step on each row."""

    @abstractmethod
    def model(self, member: int) -> Expansion: ...

    @property
    def kernel(self) -> KernelSpec:
        return self.model(0).kernel

    def scores(self, X: Matrix) -> np.ndarray:
        """Score a few rows, as rows x members x outputs. The default has one member."""
        return self.model(0).scores(X, 1)[:, None]

    def n_vectors(self, member: int) -> int:
        return self.model(member).n_vectors


class SGDLearner(OnlineLearner):
    """A learner whose members are the averages of its iterates."""

    settings: BudgetedSettings
    statistics: StreamStatistics
    log: StreamLog

    @property
    @abstractmethod
    def counters(self) -> Counters: ...

    @abstractmethod
    def retune(self, settings: BudgetedSettings) -> bool:
        """Go on under other settings, or return False if it cannot."""

    @abstractmethod
    def take_block_loss(self) -> float:
        """Return the mean loss since the last call, each row's before its step."""

    @property
    def kernel(self) -> KernelSpec:
        return self.statistics.space.spec

    @property
    def shares(self) -> tuple[float, ...]:
        """The share of the steps that each member averages."""
        share = self.settings.average
        return (share, _RECENT_SHARE, 0.0) if self.settings.auto_average else (share,)

    @property
    def members(self) -> tuple[str, ...]:
        if self.settings.auto_average:
            return AVERAGE, RECENT_AVERAGE, LAST_ITERATE
        return (AVERAGE if self.settings.average else LAST_ITERATE,)

    def check(self, data: Dataset) -> None:
        """Refuse rows that would overflow."""
        space = self.statistics.space
        space.spec.largest_diagonal(space.kernel(float32=False), data.X, data.chosen)
        if data.weight is not None and self.settings.alpha is None:
            check_step_size(self.settings.C * data.weight.max(initial=1.0))
        self.statistics.scaler.apply(data.y)

    def lam(self, total_weight: float) -> float:
        return self.settings.alpha or 1 / (self.settings.C * (total_weight or 1.0))

    def error_at(self, loss: float) -> float:
        """Convert a mean loss to an error in the user's units."""
        objective, scale = self.settings.objective, self.statistics.scaler.scale
        unit = float(np.prod(scale ** (1 / objective.n_targets)))  # the geometric mean
        return unit * objective.residual_at(loss / objective.n_targets)


@stored("FixedModel")
@dataclass(frozen=True)
class FixedModel(OnlineLearner):
    """A fitted model that takes no steps."""

    expansion: Expansion

    @property
    def members(self) -> tuple[str, ...]:
        return (FITTED,)

    def update(self, data: Dataset, pool: ThreadPool) -> None:
        pass

    def model(self, member: int) -> Expansion:
        return self.expansion
