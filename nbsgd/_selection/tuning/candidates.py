"""A point of the search, and the learner that it stands for."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nbsgd._objective.classification import Hinge, LogLoss
from nbsgd._objective.names import make_objective
from nbsgd._objective.regression import EpsilonInsensitive, SquaredError
from nbsgd._selection.metric.learning import Metric
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.tuning.settings import TuningSettings
from nbsgd._solvers.learner import Learner

# C times the learned ridge, and epsilon over the residuals' size.
_HINGE_C, _LOG_LOSS_C, _EPSILON_SHARE = 2.0, 4.0, 0.4
_NOISY = 0.3  # of the targets' variance left unexplained
_IMBALANCED = 0.9  # of the rows in one class
_HEAVY_TAIL = 1.15  # times the spread that the targets have without their outliers
_SMOOTH_BUDGET = 200  # noisy data supports no more detail than this


@dataclass(frozen=True)
class Candidate:
    """The settings of one candidate. `family` is an index, `balance` a power."""

    family: int
    kernel: str
    C: float
    loss: str
    budget: int | None
    gamma: float = 1.0
    epsilon: float = 0.0
    balance: float = 0.0

    @property
    def classifies(self) -> bool:
        return make_objective(self.loss).is_classification

    def learner(self, settings: TuningSettings, tol: float) -> Learner:
        """Return the exact learner, with this `tol`, or else the budgeted one."""
        learners = settings.learners
        return (learners.exact if self.budget is None else learners.budgeted).replace(
            kernel=self.kernel,
            C=self.C,
            gamma=self.gamma,
            epsilon=self.epsilon,
            normalize_y=True,
            loss=self.loss,
            budget=self.budget,
            random_state=settings.seed,
            tol=tol,
            break_ties=True,
        )


def first_candidates(
    family: int, kernel: str, metric: Metric, targets: Targets, budget: int | None
) -> list[Candidate]:
    """Return the models most like the kernel ridge regression behind a metric.

    Where much is noise, an SVM's loss aims at the median or the commonest class, which
    ranks a rare class badly and misses a skewed mean. A smooth loss is then tried too.
    """
    C, make = 1 / metric.ridge, partial(Candidate, family, kernel)
    if targets.n_classes:
        svm = make(_HINGE_C * C, Hinge.name, budget)
        smooth = make(_LOG_LOSS_C * C, LogLoss.name, budget or _SMOOTH_BUDGET)
        is_skewed = np.bincount(targets.y).max() > _IMBALANCED * len(targets.y)
    else:
        # A residual of the usual size has the same gradient as under the squared loss.
        error = metric.error * targets.tail_weight
        C_svm, epsilon = _HINGE_C * C * error, _EPSILON_SHARE * error
        svm = make(C_svm, EpsilonInsensitive.name, budget, epsilon=epsilon)
        smooth = make(C, SquaredError.name, budget or _SMOOTH_BUDGET)
        is_skewed = targets.tail_weight > _HEAVY_TAIL
        if budget is not None and not is_skewed:
            return [smooth]
    return [svm, smooth] if metric.unexplained > _NOISY or is_skewed else [svm]
