"""One cut of the space into convex parts: a row goes where its affine score is highest.

The nearest of several centres is such a rule, since |x - c|^2 = |x|^2 - 2 (c.x - |c|^2
/ 2), and so is the side of a hyperplane. Scores are in float64 and come from the core,
so a row's part depends neither on its dtype nor on its batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.panel import Panel, make_panel
from nbsgd._core.kernel.products import kernel_matrix
from nbsgd._io.constraints import Array, DenseOrSparse
from nbsgd._io.fields import stored
from nbsgd._kernel.spec import KernelSpec

INSIDE = -1.0  # stands for the distance from a part to a row that it owns

_BLOCK_ENTRIES = 1 << 20  # of X, between two checks for Ctrl-C
_BLOCK_ROWS = 4096  # whose scores stay in the cache


@stored("Split")
@dataclass
class Split:
    """The scores ``X @ normals.T + offsets``, one for each part."""

    normals: Annotated[Matrix, DenseOrSparse("n_parts", "n_features")]
    offsets: Annotated[np.ndarray, Array("n_parts")]

    def __post_init__(self) -> None:
        """Copy the normals: Dask unpacks them at addresses that the core refuses."""
        self.normals = self.normals.copy()

    def __reduce__(self) -> tuple[type, tuple[Matrix, np.ndarray]]:
        """Pickle the fields only, without the cached panel."""
        return Split, (self.normals, self.offsets)

    def scores(self, X: Matrix, rows: np.ndarray) -> np.ndarray:
        """Score some rows of X, which is read in place."""
        scores = kernel_matrix(self._panel, Rows(X), ThreadPool(1), rows)
        scores += self.offsets
        return scores

    def parts(self, X: Matrix, rows: np.ndarray) -> np.ndarray:
        """Return the part that owns each of these rows."""
        parts = np.empty(len(rows), np.uint8)
        for block in blocks(X, len(rows)):
            parts[block] = self.scores(X, rows[block]).argmax(axis=1)
        return parts

    def distances(self, X: Matrix, rows: np.ndarray) -> np.ndarray:
        """Return how far each row is from its part's border with each other part."""
        scores = self.scores(X, rows)
        own = np.arange(len(rows)), scores.argmax(axis=1)
        distances = np.subtract(scores[own][:, None], scores, out=scores)
        distances /= self._slopes[own[1]]
        distances[own] = INSIDE
        return distances

    @cached_property
    def _panel(self) -> Panel:
        kernel = KernelSpec("linear", 1.0).build(self.normals, float32=False)
        return make_panel(kernel, Rows(self.normals))

    @cached_property
    def _slopes(self) -> np.ndarray:
        """The norm of the gradient of two parts' score difference, |n_i - n_j|."""
        gram = kernel_matrix(self._panel, Rows(self.normals), ThreadPool(1))
        squares = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
        return np.sqrt(np.maximum(squares, np.finfo(float).eps * gram.max()))


def rows_per(n_entries: int, X: Matrix) -> int:
    """Return how many of X's rows hold about so many stored entries."""
    return max(1, n_entries * X.shape[0] // max(1, X.size))


def blocks(X: Matrix, n_rows: int) -> Iterator[slice]:
    """Cut a list of X's rows into blocks that take little time and memory."""
    step = min(_BLOCK_ROWS, rows_per(_BLOCK_ENTRIES, X))
    return (slice(start, start + step) for start in range(0, n_rows, step))
