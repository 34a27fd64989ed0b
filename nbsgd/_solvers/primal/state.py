"""What a budgeted fit or a stream has learned, in the user's units."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, TypeAlias

from nbsgd._common.monitor import History
from nbsgd._data.scaler import TargetScaler
from nbsgd._io.constraints import Columns, Count, NonNegative
from nbsgd._io.fields import stored
from nbsgd._kernel.spec import KernelSpec
from nbsgd._model.expansion import Expansion
from nbsgd._model.fitted import Fitted
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.primal.settings import BudgetedSettings

HISTORY_KEYS = ("step", "objective", "n_support", "loss", "stage")
StepHistory: TypeAlias = Annotated[
    History, Columns(*HISTORY_KEYS, "time", text=["stage"])
]


@stored("Counters")
class Counters(NamedTuple):
    """How far SGD has come, and on which problem: what it takes to go on."""

    n_steps: Count
    n_passes: Count
    total_weight: NonNegative  # over all steps
    lam: NonNegative
    y_max: NonNegative
    beta: NonNegative | None


@stored("BudgetedFit", own_sizes=True)
@dataclass(frozen=True, eq=False)
class BudgetedFit(Fitted):
    """An expansion, with what a warm start or a stream needs to go on from it."""

    model: Expansion
    settings: BudgetedSettings
    scaler: TargetScaler
    counters: Counters
    history: StepHistory

    def validate(self) -> None:
        super().validate()
        if self.settings.n_targets != self.schema.n_targets:
            raise ValueError("the settings are for another number of targets")

    @property
    def has_probabilities(self) -> bool:
        return self.settings.objective.has_probabilities

    @property
    def last_step(self) -> int:
        """The step from which the history goes on."""
        return int(self.history["step"].max(initial=0))


def to_expansion(
    kernel: KernelSpec, iterate: Iterate, scaler: TargetScaler
) -> Expansion:
    """Return the model of y, for a function of the solver's targets."""
    return Expansion(kernel, iterate.vectors, *scaler.unscaled(iterate), scaler.unit)


def to_iterate(model: Expansion, scaler: TargetScaler) -> Iterate:
    """Undo `to_expansion`."""
    return Iterate(model.vectors, *scaler.scaled(model))
