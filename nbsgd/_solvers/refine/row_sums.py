"""The mean loss and its derivatives, as sums over the training rows.

Refinement sees the rows through `RowSums` alone, so it also runs where they are on
disk or spread over a cluster.
"""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from nbsgd._common.cancel import CancelToken
from nbsgd._common.features import Matrix
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.products import kernel_matrix, kernel_product, pad_coefficients
from nbsgd._core.sgd.gradient import LossSweep
from nbsgd._core.sgd.value_cache import ValueCache, row_bytes
from nbsgd._data.dataset import Dataset
from nbsgd._solvers.primal.cholesky import Cholesky, add_outer_products
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.refine.leverage import bounding_curvature, high_leverage_mask

_HESSIAN_VALUES = 1 << 18  # kernel values at a time, which then stay in cache
# A tenth of the rows can be held out, in folds that give a gain's standard error.
N_FOLDS = 8
HELD_OUT_SHARE = 0.1
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # a low-discrepancy sequence, for any row order


class Query(NamedTuple):
    """What to sweep: see `LossSweep.sum`. `float32` allows float32 kernel values.

    With `holds_out`, the validation rows count only in `Sums.held_out`.
    """

    model: Iterate
    smoothing: float
    float32: bool
    positions: bool = False
    holds_out: bool = False


class Sums(NamedTuple):
    """Sums over rows, divided by the number of all training rows."""

    loss: float
    smoothed: float
    gradient: np.ndarray
    held_out: np.ndarray  # each fold's loss, which is not part of the others
    # Counts: the margin violators, and the rows whose smoothed loss has a gradient.
    n_violators: int
    n_with_gradient: int


class RowSums(Protocol):
    """`hessian` and `draw` refer to the query of the last `sweep`."""

    n_visited: int

    def sweep(self, query: Query, band: float | None = None) -> Sums:
        """Sum over all rows or, with a `band`, perhaps over fewer.

        Those left out were further than `band` from having a loss in the last sweep.
        """

    def hessian(
        self, n_samples: float, basis: Cholesky | None
    ) -> tuple[np.ndarray, float]:
        """Estimate the loss's Hessian, for one output, from a sample of the rows.

        Returns its lower triangle, and the curvature of the other rows per sample.
        With a `basis`, each row's kernel values are first whitened by it.
        """

    def draw(self, count: int) -> Matrix:
        """Sample up to `count` rows of non-zero gradient, favouring a large loss."""


