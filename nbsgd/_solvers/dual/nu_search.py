"""The nu problems, by a root search over ordinary ones.

The solution at any C and epsilon also solves the nu problem whose nu is its *share*,
``sum(|c|) / (C sum(weight))``. The share falls as C or epsilon rises. So a classifier
searches for its C and a regression for its epsilon, by secant steps. Each solve starts
from the last, and is only as accurate as the step was short. Two solutions on either
side of nu are mixed to meet it exactly.
"""

from dataclasses import replace
from math import copysign, exp, inf, log
from typing import NamedTuple

import numpy as np

from nbsgd._solvers.dual.dual_solver import DualSolver
from nbsgd._solvers.dual.problem import DualPoint
from nbsgd._solvers.dual.progress import SolveProgress, Status
from nbsgd._solvers.dual.serial import ROUNDING
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.solutions import Solution
from nbsgd._solvers.dual.stages import Solve

_MOST_TRIALS, _MOST_ROUGH_TRIALS = 200, 8
_ACCURACY = 0.1  # a solve's tolerance, as a share of the step that led to it
_MOST_GROWTH = 4  # of a step over the last
_OVERSHOOT = 1.05  # so that trials fall on both sides of the root
# Steps in ln C. Those upwards are shorter, since a needlessly large C is slow to solve.
_LONGEST_FALL, _LONGEST_RISE = 3.0, 1.5
# LIBSVM measures tol against a margin of 1 / C, so it cannot resolve one below tol.
_LEAST_MARGIN = 0.1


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
    """A solution at `place`, whose share is `excess` above nu."""

    point: DualPoint
    place: float
    excess: float
    accuracy: float


class NuSearch:
    """The search along one variable, the *place*, which is in the unit of scores."""

    lowest, highest = -inf, inf

    def __init__(self, solver: DualSolver, steps: SharedSteps, nu: float) -> None:
        self._solver, self._steps, self._nu = solver, steps, nu
        self._settings, self._problem = solver.settings, solver.problem
        self._weight = np.maximum(self._problem.upper, -self._problem.lower)
        self._finest = self._settings.tol / 2
        self.share_at_limit = 0.0
        self.fall = 0.0  # of the share for a step of one, if known

    def place_of(self, point: DualPoint) -> float:
        raise NotImplementedError

    def moved(self, point: DualPoint, place: float) -> DualPoint:
        """Return a start at another place."""
        raise NotImplementedError

    def centred(self, point: DualPoint) -> DualPoint:
        """Return the same solution at the place that its residuals point to."""
        raise NotImplementedError

    def unit(self, point: DualPoint) -> float:
        """Return a step that would change the share by a fair part of itself."""
        raise NotImplementedError

    def run(self, start: DualPoint) -> tuple[DualPoint, Solution]:
        """Return the solution whose share is nu, or the last one if cut short."""
        accuracy, last = max(self._finest, _ACCURACY * self.unit(start)), None
        other: _Trial | None = None  # the latest trial on the other side of nu
        for _ in range(_MOST_TRIALS):
            point, solution = self._solve(start, accuracy)
            if not solution.violation <= accuracy:
                break
            trial = self._trial(point, accuracy)
            other = self._other_side(trial, last, other)
            if (found := self._answer(trial, other)) is not None:
                return self._solve(found, self._settings.tol)
            place = self._next_place(trial, last, other)
            accuracy = max(self._finest, _ACCURACY * abs(place - trial.place))
            start, last = self.moved(point, place), trial
        return point, solution._replace(violation=inf)

    def estimate(self, start: DualPoint) -> float:
        """Return roughly the place whose share is nu, from a few rough solves."""
        accuracy, last = _ACCURACY * self.unit(start), None
        for _ in range(_MOST_ROUGH_TRIALS):
            trial = self._trial(self._solve(start, accuracy)[0], accuracy)
            place = self._next_place(trial, last, None)
            if last and abs(place - trial.place) <= 2 * accuracy:
                break
            start, last = self.moved(trial.point, place), trial
        return place

    def _solve(self, start: DualPoint, tol: float) -> tuple[DualPoint, Solution]:
        return self._steps.solve(self._solver, start, replace(self._settings, tol=tol))

    def _trial(self, point: DualPoint, accuracy: float) -> _Trial:
        share = float(np.abs(point.coef).sum() / (point.C * self._weight.sum()))
        excess = 0.0 if abs(share - self._nu) <= ROUNDING * share else share - self._nu
        return _Trial(point, self.place_of(point), excess, accuracy)

    def _other_side(
        self, trial: _Trial, last: _Trial | None, other: _Trial | None
    ) -> _Trial | None:
        """Keep a bracket, but not with an end whose error could exceed its width."""
        if last and last.excess * trial.excess < 0:
            other = last
        if other is None or other.excess * trial.excess >= 0:
            return None
        width = abs(other.place - trial.place)
        return other if other.accuracy <= max(width, trial.accuracy) else None

    def _answer(self, trial: _Trial, other: _Trial | None) -> DualPoint | None:
        """Return a point that is within tol and has the share nu, or the nearest."""
        limit = self.highest if trial.excess > 0 else self.lowest
        if trial.excess and abs(trial.place - limit) <= ROUNDING * abs(trial.place):
            if trial.accuracy > self._finest:
                return None
            self.share_at_limit = self._nu + trial.excess
            return trial.point
        if trial.excess and other is None:
            return None
        point = self.centred(_mix(trial, other) if other else trial.point)
        if point.box.violation(point.coef, point.residual) <= self._settings.tol:
            return point
        if other is None or abs(other.place - trial.place) <= self._finest:
            self._finest /= 1 + (trial.accuracy <= self._finest)
        return None

    def _next_place(
        self, trial: _Trial, last: _Trial | None, other: _Trial | None
    ) -> float:
        if not trial.excess:
            return trial.place
        length = self.unit(trial.point) * min(1, 1.5 * abs(trial.excess) / self._nu)
        if last and (before := trial.place - last.place):
            self.fall = (last.excess - trial.excess) / before
            length = _MOST_GROWTH * abs(before)
        elif self.fall > 0:
            length *= 2
        if self.fall > 0:
            length = min(length, _OVERSHOOT * abs(trial.excess) / self.fall)
        length = max(length, self._finest / 2)
        if other and length >= (width := abs(other.place - trial.place)) * 3 / 4:
            length = width / 2
        return self.limited(trial.place, copysign(length, trial.excess))

    def limited(self, place: float, step: float) -> float:
        return min(max(place + step, self.lowest), self.highest)


