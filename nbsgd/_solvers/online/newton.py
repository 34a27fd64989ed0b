"""Stochastic Newton steps on the coefficients of a refined model.

The model is the minimum of the objective on the rows so far, so near it that objective
is a quadratic. A new row takes the implicit step that minimises this quadratic plus its
own loss, and so counts for as much as each earlier one. All outputs share one Hessian.
"""

import numpy as np

from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.products import kernel_matrix
from nbsgd._core.sgd.block import describe_rows, implicit_steps
from nbsgd._core.sgd.losses import Loss
from nbsgd._data.dataset import Dataset
from nbsgd._io.constraints import Positive
from nbsgd._io.fields import stored
from nbsgd._kernel.spec import KernelSpec
from nbsgd._solvers.online.curvature import Curvature
from nbsgd._solvers.online.held import weights_of
from nbsgd._solvers.primal.cholesky import Cholesky
from nbsgd._solvers.primal.feature_space import FeatureSpace, Iterate
from nbsgd._solvers.primal.settings import BudgetedSettings

# A step is quadratic in the coefficients that it changes, so beyond so many the others
# stay as they are.
_MOST_FREE = 1024
_ROUNDING = 1e-9  # a relative change of the penalty that is none


@stored("NewtonLearner")
class NewtonLearner:
    """Learns copied rows with the solver's targets. `weight` counts all so far."""

    def __init__(
        self,
        settings: BudgetedSettings,
        kernel: KernelSpec,
        model: Iterate,
        curvature: Curvature,
        weight: Positive,
    ) -> None:
        self.settings, self.kernel, self.model = settings, kernel, model
        self.space = space = FeatureSpace.of_vectors(kernel, model.vectors)
        self.curvature, self.weight = curvature, weight
        n_free = min(model.size, _MOST_FREE)
        self._free = np.arange(n_free) * model.size // n_free
        self._panel = make_panel(space.kernel(float32=False), Rows(model.vectors))
        self._factor: Cholesky | None = None

    @property
    def lam(self) -> float:
        return self.settings.alpha or 1 / (self.settings.C * self.weight)

    def step(self, data: Dataset, pool: ThreadPool) -> np.ndarray:
        """Step on a few rows, and return the scores that they had before."""
        weights, loss = weights_of(data), self._loss()
        values = kernel_matrix(self._panel, Rows(data.X), pool)
        scores = values @ self.model.coef.T + self.model.intercept
        if not self.curvature.covered:  # the vectors alone may be far from any row
            self.review(data, scores, pool)
        sloped = np.flatnonzero(describe_rows(loss, scores, data.y.ravel(), 1.0)[1])
        if len(sloped):
            factor = self._factorised(pool)
            constant = np.full(len(sloped), self.settings.fit_intercept)
            whitened = factor.divide(np.c_[values[sloped][:, self._free], constant])
            sizes = weights[sloped] * self.curvature.trust(len(self._free))
            gram = np.ascontiguousarray(whitened @ whitened.T)
            targets = data.y[sloped].ravel()
            coef = implicit_steps(loss, scores[sloped], targets, sizes, gram)
            self._move(factor.divide(coef.T @ whitened, transposed=True))
        self.weight += weights.sum()
        return scores

    def review(self, data: Dataset, scores: np.ndarray, pool: ThreadPool) -> None:
        """Renew the Hessian after a block of steps."""
        smoothing = 1.0  # the margin, or else twice the typical residual
        if not self.settings.objective.is_classification:
            smoothing = 2 * np.median(np.abs(scores - data.columns_of_y)) or 1.0
        curvatures = describe_rows(self._loss(), scores, data.y.ravel(), smoothing)[2]
        old = self.curvature
        state = self.lam * self.weight, self.weight, len(self._free)
        if old.is_due(*state):
            # Among several classes, a row is curved along the difference of two.
            curvatures *= 1 + (scores.shape[1] > self.settings.n_targets)
            self.curvature, self._factor = old.updated(*state, data, curvatures), None
            self._apply_penalty(self.curvature.penalty - old.penalty, pool)

    def validate(self) -> None:
        if not self.model.size:
            raise ValueError("the model of the stream has no vectors")

    def _loss(self) -> Loss:
        return self.settings.objective.compiled(len(self.model.intercept))

    def _factorised(self, pool: ThreadPool) -> Cholesky:
        if self._factor is None:
            vectors = self.model.vectors[self._free]
            constant = self.settings.fit_intercept
            self._factor = self.curvature.factorise(self.space, vectors, constant, pool)
        return self._factor

    def _apply_penalty(self, change: float, pool: ThreadPool) -> None:
        """Take the Newton step for a change in the penalty's weight."""
        if abs(change) > _ROUNDING * self.curvature.penalty:
            vectors, coef, _ = self.model
            pull = self.space.product(vectors[self._free], vectors, coef, pool).T
            gradient = np.c_[change * pull, np.zeros(len(pull))]
            self._move(-self._factorised(pool).solve(gradient))

    def _move(self, step: np.ndarray) -> None:
        if not np.isfinite(step).all():
            raise OverflowError
        vectors, coef = self.model.vectors, self.model.coef.copy()
        coef[:, self._free] += step[:, :-1]
        self.model = Iterate(vectors, coef, self.model.intercept + step[:, -1])
