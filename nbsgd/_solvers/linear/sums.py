"""A linear model's mean loss and its derivatives, as sums over the training rows.

A model is a matrix with a row for each output: its weights on the columns in use, and
then its intercept. Rows are measured from the centre of the problem's space.
"""

import operator
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from nbsgd._common.arrays import row_blocks, to_dense, used_columns
from nbsgd._common.cancel import CancelToken
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.sgd.weight_sweep import lay_out, sweep_weights
from nbsgd._data.dataset import Dataset
from nbsgd._kernel.moments import Moments, column_moments, pool_moments
from nbsgd._solvers.primal.cholesky import add_outer_products
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.refine.leverage import bounding_curvature, high_leverage_mask

# A task has this many multiply-adds, and enough entries of X to outweigh adding up
# its gradient. A row's loss costs as much as some entries do.
_TASK_WORK, _ENTRIES_PER_COLUMN, _LOSS_ENTRIES = 1 << 19, 8, 64


class Sums(NamedTuple):
    """Weighted sums over rows, divided by the weight of all training rows."""

    loss: float
    smoothed: float
    gradient: np.ndarray

    def join(self, other: "Sums") -> "Sums":
        """Add the sums of other rows."""
        return Sums(*map(operator.add, self, other))


class Curvature(NamedTuple):
    """The loss's second derivatives for one output, divided as `Sums` are.

    `moments` are those of the columns, with the rows weighted by their curvature,
    which sums to `total`. `products` is the lower triangle of the Hessian, estimated
    from a sample of the rows; it is empty if no sample was asked for.
    """

    total: float
    moments: Moments
    products: np.ndarray

    def join(self, other: "Curvature") -> "Curvature":
        """Add the curvature of other rows."""
        totals = [self.total, other.total]
        moments = pool_moments([self.moments, other.moments], totals)
        return Curvature(sum(totals), moments, self.products + other.products)


class WeightSums(Protocol):
    """The rows, as the solver sees them. `columns` are those of X that are in use."""

    columns: np.ndarray
    n_visited: int

    def sweep(self, model: np.ndarray, smoothing: float, is_full: bool) -> Sums:
        """Sum over all rows, or over those that `shrink` has left."""

    def shrink(self, band: float) -> None:
        """Perhaps leave out rows that were over `band` from a loss in a full sweep."""

    def curvature(self, n_samples: float) -> Curvature:
        """Measure it where the last sweep was, which was of all rows."""


def columns_in_use(problem: PrimalProblem, data: Dataset) -> np.ndarray:
    """Return all columns or, of wide rows, the first and those that have entries."""
    if not problem.space.wide:
        return np.arange(data.X.shape[1])
    return np.union1d(used_columns(sp.csr_array(data.X))[1], np.zeros(1, np.int32))


def narrowed(problem: PrimalProblem, columns: np.ndarray, data: Dataset) -> Dataset:
    """Keep only the columns in use. The values are not copied."""
    if not problem.space.wide:
        return data
    X, own = used_columns(sp.csr_array(data.X))
    indices = columns.searchsorted(own).astype(X.indices.dtype)[X.indices]
    shape = X.shape[0], len(columns)
    return data._replace(X=sp.csr_array((X.data, indices, X.indptr), shape=shape))


class LocalWeightSums:
    """`WeightSums` for one table, whose X has just the `columns`."""

    def __init__(
        self,
        problem: PrimalProblem,
        data: Dataset,
        columns: np.ndarray,
        pool: ThreadPool,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.data, self.columns = problem, data, columns
        self.pool, self.rng, self.n_visited = pool, rng, 0
        self._rows = Rows(data.X)
        self._all = self._active = data.rows
        self._centre = problem.space.centre if problem.space.is_shifted else None
        self._notes = np.zeros((2, len(data.y)))
        self._total_weight = problem.n_rows * problem.mean_weight
        entries = max(
            _TASK_WORK // problem.n_outputs, _ENTRIES_PER_COLUMN * len(columns)
        )
        self._task_rows = 1 + entries // (data.X.size // len(data.y) + _LOSS_ENTRIES)

    def sweep(self, model: np.ndarray, smoothing: float, is_full: bool) -> Sums:
        self._model = model
        chosen = self._all if is_full else self._active
        task = partial(
            sweep_weights,
            self._rows,
            None if self._centre is None else Rows(self._centre),
            self.problem.make_loss(),
            self.data.y.ravel(),
            self.data.weight,
            lay_out(self._rows, model[:, :-1]),
            model[:, -1].copy(),
            smoothing,
            self._notes,
        )
        starts = range(0, len(chosen), self._task_rows)
        parts = [chosen[start : start + self._task_rows] for start in starts]
        losses = np.zeros(2)
        gradient = np.zeros(model.shape, order="F" if self._rows.sparse else "C")
        n_tasks = 4 * self.pool.size
        for first in range(0, len(parts), n_tasks):
            CancelToken().check()  # Ctrl-C, off the main thread
            for *own, slopes, pull in self.pool.map(
                task, parts[first : first + n_tasks]
            ):
                losses += own
                gradient[:, :-1] += slopes
                gradient[:, -1] += pull
        self.n_visited += len(chosen)
        loss, smoothed = losses / self._total_weight
        return Sums(loss, smoothed, np.divide(gradient, self._total_weight, order="C"))

    def shrink(self, band: float) -> None:
        self._active = self._all[self.data.select(self._notes[0]) > -band]

    def curvature(self, n_samples: float) -> Curvature:
        # All rows share the curvature of one, in case none is near its loss's kink.
        floor = self.data.all_weights / self.problem.n_rows
        weights = (self._notes[1] + floor / self.problem.y_spread) / self._total_weight
        moments = column_moments(self.data.X, weights)
        products = self._sample(weights, n_samples) if n_samples else np.empty((0, 0))
        return Curvature(float(weights.sum()), moments, products)

    @cached_property
    def _high_leverage(self) -> np.ndarray:
        return np.flatnonzero(high_leverage_mask(self.problem, self.data))

    def _sample(self, curvature: np.ndarray, n_samples: float) -> np.ndarray:
        """Sum the products of high-leverage rows, and of others drawn by curvature."""
        data, width = self.data, len(self.columns) + 1
        chance = np.minimum(curvature * (n_samples / curvature.sum()), 1)
        chance[self._high_leverage] = 1
        drawn = np.flatnonzero(self.rng.random(len(chance)) < chance)
        shares, total = data.all_weights / self._total_weight, np.zeros((width, width))
        for block in row_blocks(len(drawn), width):
            CancelToken().check()
            chosen = drawn[block]
            rows = np.column_stack([to_dense(data.X[chosen]), np.ones(len(chosen))])
            if self._centre is not None:
                rows[:, :-1] -= self._centre
            factors = curvature[chosen] / chance[chosen]
            has_leverage = np.isin(chosen, self._high_leverage)
            heavy = chosen[has_leverage]
            bound = bounding_curvature(
                self.problem, rows[has_leverage] @ self._model.T, data.y[heavy]
            )
            factors[has_leverage] = np.maximum(
                factors[has_leverage], bound * shares[heavy]
            )
            add_outer_products(rows * np.sqrt(factors)[:, None], total, self.pool)
        return total