class MarginSearch(NuSearch):
    """A classification, whose place is ln C. LIBSVM's margin rho is 1 / C."""

    def first_point(
        self, coef: np.ndarray | None, guess: float | None = None
    ) -> DualPoint:
        solver, weight = self._solver, float(self._weight.mean())
        size = float(np.square(solver.norms).mean()) or 1.0
        least = _LEAST_MARGIN * min(self._settings.tol, 1e-3) * min(size, 1) * weight
        self.highest = -log(least)
        if coef is None or not coef.any():
            return self._problem.origin(min(guess or 1 / (size * weight), 1 / least))
        C = min(float((np.abs(coef) / self._weight).max()), 1 / least)
        return solver.point(self._problem.feasible(coef, C), C)

    def place_of(self, point: DualPoint) -> float:
        return log(point.C)

    def moved(self, point: DualPoint, place: float) -> DualPoint:
        return point.moved_to(exp(place))

    def centred(self, point: DualPoint) -> DualPoint:
        margin = 1 - _half_width(point)
        return point.scaled_to(point.C / margin) if margin > ROUNDING else point

    def unit(self, point: DualPoint) -> float:
        return _LONGEST_FALL

    def limited(self, place: float, step: float) -> float:
        return super().limited(place, min(max(step, -_LONGEST_FALL), _LONGEST_RISE))


class TubeSearch(NuSearch):
    """A regression, whose place is epsilon. At zero, the share may stay below nu."""

    lowest = 0.0

    def first_point(self, coef: np.ndarray | None, C: float) -> DualPoint:
        problem = self._problem
        if coef is not None and coef.any():
            return self.centred(self._solver.point(problem.feasible(coef, C), C))
        # A constant model needs this epsilon, and a better one less.
        errors = np.abs(problem.target - np.median(problem.target))
        return self.moved(problem.origin(C), np.quantile(errors, 1 - self._nu) / 2)

    def place_of(self, point: DualPoint) -> float:
        return point.problem.epsilon

    def moved(self, point: DualPoint, place: float) -> DualPoint:
        problem = replace(self._problem, epsilon=float(place))
        return DualPoint(problem, point.C, point.coef, point.residual)

    def centred(self, point: DualPoint) -> DualPoint:
        return self.moved(point, max(_half_width(point), 0.0))

    def unit(self, point: DualPoint) -> float:
        return float(np.median(np.abs(point.residual - np.median(point.residual))))


def _mix(first: _Trial, second: _Trial) -> DualPoint:
    """Return the point between two trials whose share is exactly nu."""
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
