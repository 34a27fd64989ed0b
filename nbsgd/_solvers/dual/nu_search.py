"""The nu problems, by a root search over ordinary ones.

The solution at any C and epsilon also solves the nu problem with
``nu = sum(|c|) / (C sum(weight))``, which falls as C or epsilon rises. So a classifier
searches for ln C and a regression for epsilon, by the secant method. Each solve starts
from the last, with a tolerance proportional to the step. Two solutions that bracket nu
are interpolated to meet it exactly.
"""

from dataclasses import replace
from math import copysign, exp, inf, log
from typing import NamedTuple

import numpy as np

from nbsgd._solvers.dual.dual_solver import DualSolver
from nbsgd._solvers.dual.problem import ROUNDING, DualPoint
from nbsgd._solvers.dual.progress import SolveProgress, Status
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.solutions import Solution
from nbsgd._solvers.dual.stages import Solve

_MAX_TRIALS, _MAX_LOOSE_TRIALS = 200, 8
_TOL_FRACTION = 0.1  # a solve's tolerance, as a share of the step that led to it
_MAX_GROWTH = 4  # of a step over the last
_OVERSHOOT = 1.05  # so that trials fall on both sides of the root
# Steps in ln C. Those upwards are shorter, since a needlessly large C is slow to solve.
_MAX_STEP_DOWN, _MAX_STEP_UP = 3.0, 1.5
# LIBSVM measures tol against a margin of 1 / C, so it cannot resolve one below tol.
_MIN_MARGIN = 0.1


class SharedSteps(SolveProgress):
    """Runs many solves as one: they share its steps, their limit and its history."""

    def __init__(self, outer: SolveProgress) -> None:
        super().__init__(outer.monitor, outer.token)
        self._outer, self.detailed, self._n_steps = outer, outer.detailed, 0

    def report(self, status: Status) -> None:
        self._outer.report(status._replace(step=self._n_steps + status.step))

    def solve(
        self, solver: DualSolver, start: DualPoint, settings: SolverSettings
    ) -> tuple[DualPoint, Solution]:
        n_left = max(0, settings.step_limit(len(start.coef)) - self._n_steps)
        solver.problem = start.problem
        solver.settings = replace(settings, max_iter=n_left)
        point, solution = Solve(solver, start).finish(use_gap=False)
        self._n_steps += solution.status.step
        status = solution.status._replace(step=self._n_steps)
        return point, solution._replace(status=status)


class _Trial(NamedTuple):
    """A solution at `x`, whose nu is `excess` above the wanted one."""

    point: DualPoint
    x: float
    excess: float
    tol: float


class NuSearch:
    """A root search in one variable `x`, ln C or epsilon, in the unit of scores."""

    lowest, highest = -inf, inf

    def __init__(self, solver: DualSolver, steps: SharedSteps, nu: float) -> None:
        self._solver, self._steps, self._nu = solver, steps, nu
        self._settings, self._problem = solver.settings, solver.problem
        self._weight = np.maximum(self._problem.upper, -self._problem.lower)
        self._min_tol = self._settings.tol / 2
        self.nu_at_limit = 0.0
        self.decay_rate = 0.0  # -d nu / d x, if known

    def x_of(self, point: DualPoint) -> float:
        raise NotImplementedError

    def moved(self, point: DualPoint, x: float) -> DualPoint:
        """Return a start at another `x`."""
        raise NotImplementedError

    def centred(self, point: DualPoint) -> DualPoint:
        """Return the same solution at the `x` that its residuals imply."""
        raise NotImplementedError

    def unit(self, point: DualPoint) -> float:
        """Return a step that would change nu by a sizeable fraction."""
        raise NotImplementedError

    def run(self, start: DualPoint) -> tuple[DualPoint, Solution]:
        """Return the solution at nu, or the last one if cut short."""
        tol, last = max(self._min_tol, _TOL_FRACTION * self.unit(start)), None
        other: _Trial | None = None  # the latest trial on the other side of nu
        for _ in range(_MAX_TRIALS):
            point, solution = self._solve(start, tol)
            if not solution.violation <= tol:
                break
            trial = self._trial(point, tol)
            other = self._bracket(trial, last, other)
            if (found := self._answer(trial, other)) is not None:
                return self._solve(found, self._settings.tol)
            x = self._next_x(trial, last, other)
            tol = max(self._min_tol, _TOL_FRACTION * abs(x - trial.x))
            start, last = self.moved(point, x), trial
        return point, solution._replace(violation=inf)

    def estimate(self, start: DualPoint) -> float:
        """Estimate the root from a few solves at a loose tolerance."""
        tol, last = _TOL_FRACTION * self.unit(start), None
        for _ in range(_MAX_LOOSE_TRIALS):
            trial = self._trial(self._solve(start, tol)[0], tol)
            x = self._next_x(trial, last, None)
            if last and abs(x - trial.x) <= 2 * tol:
                break
            start, last = self.moved(trial.point, x), trial
        return x

    def _solve(self, start: DualPoint, tol: float) -> tuple[DualPoint, Solution]:
        return self._steps.solve(self._solver, start, replace(self._settings, tol=tol))

    def _trial(self, point: DualPoint, tol: float) -> _Trial:
        nu = float(np.abs(point.coef).sum() / (point.C * self._weight.sum()))
        excess = 0.0 if abs(nu - self._nu) <= ROUNDING * nu else nu - self._nu
        return _Trial(point, self.x_of(point), excess, tol)

    def _bracket(
        self, trial: _Trial, last: _Trial | None, other: _Trial | None
    ) -> _Trial | None:
        """Keep a bracket, but not with an end whose error could exceed its width."""
        if last and last.excess * trial.excess < 0:
            other = last
        if other is None or other.excess * trial.excess >= 0:
            return None
        width = abs(other.x - trial.x)
        return other if other.tol <= max(width, trial.tol) else None

    def _answer(self, trial: _Trial, other: _Trial | None) -> DualPoint | None:
        """Return a point that is within tol and meets nu, or the nearest feasible."""
        limit = self.highest if trial.excess > 0 else self.lowest
        if trial.excess and abs(trial.x - limit) <= ROUNDING * abs(trial.x):
            if trial.tol > self._min_tol:
                return None
            self.nu_at_limit = self._nu + trial.excess
            return trial.point
        if trial.excess and other is None:
            return None
        point = self.centred(_interpolate(trial, other) if other else trial.point)
        if point.box.violation(point.coef, point.residual) <= self._settings.tol:
            return point
        if other is None or abs(other.x - trial.x) <= self._min_tol:
            # The bracket is narrow, so only a tighter solve can help.
            self._min_tol /= 1 + (trial.tol <= self._min_tol)
        return None

    def _next_x(
        self, trial: _Trial, last: _Trial | None, other: _Trial | None
    ) -> float:
        if not trial.excess:
            return trial.x
        length = self.unit(trial.point) * min(1, 1.5 * abs(trial.excess) / self._nu)
        if last and (before := trial.x - last.x):
            self.decay_rate = (last.excess - trial.excess) / before
            length = _MAX_GROWTH * abs(before)
        elif self.decay_rate > 0:
            length *= 2
        if self.decay_rate > 0:
            length = min(length, _OVERSHOOT * abs(trial.excess) / self.decay_rate)
        length = max(length, self._min_tol / 2)
        if other and length >= (width := abs(other.x - trial.x)) * 3 / 4:
            length = width / 2
        return self.limited(trial.x, copysign(length, trial.excess))

    def limited(self, x: float, step: float) -> float:
        return min(max(x + step, self.lowest), self.highest)


