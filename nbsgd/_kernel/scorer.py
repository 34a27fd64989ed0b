"""Scores of a kernel expansion on new rows."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nbsgd._common.threads import resolve_threads
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.kernels import Kernel
from nbsgd._core.kernel.panel import Panel, make_panel
from nbsgd._core.kernel.products import kernel_product, pad_coefficients, row_terms
from nbsgd._kernel.precision import (
    error_suits_float32,
    largest_safe_size,
    rounding_sizes,
)
from nbsgd._kernel.spec import KernelSpec, overflow_error

# Multiply-adds below which starting a thread costs more than it saves.
_THREADED_WORK = 1 << 24
# Up to this many vectors, reading the rows is the cost, and float32 gains nothing.
_FEW_VECTORS = 64
_SAMPLE_SIZE = 32


class Packed(NamedTuple):
    """Vectors and coefficients in one precision, as the core takes them."""

    panel: Panel
    coef: np.ndarray


class Scorer:
    """Computes `K(X, vectors) @ coef.T` in blocks, on threads, in bounded memory.

    Float64 rows are scored in float64. So is each float32 row whose rounding might
    show beside the margin: `unit`, or the scores' spread if that is less. A row's score
    does not depend on its batch. The vectors are packed at first use, and many threads
    may share one scorer.
    """

    def __init__(
        self, spec: KernelSpec, vectors: Any, coef: np.ndarray, unit: float = 1.0
    ) -> None:
        if np.ndim(coef) != 2 or np.shape(coef)[1] != vectors.shape[0]:
            raise ValueError(
                f"Coefficients of shape {np.shape(coef)} do not fit "
                f"{vectors.shape[0]} support vectors. Fit the model again."
            )
        self.spec, self.vectors, self.coef, self.unit = spec, vectors, coef, unit

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        """Score checked rows: one column for each row of coefficients."""
        rows = Rows(X)
        float32, max_size = self._float32 if rows.float32 else (None, 0.0)
        scores = _product(float32 or self._float64, rows, n_threads)
        if self.spec.is_radial:
            return scores
        if float32:
            large = np.flatnonzero(~(self._sizes(rows) <= max_size))
            if len(large):
                scores[large] = _product(self._float64, rows, n_threads, large)
        if not np.isfinite(scores).all():
            raise overflow_error(self.spec.name, X)
        return scores

    @cached_property
    def _kernel(self) -> Kernel:
        return self.spec.build(self.vectors, float32=False)

    @cached_property
    def _float64(self) -> Packed:
        return self._pack(self._kernel)

    @cached_property
    def _float32(self) -> tuple[Packed | None, float]:
        """The float32 form, if it is safe, and the largest row that it is safe for."""
        size = self.vectors.shape[0]
        if size <= _FEW_VECTORS:
            return None, 0.0
        vectors, pool = Rows(self.vectors), ThreadPool(1)
        sample = np.arange(_SAMPLE_SIZE) * size // _SAMPLE_SIZE
        panel, coef = self._pack(self._kernel)
        exact = kernel_product(panel, vectors, coef, pool, sample)
        margin = np.minimum(exact.std(axis=0), self.unit)
        sizes = self._sizes(vectors)
        max_size = largest_safe_size(self.coef, sizes, margin)
        if max_size < (1 if self.spec.is_radial else np.median(sizes)):
            return None, 0.0
        # In class order, partial sums would grow far beyond their total.
        order = np.random.default_rng(0).permutation(size)
        float32 = self._pack(self.spec.build(self.vectors, float32=True), order)
        # Duplicate vectors have equal errors, where the bound assumes independence.
        rounded = kernel_product(float32.panel, vectors, float32.coef, pool, sample)
        return (
            float32 if error_suits_float32(rounded - exact, margin) else None
        ), max_size

    def _sizes(self, rows: Rows) -> np.ndarray:
        spec = self.spec
        degree = {"poly": spec.degree, "linear": 1}.get(spec.name)
        coef0 = spec.coef0 if spec.name == "poly" else 0.0
        return rounding_sizes(row_terms(self._kernel, rows), degree, coef0)

    def _pack(self, kernel: Kernel, order: np.ndarray | None = None) -> Packed:
        panel = make_panel(kernel, Rows(self.vectors), order)
        coef = self.coef if order is None else self.coef[:, order]
        return Packed(panel, pad_coefficients(panel, coef))


def _product(
    packed: Packed, rows: Rows, n_threads: int | None, chosen: np.ndarray | None = None
) -> np.ndarray:
    panel, coef = packed
    n_rows = rows.n_rows if chosen is None else len(chosen)
    work = n_rows * panel.size * (min(rows.n_features, 1024) + len(coef) + 16)
    if work < _THREADED_WORK:
        return kernel_product(panel, rows, coef, ThreadPool(1), chosen)
    with ThreadPool(resolve_threads(n_threads)) as pool:
        return kernel_product(panel, rows, coef, pool, chosen)
