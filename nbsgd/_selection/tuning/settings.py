"""What one self-tuning fit is given: its checked parameters, and the learners."""

from dataclasses import dataclass
from typing import NamedTuple

from nbsgd._selection.scoring import Scoring
from nbsgd._solvers.cells.learner import LocalLearner
from nbsgd._solvers.learner import Learner


class Learners(NamedTuple):
    """The learners, at their estimators' defaults, that candidates are made from."""

    exact: Learner
    budgeted: Learner
    local: LocalLearner


@dataclass(frozen=True)
class TuningSettings:
    """Unless the user `has_scoring`, the default one only reports."""

    learners: Learners
    scoring: Scoring
    has_scoring: bool
    budget: int | None
    max_time: float | None
    seed: int
    n_threads: int
