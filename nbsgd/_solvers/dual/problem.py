"""The dual problems that training data poses, and points of those problems.

The dual and its notation are stated in _core/dual/kkt.pyx.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from nbsgd._common.memory import require_memory
from nbsgd._core.dual.kkt import Box, scaling_gains
from nbsgd._data.dataset import Dataset
from nbsgd._objective.base import Objective
from nbsgd._solvers.dual.settings import SolverSettings

# The relative rounding error allowed for in a duality gap.
GAP_ROUNDING = 1e-14
ROUNDING = 1e-12  # the same in a sum of coefficients
# The memory for a pair and for a coefficient while a model is assembled.
_PAIR_BYTES, _COEFFICIENT_BYTES = 256, 8


@dataclass(frozen=True)
class DualProblem:
    """Two classes or a regression, on the rows `positions` of X. Bounds are for C=1."""

    positions: np.ndarray
    target: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float
    has_intercept: bool

    def __len__(self) -> int:
        return len(self.positions)

    def box(self, C: float) -> Box:
        return Box(C * self.lower, C * self.upper, self.epsilon, self.has_intercept)

    def origin(self, C: float) -> "DualPoint":
        """The point whose coefficients are all zero."""
        return DualPoint(self, C, np.zeros(len(self)), self.target)

    def feasible(self, coef: np.ndarray, C: float) -> np.ndarray:
        """Bring coefficients that were found for other data within the constraints."""
        coef = np.clip(coef, C * self.lower, C * self.upper)
        rising, falling = coef[coef > 0].sum(), -coef[coef < 0].sum()
        if self.has_intercept and not np.isclose(rising, falling, rtol=1e-13, atol=0):
            heavier = coef > 0 if rising > falling else coef < 0
            coef[heavier] *= min(rising, falling) / max(rising, falling)
        return coef


@dataclass(frozen=True)
class DualPoint:
    """Feasible coefficients at some C, with the float64 residuals of all rows."""

    problem: DualProblem
    C: float
    coef: np.ndarray
    residual: np.ndarray

    @cached_property
    def box(self) -> Box:
        return self.problem.box(self.C)

    @cached_property
    def scores(self) -> np.ndarray:
        """``w.phi(x)`` for each row, without the intercept."""
        return self.problem.target - self.residual

    @cached_property
    def squared_norm(self) -> float:
        """``|w|^2``"""
        return max(inner(self.coef, self.scores), 0.0)

    @cached_property
    def intercept(self) -> float:
        return self.box.intercept(self.coef, self.residual)

    @cached_property
    def _loss_and_gap(self) -> tuple[float, float]:
        return self.box.loss_and_gap(self.coef, self.residual, self.intercept)

    @property
    def loss(self) -> float:
        """The rows' weighted losses, summed: the s of Ogawa et al."""
        return self._loss_and_gap[0] / self.C

    @property
    def gap(self) -> float:
        return self._loss_and_gap[1]

    @property
    def safe_gap(self) -> float:
        """The gap, raised by what rounding may have hidden."""
        return self.gap + GAP_ROUNDING * self.objective

    @property
    def objective(self) -> float:
        """The primal objective, ``|w|^2 / 2 + C loss``."""
        return self.squared_norm / 2 + self._loss_and_gap[0]

    @cached_property
    def dual(self) -> float:
        return self.linear_term(self.coef) - self.squared_norm / 2

    def linear_term(self, coef: np.ndarray) -> float:
        """``y.c - epsilon |c|_1``, the part of the dual that needs no kernel."""
        problem = self.problem
        return inner(coef, problem.target) - problem.epsilon * np.abs(coef).sum()

    def moved_to(self, C: float) -> "DualPoint":
        """Return a start for another C, without any kernel value.

        Scaling by the ratio of the Cs keeps rows at their bounds. Where the loss is
        too small for w to grow by that much, it is better left as it is.
        """
        if C != self.C and scaling_gains(
            C / self.C, self.linear_term(self.coef), self.squared_norm
        ):
            return self.scaled_to(C)
        return DualPoint(self.problem, C, self.coef, self.residual)

    def scaled_to(self, C: float) -> "DualPoint":
        """Return this point times the ratio of the Cs."""
        ratio = C / self.C
        coef = self.problem.box(C).rescaled(self.coef, self.box, ratio)
        return DualPoint(
            self.problem, C, coef, self.problem.target - ratio * self.scores
        )


