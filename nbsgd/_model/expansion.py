"""A kernel expansion whose outputs share one set of vectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._common.parameters import check_number, check_option
from nbsgd._io.constraints import Array, Positive, Vectors
from nbsgd._io.fields import stored
from nbsgd._kernel.scorer import Scorer
from nbsgd._kernel.spec import KERNELS, KernelSpec
from nbsgd._model.base import LogitModel
from nbsgd._model.scoring import weight_vectors


@stored("Expansion")
@dataclass(frozen=True, eq=False)
class Expansion(LogitModel):
    """``K(x, vectors) @ coef.T + intercept``.

    `unit` is the size of a typical score, against which rounding errors are measured.
    """

    kernel: KernelSpec
    vectors: Vectors
    coef: Annotated[np.ndarray, Array("n_outputs", "n_vectors")]
    intercept: Annotated[np.ndarray, Array("n_outputs")]
    unit: Positive = 1.0

    def validate(self) -> None:
        check_option("kernel", self.kernel.name, KERNELS)
        check_number("gamma", self.kernel.gamma, low=0, open_low=True)

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @property
    def n_vectors(self) -> int:
        return int(self.vectors.shape[0])

    def scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        scores = self._scorer.scores(X, n_threads)
        scores += self.intercept
        return scores

    def weight_vectors(self) -> Matrix:
        """Return the w of each output, for the linear kernel."""
        return weight_vectors(self.vectors, self.coef)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.kernel, self.vectors, self.coef, self.unit)


@dataclass(frozen=True, eq=False)
class KnownScores(LogitModel):
    """Stands for an expansion on the rows whose `values` it has."""

    values: np.ndarray

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[1])

    def scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        return self.values
