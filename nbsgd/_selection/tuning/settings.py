"""What one self-tuning fit is given: its checked parameters, and the learners."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbsgd._objective.base import Objective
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
    semiparametric: Learner


@dataclass(frozen=True)
class TuningPlan:
    """The tuned numbers, which set a fit's effort, its candidates and its solvers."""

    # Folds are added until so many rows are held out: in all, and of smaller classes.
    held_out_rows: int = 360
    held_out_minority: int = 80
    # A trial learns from a whole fold up to this size, and beyond it from some regions.
    whole_fold_rows: int = 8_000
    region_rows: int = 4_000
    # The search's winners are weighed on up to so many rows, in regions of this size.
    weighed_rows: int = 64_000
    weighed_region_rows: int = 12_000
    most_global_rows: int = 120_000  # in the trial of a model that has no regions
    schedule: Schedule = field(default_factory=Schedule)

    # The first C times the metric's ridge, and epsilon over the residuals' size.
    hinge_C: float = 2.0
    log_loss_C: float = 4.0
    epsilon_share: float = 0.4
    # A budgeted model with a smooth loss is tried beyond these shares: of the variance
    # left unexplained, of the rows in one class, and of the spread without outliers.
    noisy: float = 0.3
    imbalanced: float = 0.9
    heavy_tail: float = 1.15
    smooth_budget: int = 200  # noisy data supports no more detail than this
    # A semiparametric model's vectors, and the kernel values that its fit may hold.
    n_vectors: int = 1000
    vectors_in_a_second: int = 250
    kernel_values: int = 60_000_000
    max_moves: int = 4  # along one coordinate of the search

    # The deviations of priors on a member's share, and on the log of the weights' sum.
    share_deviation: float = 0.15
    sum_deviation: float = 0.15
    least_share: float = 0.08  # lighter members only cost time

    slow_work: float = 2e10  # steps times rows, beyond which an exact fit is slow
    max_exact_rows: int = 40_000
    cell_sizes: tuple[int, ...] = (10_000, 5_000, 2_500, 1_200)
    max_shuffled_columns: int = 1024  # for permutation importance


@dataclass(frozen=True)
class TuningSettings:
    """`objective` says what is predicted. If quadratic, that is the mean."""

    learners: Learners
    plan: TuningPlan
    objective: Objective
    scoring: Scoring
    has_scoring: bool
    budget: int | None
    max_time: float | None
    seed: int
    n_threads: int
    cv: Any
    given: UserArguments

    def binding_budget(self, n_rows: int) -> int | None:
        """Return None where one exact model is sure to keep to the budget."""
        return self.budget if self.budget and self.budget < n_rows else None