class DualProblems:
    """The problems that a Dataset poses: one for each pair of classes, or one in all.

    A row of weight zero is absent.
    """

    def __init__(self, data: Dataset, objective: Objective) -> None:
        self.data, self.objective = data, objective
        self.X, self.y, self.weight = data.X, data.y, data.all_weights
        self.classes, self.class_weight = data.schema.classes, data.schema.class_weight

    @cached_property
    def present(self) -> np.ndarray:
        return np.flatnonzero(self.weight)

    @cached_property
    def by_class(self) -> np.ndarray:
        """The rows that are present, class by class, each class ascending."""
        if self.classes is None:
            return self.present
        return self.present[np.argsort(self.y[self.present], kind="stable")]

    @cached_property
    def edges(self) -> np.ndarray:
        """Where each class begins in `by_class`, and where the last ends."""
        if self.classes is None:
            return np.array([0, len(self.present)], np.intp)
        return self.y[self.by_class].searchsorted(np.arange(len(self.classes) + 1))

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The rows of each class. A regression has one class."""
        return [self.by_class[start:end] for start, end in pairwise(self.edges)]

    @property
    def n_problems(self) -> int:
        n_classes = 1 if self.classes is None else len(self.classes)
        return max(1, n_classes * (n_classes - 1) // 2)

    @cached_property
    def pairs(self) -> np.ndarray:
        """The positive and the negative class of each problem, as in SVC."""
        if self.n_problems == 1:
            return np.array([[int(self.classes is not None), 0]], np.intp)
        return np.argwhere(~np.tri(len(self.members), dtype=bool)).copy(order="C")

    def pair_rows(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and targets of several pairs of many classes, end to end."""
        codes = self.pairs[indices].ravel()
        sizes = np.diff(self.edges)[codes]
        shifts = self.edges[codes] - (sizes.cumsum() - sizes)
        rows = self.by_class[np.arange(sizes.sum()) + shifts.repeat(sizes)]
        return rows, np.tile([1.0, -1.0], len(indices)).repeat(sizes)

    def problem(self, index: int, settings: SolverSettings) -> DualProblem:
        (positive, negative), rows = self.pairs[index], self.present
        if self.n_problems > 1:
            rows = np.concatenate([self.members[positive], self.members[negative]])
        target = self.y[rows]
        if self.classes is not None:
            target = np.where(target == positive, 1.0, -1.0)
        lower, upper = self.objective.dual_box(target, self.weight[rows])
        epsilon = self.objective.epsilon
        return DualProblem(rows, target, lower, upper, epsilon, settings.fit_intercept)


def inner(first: np.ndarray, second: np.ndarray) -> float:
    """A dot product that, unlike BLAS's, starts no threads and rounds one way."""
    return float(np.einsum("i,i", first, second))


def check_pairs_fit(n_classes: int, n_rows: int, n_Cs: int = 1) -> None:
    """Refuse so many classes that their pairs' solutions could never be held."""
    if n_classes > 2:
        require_memory(
            n_Cs * math.comb(n_classes, 2) * _PAIR_BYTES
            + (n_classes - 1) * n_rows * _COEFFICIENT_BYTES,
            f"A model for each pair of y's {n_classes:,} classes",
            "If y holds ids or measurements, use a regressor; otherwise merge classes.",
        )


def take_in_order(amounts: np.ndarray, total: float) -> np.ndarray:
    """Take all of the first `amounts` and a part of the next, to make up `total`."""
    before = np.concatenate([[0], np.cumsum(amounts[:-1])])
    left, slack = total - before, ROUNDING * total
    return np.where(left >= amounts - slack, amounts, left) * (left > slack)
