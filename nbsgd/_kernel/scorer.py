"""Scores of a kernel expansion on new rows."""

from functools import cached_property
from typing import Any

import numpy as np

from nbsgd._common.threads import resolve_threads
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.panel import Panel, make_panel
from nbsgd._core.kernel.products import kernel_product, pad_coefficients, row_terms
from nbsgd._kernel.precision import factor_suits_single, sum_suits_single
from nbsgd._kernel.spec import KernelSpec, overflow_error, sample_rows

# Multiply-adds below which starting a thread costs more than it saves.
_THREADED_WORK = 1 << 24


class Scorer:
    """Computes `K(X, vectors) @ coef.T` in blocks, on threads, in bounded memory.

    Float64 rows are scored in float64. So are float32 rows, if the coefficients are
    so large that float32 would show. A row's score does not depend on its batch.
    The vectors are packed at first use, and many threads may share one scorer.
    """

    def __init__(self, spec: KernelSpec, vectors: Any, coef: np.ndarray) -> None:
        if np.ndim(coef) != 2 or np.shape(coef)[1] != vectors.shape[0]:
            raise ValueError(
                f"Coefficients of shape {np.shape(coef)} do not fit "
                f"{vectors.shape[0]} support vectors. Fit the model again."
            )
        self.spec, self.vectors, self.coef = spec, vectors, coef

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        """Score checked rows: one column for each row of coefficients."""
        rows = Rows(X)
        panel, coef = self._single if rows.single else self._double
        scores = _product(panel, rows, coef, n_threads)
        if not self.spec.is_radial and not np.isfinite(scores).all():
            overflowed = np.flatnonzero(~np.isfinite(scores).all(axis=1))
            panel, coef = self._double
            scores[overflowed] = kernel_product(
                panel, rows, coef, ThreadPool(1), overflowed
            )
            if not np.isfinite(scores).all():
                raise overflow_error(self.spec.name)
        return scores

    def _pack(self, single: bool) -> tuple[Panel, np.ndarray]:
        kernel = self.spec.build(self.vectors, single=single)
        panel = make_panel(kernel, Rows(self.vectors))
        return panel, pad_coefficients(panel, self.coef)

    @cached_property
    def _double(self) -> tuple[Panel, np.ndarray]:
        return self._pack(single=False)

    @cached_property
    def _single(self) -> tuple[Panel, np.ndarray]:
        largest = np.abs(self.coef).max(initial=0.0)
        if not factor_suits_single(largest):
            return self._double
        panel, coef = self._pack(single=True)
        rows = Rows(self.vectors)
        # Each term of the sum errs by about eps |c| times its own magnitude.
        sizes = row_terms(panel.kernel, rows, None, not self.spec.is_radial)
        sizes += self.spec.is_radial
        terms_norm = np.linalg.norm(self.coef * sizes, axis=1).max()
        scores = kernel_product(
            panel, Rows(sample_rows(self.vectors)), coef, ThreadPool(1)
        )
        typical = np.sqrt(np.mean(scores**2))
        return (panel, coef) if sum_suits_single(terms_norm, typical) else self._double


def _product(
    panel: Panel, rows: Rows, coef: np.ndarray, n_threads: int | None
) -> np.ndarray:
    work = rows.n_rows * panel.size * (min(rows.n_features, 1024) + len(coef) + 16)
    if work < _THREADED_WORK:
        return kernel_product(panel, rows, coef, ThreadPool(1))
    with ThreadPool(resolve_threads(n_threads)) as pool:
        return kernel_product(panel, rows, coef, pool)