class MarginSearch(NuSearch):
    """A classification, where `x` is ln C. LIBSVM's margin rho is 1 / C."""

    def first_point(
        self, coef: np.ndarray | None, guess: float | None = None
    ) -> DualPoint:
        solver, weight = self._solver, float(self._weight.mean())
        size = float(np.square(solver.norms).mean()) or 1.0
        least = _MIN_MARGIN * min(self._settings.tol, 1e-3) * min(size, 1) * weight
        self.highest = -log(least)
        if coef is None or not coef.any():
            return self._problem.origin(min(guess or 1 / (size * weight), 1 / least))
        C = min(float((np.abs(coef) / self._weight).max()), 1 / least)
        return solver.point(self._problem.feasible(coef, C), C)

    def x_of(self, point: DualPoint) -> float:
        return log(point.C)

    def moved(self, point: DualPoint, x: float) -> DualPoint:
        return point.moved_to(exp(x))

    def centred(self, point: DualPoint) -> DualPoint:
        margin = 1 - _half_width(point)
        return point.scaled_to(point.C / margin) if margin > ROUNDING else point

    def unit(self, point: DualPoint) -> float:
        return _MAX_STEP_DOWN

    def limited(self, x: float, step: float) -> float:
        return super().limited(x, min(max(step, -_MAX_STEP_DOWN), _MAX_STEP_UP))


class TubeSearch(NuSearch):
    """A regression, where `x` is epsilon. Even at zero, nu may not be reached."""

    lowest = 0.0

    def first_point(self, coef: np.ndarray | None, C: float) -> DualPoint:
        problem = self._problem
        if coef is not None and coef.any():
            return self.centred(self._solver.point(problem.feasible(coef, C), C))
        # A constant model needs this epsilon, and a better one less.
        errors = np.abs(problem.target - np.median(problem.target))
        return self.moved(problem.origin(C), np.quantile(errors, 1 - self._nu) / 2)

    def x_of(self, point: DualPoint) -> float:
        return point.problem.epsilon

    def moved(self, point: DualPoint, x: float) -> DualPoint:
        problem = replace(self._problem, epsilon=float(x))
        return DualPoint(problem, point.C, point.coef, point.residual)

    def centred(self, point: DualPoint) -> DualPoint:
        return self.moved(point, max(_half_width(point), 0.0))

    def unit(self, point: DualPoint) -> float:
        return float(np.median(np.abs(point.residual - np.median(point.residual))))


def _interpolate(first: _Trial, second: _Trial) -> DualPoint:
    """Return the point between two trials that meets nu exactly."""
    one, two = first.point, second.point
    part = first.excess * one.C / (first.excess * one.C - second.excess * two.C)
    C = one.C + part * (two.C - one.C)
    # In this form, a row that is at one bound in both stays exactly there.
    box = one.problem.box(C)
    start, end = (box.rescaled(each.coef, each.box, C / each.C) for each in (one, two))
    coef = start + part * two.C / C * (end - start)
    residual = one.residual + part * (two.residual - one.residual)
    return DualPoint(one.problem, C, coef.clip(box.lower, box.upper), residual)


def _half_width(point: DualPoint) -> float:
    """Half the distance between the residuals at which the two signs become free.

    Each is the middle of the range that the optimality conditions allow, as in LIBSVM.
    """
    coef, residual = point.coef, point.residual
    lower, upper = np.asarray(point.box.lower), np.asarray(point.box.upper)

    def level(can_rise: np.ndarray, can_fall: np.ndarray) -> float:
        ends = [residual[can_rise].max()] if can_rise.any() else []
        ends += [residual[can_fall].min()] if can_fall.any() else []
        return float(sum(ends) / len(ends))

    top = level(np.maximum(coef, 0) < upper, coef > 0)
    return (top - level(coef < 0, np.minimum(coef, 0) > lower)) / 2