class LocalSums:
    """`RowSums` for one data set. Up to `cache_bytes` of kernel values are kept."""

    def __init__(
        self,
        problem: PrimalProblem,
        data: Dataset,
        pool: ThreadPool,
        rng: np.random.Generator,
        cache_bytes: int = 0,
    ) -> None:
        self.problem, self.data, self.pool, self.rng = problem, data, pool, rng
        self.cache_bytes = cache_bytes
        self._loss = problem.make_loss()
        self._rows = Rows(data.X)
        self._query: Query | None = None
        self._chosen = data.chosen
        self._excess = self._curvature = np.empty(0, np.float32)
        self._store = np.empty(0, np.uint8)
        self.n_visited = 0

    def sweep(self, query: Query, band: float | None = None) -> Sums:
        if band is None:
            self._chosen = self._split[0] if query.holds_out else self.data.chosen
        else:
            matters = (self._excess > -band) | self._active_leverage_mask()
            self._chosen = self._rows_at(np.flatnonzero(matters))
        self._pack(query)
        model, n_rows = query.model, self.problem.n_rows
        held_out = np.zeros(N_FOLDS)
        if query.holds_out and band is None:
            held_out = self._sweep_held_out(query) / n_rows
        loss, smoothed, gradient, (self._excess, self._curvature) = self._sweep.sum(
            model.coef, model.intercept, query.smoothing, self._chosen, query.positions
        )
        self.n_visited += len(self._excess)
        gradient /= n_rows
        n_violators = int(np.count_nonzero(self._excess > 0))
        n_with_gradient = int(np.count_nonzero(self._excess > -query.smoothing / 2))
        return Sums(
            loss / n_rows,
            smoothed / n_rows,
            gradient,
            held_out,
            n_violators,
            n_with_gradient,
        )

    def hessian(
        self, n_samples: float, basis: Cholesky | None
    ) -> tuple[np.ndarray, float]:
        is_high_leverage = self._active_leverage_mask()
        with_curvature = np.flatnonzero((self._curvature > 0) & ~is_high_leverage)
        curvature = self._curvature[with_curvature].astype(np.float64)
        # Systematic sampling, with chances in proportion to the curvature.
        probability = np.ones(len(with_curvature))
        if len(with_curvature) > n_samples:
            probability = np.minimum(curvature * (n_samples / curvature.sum()), 1)
        ticks = np.floor(np.cumsum(probability) + self.rng.random())
        taken = np.flatnonzero(np.diff(ticks, prepend=0))
        leverage_rows = np.flatnonzero(is_high_leverage)
        weights = np.r_[
            curvature[taken] / probability[taken],
            self._leverage_curvature(leverage_rows),
        ]
        rows = self._rows_at(np.r_[with_curvature[taken], leverage_rows])
        n_rows = self.problem.n_rows
        total = self._outer_products(rows, np.sqrt(weights / n_rows), basis)
        unsampled = curvature.sum() - curvature[taken].sum()
        return total, float(unsampled) / n_rows / max(len(taken), 1)

    def draw(self, count: int) -> Matrix:
        assert self._query is not None
        sampling_weight = self._excess.astype(np.float64) + self._query.smoothing / 2
        rows = self._rows_at(np.flatnonzero(sampling_weight > 0))
        # The square root keeps outliers from dominating the sample.
        sampling_weight = np.sqrt(sampling_weight[sampling_weight > 0])
        if self.data.weight is not None:
            sampling_weight *= self.data.weight[rows]
        keys = self.rng.exponential(size=len(rows)) / sampling_weight
        first = np.argsort(keys)[:count]
        return self.problem.space.store(self.data.X[rows[first]])

    def ranked_rows(self) -> np.ndarray:
        """Return the indices of the rows last swept, by descending margin violation."""
        return self._rows_at(np.argsort(-self._excess, kind="stable"))

    @cached_property
    def _split(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows to learn from, those held out, and the folds of the latter."""
        rows = self.data.rows
        uniform = np.arange(1, len(rows) + 1) * _GOLDEN_RATIO % 1
        folds = (uniform * (N_FOLDS / HELD_OUT_SHARE)).astype(np.intp)
        is_held = folds < N_FOLDS
        return rows[~is_held], rows[is_held], folds[is_held]

    def _sweep_held_out(self, query: Query) -> np.ndarray:
        (_, rows, folds), model = self._split, query.model
        row_stats = self._sweep.sum(
            model.coef, model.intercept, query.smoothing, rows, False
        )[3]
        self.n_visited += len(rows)
        return np.bincount(
            folds, self._weigh(np.maximum(row_stats[0], 0), rows), N_FOLDS
        )

    @cached_property
    def _is_high_leverage(self) -> np.ndarray:
        return high_leverage_mask(self.problem, self.data)

    def _active_leverage_mask(self) -> np.ndarray:
        """A mask over the rows last swept."""
        return (
            self._is_high_leverage
            if self._chosen is None
            else self._is_high_leverage[self._chosen]
        )

    def _leverage_curvature(self, indices: np.ndarray) -> np.ndarray:
        assert self._query is not None
        rows, model = self._rows_at(indices), self._query.model
        coef = pad_coefficients(self._panel, model.coef)
        scores = kernel_product(self._panel, self._rows, coef, self.pool, rows)
        bound = bounding_curvature(
            self.problem, scores + model.intercept, self.data.y[rows]
        )
        return np.maximum(self._curvature[indices], self._weigh(bound, rows))

    def _weigh(self, losses: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self.data.weight is None:
            return losses.astype(np.float64)
        return losses * (self.data.weight[rows] / self.problem.mean_weight)

    def _pack(self, query: Query) -> None:
        last, self._query = self._query, query
        vectors, data = query.model.vectors, self.data
        if last and last.model.vectors is vectors and last.float32 == query.float32:
            return
        self._panel = make_panel(
            self.problem.space.kernel(query.float32), Rows(vectors)
        )
        self._sweep = LossSweep(
            ValueCache(self._panel, self._rows, self._make_store()),
            self._loss,
            data.y.ravel(),
            data.weight,
            self.problem.mean_weight,
            self.pool,
        )

    def _make_store(self) -> np.ndarray:
        """Return the kernel cache's buffer, which is reused to avoid page faults."""
        n_bytes = min(row_bytes(self._panel) * len(self.data.y), self.cache_bytes)
        if n_bytes > len(self._store):
            self._store = np.empty(n_bytes, np.uint8)
        return self._store

    def _rows_at(self, indices: np.ndarray) -> np.ndarray:
        return indices if self._chosen is None else self._chosen[indices]

    def _outer_products(
        self, rows: np.ndarray, factors: np.ndarray, basis: Cholesky | None
    ) -> np.ndarray:
        """Sum v v' over v = factor * [k(row, vectors), 1]."""
        width = self._panel.size + 1
        total = np.zeros((width, width))
        step = max(_HESSIAN_VALUES // width, 512)
        for first in range(0, len(rows), step):
            CancelToken().check()  # Ctrl-C, off the main thread
            part = slice(first, first + step)
            values = kernel_matrix(self._panel, self._rows, self.pool, rows[part])
            if basis is not None:
                values = basis.whiten(values)
            scaled = np.empty((len(values), width))
            np.multiply(values, factors[part, None], out=scaled[:, :-1])
            scaled[:, -1] = factors[part]
            add_outer_products(scaled, total, self.pool)
        return total
