"""The dual of the hinge loss for several classes, solved on a chunk of the rows.

The exact solver votes among pairs of classes, which no model of one score for each
class can copy. So this problem has a solver of its own: _core/sgd/dual_ascent.pyx.
"""

import numpy as np
import scipy.sparse as sp

from nbsgd._core.base.rows import Rows
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.products import kernel_matrix
from nbsgd._core.sgd.dual_ascent import ascend, padded_size
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.refine.incumbent import Incumbent
from nbsgd._solvers.refine.row_sums import LocalSums

_GAP = 0.02  # of the dual objective; the predictions settle long before the gap closes
_MOST_EPOCHS = 200
# Pruning vectors costs more accuracy than a loose solve does. So those solves get about
# as much time as the Gram matrix took, at this many multiply-adds for each entry.
_LEAST_EPOCHS = 6
_EPOCH_COST = 32
# Rows with less than this share of the last epoch's mean gap are not worth a step.
_LEAST_GAP = 0.2
# The intercept's feature, squared, as a share of a typical k(x, x). A larger one would
# slow the steps, and a smaller one the intercept.
_INTERCEPT_SHARE = 0.01


class ChunkDual:
    """The dual on some `rows`, from a warm start. `coef` is rows x classes."""

    def __init__(
        self,
        sums: LocalSums,
        rows: np.ndarray,
        coef: np.ndarray,
        intercept: np.ndarray,
        float32: bool,
    ) -> None:
        problem, data = sums.problem, sums.data
        self.rows, self.coef, self.intercept = rows, coef, intercept.copy()
        self._sums, self._kernel = sums, problem.space.kernel(float32)
        self._targets, self._bounds = data.y[rows], problem.bounds(data)[rows]
        X = Rows(data.X)
        panel = make_panel(self._kernel, X, np.resize(rows, padded_size(len(rows))))
        self._gram = kernel_matrix(panel, X, sums.pool, rows)
        self._scores = np.zeros((problem.n_outputs, panel.size), self._gram.dtype)
        self._add_scores(coef)

    @property
    def support(self) -> np.ndarray:
        """The indices into `rows` of the support vectors."""
        return np.flatnonzero(self.coef.any(axis=1))

    @property
    def squared_norm(self) -> float:
        return max(float(np.sum(self._scores[:, : len(self.rows)].T * self.coef)), 0.0)

    @property
    def value(self) -> float:
        """The dual objective, in the units of |w|^2 / 2 + C loss."""
        own = np.take_along_axis(self.coef, self._targets.astype(np.intp)[:, None], 1)
        return float(own.sum()) - self.squared_norm / 2

    @property
    def support_loss(self) -> float:
        """The losses of the rows in `support`, each times its C."""
        support = self.support
        scores = self._scores[:, support].T + self.intercept
        own = np.arange(len(support)), self._targets[support].astype(np.intp)
        excess = 1 + scores - scores[own][:, None]
        excess[own] = 0
        return float(self._bounds[support] @ excess.max(axis=1))

    def model(self) -> Iterate:
        support, sums = self.support, self._sums
        vectors = sums.problem.space.store(sums.data.X[self.rows[support]])
        return Iterate(vectors, self.coef[support].T.copy(), self.intercept.copy())

    def solve(self, cap: int, incumbent: Incumbent) -> bool:
        """Solve with at most `cap` vectors, and tell whether any had to be dropped."""
        n_loose_epochs = max(
            int(self._sums.problem.value_cost / _EPOCH_COST), _LEAST_EPOCHS
        )
        self._ascend(n_loose_epochs, incumbent)
        if len(self.support) <= cap:
            self._ascend(_MOST_EPOCHS, incumbent)
        if len(self.support) <= cap:
            return False
        sizes = np.sum(self.coef**2, axis=1) * self._gram.diagonal()
        is_dropped = np.ones(len(self.rows), bool)
        is_dropped[np.argsort(-sizes, kind="stable")[:cap]] = False
        self._add_scores(-self.coef * is_dropped[:, None])
        self.coef[is_dropped] = self._bounds[is_dropped] = 0
        self._ascend(n_loose_epochs, incumbent)
        return True

    def _ascend(self, n_epochs: int, incumbent: Incumbent) -> None:
        """Visit the rows in random orders, until the duality gap is small."""
        problem, indices = self._sums.problem, np.flatnonzero(self._bounds)
        share = _INTERCEPT_SHARE * float(np.median(self._gram.diagonal()))
        share *= problem.settings.fit_intercept
        gap = 0.0
        for _ in range(n_epochs):
            gap = ascend(
                self._kernel,
                problem.make_loss(),
                self._gram.view(np.uint8),
                self._targets,
                self._bounds,
                share,
                self._sums.rng.permutation(indices),
                _LEAST_GAP * gap / len(indices),
                self.coef,
                self._scores.view(np.uint8),
                self.intercept,
            )
            if gap <= _GAP * self.value or incumbent.stopped:
                break
            # The method of multipliers, which removes the penalty on the intercept.
            self.intercept += share * self.coef.sum(axis=0)

    def _add_scores(self, coef: np.ndarray) -> None:
        # A row has coefficients for its own class and one or two others.
        self._scores += sp.csc_array(coef.T.astype(self._gram.dtype)) @ self._gram
