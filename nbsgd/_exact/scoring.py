"""Scores of a kernel expansion on new rows, for the exact solvers' kinds of kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from nbsgd._common.features import Matrix
from nbsgd._exact.solver.settings import KernelChoice
from nbsgd._exact.solver.supplied import call_kernel, to_dense
from nbsgd._kernel.scorer import Scorer

_BLOCK_VALUES = 1 << 21  # the most scores or kernel values held for a block of rows


class ExpansionScorer:
    """Computes ``K(X, vectors) @ coef.T``. A precomputed X is read at `support`."""

    def __init__(
        self,
        kernel: KernelChoice,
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
        self._scorer = Scorer(kernel.spec, vectors, coef)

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


def take_vectors(kernel: KernelChoice, X: Matrix, support: np.ndarray) -> Matrix:
    """Copy the support's rows in float64; a precomputed kernel needs none."""
    if kernel.name == "precomputed":
        return np.empty((0, 0))
    return X[support].astype(np.float64, copy=False)


def weight_vectors(vectors: Matrix, coef: Any) -> Matrix:
    """Return ``coef @ vectors``, sparse if the vectors are."""
    product = sparse.csr_array(coef) @ vectors
    if isinstance(vectors, np.ndarray):
        return product
    product = type(vectors)(product)
    product.sum_duplicates()
    return product


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut rows into blocks that take little memory at `width` values a row."""
    step = max(1, _BLOCK_VALUES // width)
    return (slice(start, start + step) for start in range(0, n_rows, step))
