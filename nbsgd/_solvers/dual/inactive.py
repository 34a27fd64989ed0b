"""Rows that have left a solve, and how their residuals catch up at its end.

A row at zero that surely has no loss adds nothing to the objective or to the gap. Where
a float32 score and a bound on its rounding prove that, it needs no float64 product.
"""

from typing import NamedTuple

import numpy as np

from nbsgd._core.dual.kkt import Box
from nbsgd._solvers.dual.dual_solver import DualSolver

# Uncached float32 scores cost some 40% of float64 ones. They are computed for a sample
# first, and for all rows only if they clear this share of it.
_SAMPLE_ROWS, _LEAST_CLEARED = 96, 0.6
_SPARE = 1.05  # rows leave with room for the intercept to move, or a few would follow


class _Group(NamedTuple):
    """Rows, and the coefficients that their residuals and their estimates stand for."""

    rows: np.ndarray
    coef: np.ndarray
    estimated_coef: np.ndarray


class InactiveSet:
    """The rows whose residuals stand still while the others are solved."""

    def __init__(self, solver: DualSolver) -> None:
        self._solver = solver
        self._groups: list[_Group] = []
        # Of the rows here: an estimate of their scores' change, and its worst error.
        self._moves, self._error = np.zeros((2, len(solver.rows)))

    def add(self, rows: np.ndarray, coef: np.ndarray) -> None:
        """Take rows whose residuals are those of `coef`, which must not change."""
        self._groups.append(_Group(rows, coef, coef))

    def recall(
        self, box: Box, coef: np.ndarray, residual: np.ndarray, *, estimates: bool
    ) -> np.ndarray:
        """Update `residual` to `coef`, and mark the rows that stay aside.

        If it `estimates`, those are the rows that are proven to have no loss.
        """
        stays = np.zeros(len(coef), bool)
        for group in self._groups if estimates else ():
            if self._may_clear(group, box, coef, residual):
                stays[group.rows] = coef[group.rows] == 0
        self._release(stays, coef, residual)
        self._estimate(coef)
        while stays.any():  # each release can move the intercept
            errors = self.estimated(residual)
            errors -= box.intercept(coef, errors)
            if _is_lossless(box, errors, self._error)[stays].all():
                break
            stays &= _is_lossless(box, errors, _SPARE * self._error)
            self._release(stays, coef, residual)
        return stays

    def estimated(self, residual: np.ndarray) -> np.ndarray:
        """Return the residuals, with the last estimates for the rows that are here."""
        return residual - self._moves

    def _may_clear(
        self, group: _Group, box: Box, coef: np.ndarray, residual: np.ndarray
    ) -> bool:
        if self._solver.has_rough_cache or group.estimated_coef is not group.coef:
            return True
        support = np.flatnonzero(coef)
        intercept = box.take(support).intercept(coef[support], residual[support])
        rows = group.rows[:: len(group.rows) // _SAMPLE_ROWS + 1].copy()
        moves, error = self._solver.rough_scores(coef - group.coef, rows)
        errors = residual[rows] - moves - intercept
        return bool(_is_lossless(box.take(rows), errors, error).mean() > _LEAST_CLEARED)

    def _estimate(self, coef: np.ndarray) -> None:
        for place, group in enumerate(self._groups):
            change = coef - group.estimated_coef
            moves, error = self._solver.rough_scores(change, group.rows)
            self._moves[group.rows] += moves
            self._error[group.rows] += error
            self._groups[place] = group._replace(estimated_coef=coef.copy())

    def _release(
        self, stays: np.ndarray, coef: np.ndarray, residual: np.ndarray
    ) -> None:
        groups, self._groups = self._groups, []
        for group in groups:
            is_kept = stays[group.rows]
            if len(rows := group.rows.compress(~is_kept)):
                residual[rows] -= self._solver.scores(coef - group.coef, rows)
                self._moves[rows] = self._error[rows] = 0
            if is_kept.any():
                self._groups.append(group._replace(rows=group.rows.compress(is_kept)))


def _is_lossless(box: Box, errors: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Mark the rows that have no loss, even if their errors are out by `doubt`."""
    above = (errors + doubt < box.epsilon) | (np.asarray(box.upper) == 0)
    below = (errors - doubt > -box.epsilon) | (np.asarray(box.lower) == 0)
    return above & below
