"""A point of the search, and the learner that it stands for."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nbsgd._objective.classification import Hinge, LogLoss
from nbsgd._objective.names import make_objective
from nbsgd._objective.regression import EpsilonInsensitive, SquaredError
from nbsgd._selection.metric.families import Family, exponent
from nbsgd._selection.metric.learning import Metric
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.tuning.settings import TuningSettings
from nbsgd._solvers.dual.learner import ExactLearner
from nbsgd._solvers.learner import Learner

EXACT, BUDGETED, SEMIPARAMETRIC = "exact", "budgeted", "semiparametric"
_CLASS_VALUES = (
    10  # a row's arrays for one class take the memory of so many kernel values
)


@dataclass(frozen=True)
class Candidate:
    """The settings of one candidate. `family` is an index."""

    family: int
    kernel: str
    model: str
    loss: str
    C: float = 1.0
    budget: int | str | None = None
    gamma: float = 1.0
    epsilon: float = 0.0
    exponent: float = 2.0

    def learner(self, settings: TuningSettings, tol: float) -> Learner:
        """Return its learner. Only the exact one takes `tol`."""
        learner = getattr(settings.learners, self.model).replace(
            kernel=self.kernel,
            C=self.C,
            gamma=self.gamma,
            epsilon=self.epsilon,
            exponent=self.exponent,
            quantile=settings.objective.quantile,
            normalize_y=True,
            loss=self.loss,
            budget=self.budget,
            random_state=settings.seed,
            tol=tol,
            break_ties=True,
        )
        if self.model == EXACT and not settings.objective.is_quadratic:
            return ExactLearner(learner.spec, settings.objective)
        return learner

    def targets(self, targets: Targets) -> Targets:
        """Return the targets, without outliers if its loss would square those."""
        is_quadratic = make_objective(self.loss).is_quadratic
        return targets.for_least_squares if is_quadratic else targets


def semiparametric_vectors(
    features: object, targets: Targets, settings: TuningSettings
) -> int | None:
    """Return the budget of the semiparametric candidates, if they are affordable."""
    plan, n_rows = settings.plan, len(targets.y)
    seconds = settings.max_time or math.inf
    most = int(min(plan.n_vectors, plan.vectors_in_a_second * math.sqrt(seconds)))
    if not (
        isinstance(features, np.ndarray)
        and features.shape[1] <= most
        and n_rows <= plan.most_global_rows
        and n_rows * targets.n_classes * _CLASS_VALUES <= plan.kernel_values
        and (settings.budget is None or settings.budget >= n_rows)
    ):
        return None
    return min(most, plan.kernel_values // n_rows)


def first_candidates(
    index: int,
    family: Family,
    metric: Metric,
    targets: Targets,
    settings: TuningSettings,
    n_vectors: int | None,
) -> list[Candidate]:
    """Return the models most like the kernel ridge regression behind a metric.

    Where much is noise, an SVM's loss aims at the median or the commonest class, which
    ranks a rare class badly and misses a skewed mean. So a smooth loss is tried too.
    """
    plan, make = settings.plan, partial(Candidate, index, family.kernel)
    budget = settings.binding_budget(len(targets.y))
    svm = make(EXACT if budget is None else BUDGETED, Hinge.name, budget=budget)
    smooth = make(BUDGETED, LogLoss.name, budget=budget or plan.smooth_budget)
    if targets.n_classes:
        svm = replace(svm, C=plan.hinge_C / metric.ridge)
        smooth = replace(smooth, C=plan.log_loss_C / metric.ridge)
        is_skewed = np.bincount(targets.y).max() > plan.imbalanced * len(targets.y)
    else:
        # A residual of the usual size has the same gradient as under the squared loss.
        error = metric.error * targets.tail_weight
        svm = replace(svm, C=plan.hinge_C * error / metric.ridge)
        smooth = replace(smooth, loss=SquaredError.name, C=1 / metric.ridge)
        is_skewed = targets.tail_weight > plan.heavy_tail
        if targets.objective.is_quadratic:
            epsilon = plan.epsilon_share * error
            svm = replace(svm, loss=EpsilonInsensitive.name, epsilon=epsilon)
        else:
            svm = replace(svm, loss=targets.objective.name)
    predicts_mean = not targets.n_classes and targets.objective.is_quadratic
    if budget is not None and predicts_mean and not is_skewed:
        return [smooth]
    candidates = [svm]
    if n_vectors:
        power = exponent(metric.parameters) or 2.0
        candidates.append(
            make(SEMIPARAMETRIC, smooth.loss, budget=n_vectors, exponent=power)
        )
    # A semiparametric model's evidence takes all rows to be independent, so it is no
    # substitute for the budgeted model where they are not.
    has_smooth = n_vectors and targets.parts is None
    if not has_smooth and (metric.unexplained > plan.noisy or is_skewed):
        candidates.append(smooth)
    return candidates
