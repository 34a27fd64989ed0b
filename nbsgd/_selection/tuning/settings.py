"""What one self-tuning fit is given: its checked parameters, and the learners."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbsgd._selection.fold_path import UserArguments
from nbsgd._selection.metric.learning import Schedule
from nbsgd._selection.scoring import Scoring
from nbsgd._solvers.budgeted.learner import BudgetedLearner
from nbsgd._solvers.cells.learner import LocalLearner
from nbsgd._solvers.learner import Learner


class Learners(NamedTuple):
    """The learners, at their estimators' defaults, that candidates are made from."""

    exact: Learner
    budgeted: BudgetedLearner
    local: LocalLearner


@dataclass(frozen=True)
class TuningPlan:
    """The thresholds that set a fit's effort, and choose its folds and its solver."""

    # Folds are added until so many rows are held out: in all, and of smaller classes.
    held_out_rows: int = 360
    held_out_minority: int = 80
    # A trial learns from a whole fold up to this size, and beyond it from some regions.
    whole_fold_rows: int = 8_000
    region_rows: int = 4_000
    schedule: Schedule = field(default_factory=Schedule)
    max_moves: int = 4  # along one coordinate of the search
    slow_work: float = 2e10  # steps times rows, beyond which an exact fit is slow
    max_exact_rows: int = 40_000
    cell_sizes: tuple[int, ...] = (10_000, 5_000, 2_500, 1_200)
    max_shuffled_columns: int = 1024  # for permutation importance


@dataclass(frozen=True)
class TuningSettings:
    """Without `has_scoring`, the search minimises the loss and only reports scores."""

    learners: Learners
    plan: TuningPlan
    scoring: Scoring
    has_scoring: bool
    budget: int | None
    max_time: float | None
    seed: int
    n_threads: int
    cv: Any
    given: UserArguments
