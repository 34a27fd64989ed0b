"""The vectors that refinement solves on, with their kernel matrix and its factor."""

from functools import cached_property
from typing import Any

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._solvers.primal.cholesky import Cholesky
from nbsgd._solvers.primal.feature_space import FeatureSpace


def ridge_share(space: FeatureSpace) -> float:
    """The ridge on a kernel matrix, as a share of k(x, x).

    It keeps coefficients from cancelling beyond what float32 values of a radial kernel
    can bear. Other kernels are solved in float64, since one large or offset column can
    make up nearly all of their k(x, x).
    """
    return 1e-6 if space.spec.is_radial else 1e-13


class Support:
    """Support vectors, whose Gram matrix and Cholesky factor are computed lazily."""

    def __init__(self, space: FeatureSpace, vectors: Matrix, pool: ThreadPool) -> None:
        self.vectors, self._space, self._pool = vectors, space, pool
        self.largest = float(np.abs(self.gram.diagonal()).max(initial=0.0))
        self.ridge: Any = self.largest * ridge_share(space)
        if space.is_unbounded:  # an outlier's ridge would swamp the other vectors
            self.ridge = self.gram.diagonal() * ridge_share(space)
        if not space.spec.is_definite:
            self.ridge = 2 * self.factor.ridge

    @cached_property
    def gram(self) -> np.ndarray:
        return self._space.gram(self.vectors, self._pool)

    @cached_property
    def factor(self) -> Cholesky:
        return Cholesky(self.gram, self.ridge, self._pool)

    def release(self, keep_factor: bool) -> None:
        """Free the Gram matrix and, unless `keep_factor`, its factor."""
        vars(self).pop("gram", None)
        if not keep_factor:
            vars(self).pop("factor", None)
