"""The inactive set, and the reconstruction of its residuals (LIBSVM's gradient).

A row at zero that surely has no loss adds nothing to the objective or to the gap. Where
a float32 score and a bound on its rounding prove that, it needs no float64 product.
"""

from typing import NamedTuple

import numpy as np

from nbsgd._core.dual.kkt import Box
from nbsgd._solvers.dual.dual_solver import DualSolver

# Rows are reactivated with this slack, or each shift of the intercept would add a few.
_SLACK = 1.05


class _Group(NamedTuple):
    """Rows, and the coefficients at their last float64 and float32 updates."""

    rows: np.ndarray
    coef: np.ndarray
    estimated_coef: np.ndarray


class InactiveSet:
    """The rows whose residuals are not updated while the others are solved."""

    def __init__(self, solver: DualSolver) -> None:
        self._solver = solver
        self._groups: list[_Group] = []
        # A float32 estimate of each inactive row's change of score, and its bound.
        self._moves, self._error = np.zeros((2, len(solver.rows)))

    def add(self, rows: np.ndarray, coef: np.ndarray) -> None:
        """Deactivate rows with the residuals of `coef`, which must not change."""
        self._groups.append(_Group(rows, coef, coef))

    def reconstruct(
        self, box: Box, coef: np.ndarray, residual: np.ndarray, *, estimates: bool
    ) -> np.ndarray:
        """Update `residual` to `coef`, and mark the rows that stay inactive.

        With `estimates`, those are the rows that are proven to have no loss.
        """
        stays = np.zeros(len(coef), bool)
        for group in self._groups if estimates else ():
            stays[group.rows] = coef[group.rows] == 0
        self._reactivate(stays, coef, residual)
        self._estimate(coef)
        while stays.any():  # each release can move the intercept
            errors = self.estimated(residual)
            errors -= box.intercept(coef, errors)
            if _is_lossless(box, errors, self._error)[stays].all():
                break
            stays &= _is_lossless(box, errors, _SLACK * self._error)
            self._reactivate(stays, coef, residual)
        return stays

    def estimated(self, residual: np.ndarray) -> np.ndarray:
        """Return the residuals, with the last estimates for the inactive rows."""
        return residual - self._moves

    def _estimate(self, coef: np.ndarray) -> None:
        for index, group in enumerate(self._groups):
            change = coef - group.estimated_coef
            moves, error = self._solver.float32_scores(change, group.rows)
            self._moves[group.rows] += moves
            self._error[group.rows] += error
            self._groups[index] = group._replace(estimated_coef=coef.copy())

    def _reactivate(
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


def _is_lossless(box: Box, errors: np.ndarray, bound: np.ndarray) -> np.ndarray:
    """Mark the rows that have no loss, even if their errors are out by `bound`."""
    above = (errors + bound < box.epsilon) | (np.asarray(box.upper) == 0)
    below = (errors - bound > -box.epsilon) | (np.asarray(box.lower) == 0)
    return above & below
