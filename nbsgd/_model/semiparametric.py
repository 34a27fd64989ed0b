"""A kernel expansion plus a linear and an additive function of the columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from nbsgd._common.arrays import row_blocks, to_dense
from nbsgd._common.features import Matrix
from nbsgd._common.parameters import check_number, check_option
from nbsgd._common.threads import resolve_threads
from nbsgd._common.workers import thread_map
from nbsgd._core.base.piecewise import interpolate
from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._kernel.matrices import LINEAR, KernelMatrix, RadialMatrix
from nbsgd._kernel.spec import RADIAL_KERNELS, KernelSpec
from nbsgd._model.base import LogitModel

_TEMPORARIES = 16  # for each kernel value, so that a block stays in the cache


@stored("Semiparametric")
@dataclass(frozen=True, eq=False)
class Semiparametric(LogitModel):
    """``K(x, vectors) @ coef.T + x @ slopes.T + sum_j f_j(x_j) + intercept``.

    Each f_j passes through its row of `knots` and `values`, and is level beyond them.
    """

    kernel: KernelSpec
    exponent: float
    vectors: Annotated[np.ndarray, Array("n_vectors", "n_features")]
    coef: Annotated[np.ndarray, Array("n_outputs", "n_vectors")]
    slopes: Annotated[np.ndarray, Array("n_outputs", "n_features")]
    columns: Annotated[np.ndarray, Array("n_curves", dtype=np.integer)]
    knots: Annotated[np.ndarray, Array("n_curves", "n_knots")]
    values: Annotated[np.ndarray, Array("n_outputs", "n_curves", "n_knots")]
    intercept: Annotated[np.ndarray, Array("n_outputs")]
    classifies: bool

    def validate(self) -> None:
        check_option("kernel", self.kernel.name, RADIAL_KERNELS)
        check_number("exponent", self.exponent, low=0, high=2, open_low=True)
        if not (self.vectors.size and self.knots.shape[1]):
            raise ValueError("the model has no vectors or no knots")
        if ((self.columns < 0) | (self.columns >= self.vectors.shape[1])).any():
            raise ValueError("the additive part does not fit the columns")

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @property
    def n_vectors(self) -> int:
        return len(self.vectors)

    @property
    def has_probabilities(self) -> bool:
        return self.classifies

    def scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        width = _TEMPORARIES * (len(self.vectors) + X.shape[1])
        blocks = list(row_blocks(X.shape[0], width))
        if len(blocks) == 1:
            return self._scores(X)
        n_threads = resolve_threads(n_threads)
        with thread_map(lambda rows: self._scores(X[rows]), blocks, n_threads) as parts:
            return np.vstack(list(parts))

    def _scores(self, X: Matrix) -> np.ndarray:
        X, (kernel, product) = to_dense(X), self._matrices
        scores = product(np.concatenate([kernel(X), X], axis=1)) + self.intercept
        columns = self.columns.astype(np.intp, copy=False)
        for output, values in enumerate(self.values):
            scores[:, output] += interpolate(X, columns, self.knots, values).sum(axis=1)
        return scores

    @cached_property
    def _matrices(self) -> tuple[RadialMatrix, KernelMatrix]:
        weights = np.hstack([self.coef, self.slopes])
        kernel = RadialMatrix(self.kernel, self.exponent, self.vectors)
        return kernel, KernelMatrix(LINEAR, weights)
