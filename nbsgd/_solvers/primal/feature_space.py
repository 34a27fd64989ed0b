"""Functions in a kernel's space: their values, norms and projections."""

import math
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nbsgd._common.features import Matrix
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.kernels import Kernel
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.products import kernel_matrix, kernel_product, pad_coefficients
from nbsgd._io.constraints import Array, DenseOrSparse, Vectors
from nbsgd._io.fields import stored
from nbsgd._kernel.spec import KernelSpec, is_wide, sample_rows
from nbsgd._solvers.primal.cholesky import Cholesky

# Added to a kernel matrix before it is factorised, times its largest entry.
_RIDGE = 1e-8
# In the time of a vectorised multiply-add: the kernel's formula and the sum of scores,
# and a pair of entries that meet in an inverted list.
_FORMULA_COST = 16
_POSTING_COST = 64


@stored("Iterate")
class Iterate(NamedTuple):
    """A point w of the primal problem: ``K(x, vectors) @ coef.T + intercept``.

    Its kernel and its centre are those of a `FeatureSpace`.
    """

    vectors: Vectors
    coef: Annotated[np.ndarray, Array("n_outputs", "n_vectors")]
    intercept: Annotated[np.ndarray, Array("n_outputs")]

    @property
    def size(self) -> int:
        return int(self.vectors.shape[0])


@stored("FeatureSpace")
class FeatureSpace:
    """A kernel with the centre and the storage that suit some data.

    Vectors are CSR if the space is `wide`, and dense otherwise.
    """

    def __init__(
        self,
        spec: KernelSpec,
        centre: Annotated[Matrix, DenseOrSparse(1, "n_features")],
        wide: bool,
        allows_float32: bool = False,
    ) -> None:
        self.spec, self.wide, self.allows_float32 = spec, wide, allows_float32
        self.centre = self.store(centre)

    @classmethod
    def around(
        cls,
        spec: KernelSpec,
        X: Matrix,
        chosen: np.ndarray | None = None,
        may_shift: bool = False,
    ) -> Self:
        """The space for `X[chosen]`. Refuses rows on which the kernel overflows.

        With `may_shift`, a linear kernel is centred on rows that are far from zero. Its
        models then go through `to_public` and `to_solver`, and need an intercept.
        """
        sample = sample_rows(X, chosen)
        space = cls(spec, spec.centre(sample), is_wide(sample))
        if may_shift and spec.name == "linear" and not space.wide:
            rows = space.store(sample)
            median = np.median(rows, axis=0, keepdims=True)
            if np.abs(median).sum() > np.abs(rows - median).sum() / len(rows):
                space = cls(spec, median, wide=False)
        space.allows_float32 = spec.suits_float32(space._float64, X, chosen)
        return space

    @classmethod
    def of_vectors(cls, spec: KernelSpec, vectors: Matrix) -> Self:
        """The space of a model's vectors, in float64."""
        return cls(spec, spec.centre(sample_rows(vectors)), sp.issparse(vectors))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, self.centre, self.wide, self.allows_float32)

    def kernel(self, float32: bool) -> Kernel:
        """The kernel in float32 if that is asked for and safe, else in float64."""
        return self._float32 if float32 and self.allows_float32 else self._float64

    @property
    def is_unbounded(self) -> bool:
        """Whether the kernel is positive definite and its k(x, x) is unbounded."""
        return self.spec.is_definite and not self.spec.is_radial

    @property
    def dimension(self) -> float:
        """The most vectors that can be independent."""
        if not self.is_unbounded:
            return math.inf
        width, degree = self.centre.shape[1], self.spec.degree
        if self.spec.name == "linear":
            return width
        return math.comb(width + degree - (self.spec.coef0 == 0), degree)

    @property
    def scale(self) -> float:
        """The factor by which packing multiplies the centred rows."""
        return self._float64.scale

    @cached_property
    def _float32(self) -> Kernel:
        return self.spec.around(self.centre, float32=True, wide=self.wide)

    @cached_property
    def _float64(self) -> Kernel:
        return self.spec.around(self.centre, float32=False, wide=self.wide)

    def store(self, rows: Matrix) -> Matrix:
        """Copy rows into the form that vectors have here."""
        if self.wide:
            return sp.csr_array(rows, dtype=np.float64, copy=True)
        return np.array(rows.toarray() if sp.issparse(rows) else rows, np.float64)  # type: ignore[union-attr]

    def to_public(self, model: Iterate) -> Iterate:
        """Write a model of the centred linear kernel in the plain one."""
        if not self.is_shifted:
            return model
        vectors = model.vectors - self.centre
        shift = model.coef @ vectors @ self.centre[0]
        return Iterate(vectors, model.coef, model.intercept - shift)

    def to_solver(self, model: Iterate) -> Iterate:
        """Undo `to_public`."""
        if not self.is_shifted:
            return model
        shift = model.coef @ model.vectors @ self.centre[0]
        return Iterate(model.vectors + self.centre, model.coef, model.intercept + shift)

    @property
    def is_shifted(self) -> bool:
        """Whether this is a linear kernel of centred rows."""
        return (
            self.spec.name == "linear" and not self.wide and bool(np.any(self.centre))
        )

    def value_cost(self, sample: Matrix) -> float:
        """Estimate the multiply-adds of a kernel value between rows like these."""
        n_rows = sample.shape[0]
        if self.wide:
            counts = np.unique(sample.nonzero()[1], return_counts=True)[1]
            n_shared = counts @ (counts - 1) / n_rows**2
            return _FORMULA_COST + _POSTING_COST * (1 + float(n_shared))
        # Entries at the centre are skipped, if they are the greater part.
        width = sample.shape[1]
        n_entries = np.count_nonzero(self.store(sample) != self.centre) / n_rows
        return _FORMULA_COST + min(2 * n_entries, width)

    def gram(self, vectors: Matrix, pool: ThreadPool) -> np.ndarray:
        """K(vectors, vectors), in float64."""
        return self.matrix(vectors, vectors, pool)

    def matrix(self, X: Matrix, vectors: Matrix, pool: ThreadPool) -> np.ndarray:
        """K(X, vectors), in float64."""
        return kernel_matrix(make_panel(self._float64, Rows(vectors)), Rows(X), pool)

    def product(
        self,
        X: Matrix,
        vectors: Matrix,
        coef: np.ndarray,
        pool: ThreadPool,
        float32: bool = False,
    ) -> np.ndarray:
        """K(X, vectors) @ coef.T."""
        panel = make_panel(self.kernel(float32), Rows(vectors))
        return kernel_product(panel, Rows(X), pad_coefficients(panel, coef), pool)

    def squared_norm(
        self, model: Iterate, pool: ThreadPool, float32: bool = False
    ) -> float:
        """|w|^2, summed over the outputs and without the intercept."""
        values = self.product(model.vectors, model.vectors, model.coef, pool, float32)
        return float(np.sum(values.T * model.coef))

    def interpolate(
        self, vectors: Matrix, values: np.ndarray, pool: ThreadPool
    ) -> np.ndarray:
        """Return the coefficients on `vectors` that have these values at them.

        Given the values of a function, that is its orthogonal projection.
        """
        return self.factorise(vectors, pool).solve(values.T)

    def factorise(self, vectors: Matrix, pool: ThreadPool) -> Cholesky:
        """The factor of the vectors' kernel matrix, with a slight ridge."""
        gram = self.gram(vectors, pool)
        ridge = _RIDGE * np.abs(gram.diagonal()).max(initial=0.0)
        return Cholesky(gram, ridge, pool)
