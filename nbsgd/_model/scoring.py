"""Scores of a kernel expansion on new rows, for the exact solvers' kinds of kernel."""

from typing import Any

import numpy as np
from scipy import sparse

from nbsgd._common.arrays import row_blocks, to_dense, used_columns
from nbsgd._common.features import Matrix
from nbsgd._common.threads import resolve_threads
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.voting import PairScorer
from nbsgd._kernel.scorer import Scorer
from nbsgd._kernel.spec import KernelSpec, call_kernel, overflow_error

_THREADED_WORK = 1 << 23  # multiply-adds, which pay for starting a thread


class ExpansionScorer:
    """Computes ``K(X, vectors) @ coef.T``. A precomputed X is read at `support`."""

    def __init__(
        self,
        kernel: KernelSpec,
        vectors: Matrix,
        support: np.ndarray,
        coef: np.ndarray,
    ) -> None:
        self._kernel, self._coef = kernel, coef
        self._vectors, self._support = vectors, support
        self._scorer: Scorer | None = None
        if kernel.is_supplied or not len(support):
            return
        if kernel.name == "linear":  # each output has one vector, its w
            vectors, coef = weight_vectors(vectors, coef), np.eye(len(coef))
        self._scorer = Scorer(kernel, vectors, coef)

    def scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        if self._scorer is not None:
            return self._scorer.scores(X, n_threads)
        scores = np.zeros((X.shape[0], len(self._coef)))
        if not len(self._support):
            return scores
        for rows in row_blocks(X.shape[0], len(self._support)):
            if (function := self._kernel.function) is not None:
                values = call_kernel(function, X[rows], self._vectors)
            else:
                values = to_dense(X[rows][:, self._support])
            # Unlike BLAS, this rounds a row's score the same way in any batch.
            scores[rows] = np.einsum("ij,oj->io", values, self._coef)
        return scores


class JointScorer:
    """Scores all pairs of classes at once, in float64, without their intercepts."""

    def __init__(
        self, spec: KernelSpec, vectors: Matrix, counts: np.ndarray, coef: np.ndarray
    ) -> None:
        panel = make_panel(spec.build(vectors, float32=False), Rows(vectors))
        self._scorer = PairScorer(
            panel, counts.astype(np.intp), np.asarray(coef, float)
        )
        self._spec = spec
        self._row_work = panel.size * (min(vectors.shape[1], 1024) + len(coef) + 16)

    def scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        is_large = X.shape[0] * self._row_work >= _THREADED_WORK
        with ThreadPool(resolve_threads(n_threads) if is_large else 1) as pool:
            scores = self._scorer.scores(Rows(X), pool)
        if not (self._spec.is_radial or np.isfinite(scores).all()):
            raise overflow_error(self._spec.name, X)
        return scores


def take_vectors(kernel: KernelSpec, X: Matrix, support: np.ndarray) -> Matrix:
    """Copy the support's rows in float64; a precomputed kernel needs none."""
    if kernel.name == "precomputed":
        return np.empty((0, 0))
    return X[support].astype(np.float64, copy=False)


def weight_vectors(vectors: Matrix, coef: Any) -> Matrix:
    """Return ``coef @ vectors``, sparse if the vectors are."""
    if isinstance(vectors, np.ndarray):
        return sparse.csr_array(coef) @ vectors
    narrow, columns = used_columns(vectors)  # SciPy's product allocates by columns
    product = sparse.csr_array(sparse.csr_array(coef) @ narrow)
    product.sum_duplicates()
    return type(vectors)(
        (product.data, columns[product.indices], product.indptr),
        shape=(product.shape[0], vectors.shape[1]),
    )
