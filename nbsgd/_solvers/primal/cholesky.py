"""Dense linear algebra on vectors x vectors matrices, in float64."""

from contextlib import suppress
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from nbsgd._common.cancel import CancelToken
from nbsgd._common.threads import single_threaded_blas
from nbsgd._core.base.thread_pool import ThreadPool

_TILE = 256
# LAPACK factorises up to this size alone. Beyond it, threads share the work, and
# Ctrl-C gets through between the panels.
_MAX_UNBLOCKED = 1024
_DIRECT_SIZE = 48  # up to this size, halving a matrix gains nothing
_JITTERS = (0.0, 1e-9, 1e-6, 1e-5, 1e-4, 1e-2, 1.0)


class Cholesky:
    """The factor of `matrix + ridge I`. Only the lower triangle is read.

    The ridge is raised until the factorisation succeeds, as for an indefinite kernel.
    It is a number, or one for each row where their scales differ.
    """

    def __init__(self, matrix: np.ndarray, ridge: Any, pool: ThreadPool) -> None:
        self.ridge = np.maximum(ridge, 1e-200)
        lower = np.empty_like(matrix, order="C")
        while True:
            lower[...] = matrix
            lower.flat[:: len(matrix) + 1] += self.ridge
            if _factorise(lower, pool):
                break
            if not np.all(self.ridge < 1e300):
                raise OverflowError
            least = 0 if np.ndim(ridge) else 1e-14 * np.abs(matrix).max()
            self.ridge = np.maximum(10 * self.ridge, least)
        self._upper = lower.T  # in Fortran's order, as LAPACK wants it

    def solve(self, right: np.ndarray) -> np.ndarray:
        """Solve for each row of `right`."""
        return self.divide(self.divide(right), transposed=True)

    def divide(self, rows: np.ndarray, transposed: bool = False) -> np.ndarray:
        """Apply the inverse of the lower factor, or of its transpose, to each row."""
        return self._apply(blas.dtrsv, blas.dtrsm, rows, transposed)

    def multiply(self, rows: np.ndarray, transposed: bool = False) -> np.ndarray:
        """Undo `divide`."""
        return self._apply(blas.dtrmv, blas.dtrmm, rows, transposed)

    def _apply(
        self, to_vector: Any, to_matrix: Any, rows: np.ndarray, transposed: bool
    ) -> np.ndarray:
        if rows.size == 0:
            return rows.copy()
        if len(rows) == 1:  # a matrix routine would first copy the factor
            return to_vector(self._upper, rows[0], trans=not transposed)[None]
        return to_matrix(1.0, self._upper, rows.T, trans_a=not transposed).T

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        """Apply `divide` in place, so that u.v becomes u' (matrix + ridge I)^-1 v."""
        for part in _tiles(len(rows)):
            rows[part] = self.divide(rows[part])
        return rows


def inverse_factor(matrix: np.ndarray, ridge: Any) -> np.ndarray:
    """Return the inverse of the Cholesky factor of `matrix + ridge I`, without the GIL.

    If rounding has made the matrix indefinite, its diagonal is raised a little.
    """
    matrix, diagonal = matrix.copy(), matrix.diagonal() + ridge
    for jitter in _JITTERS:
        matrix.flat[:: len(matrix) + 1] = diagonal * (1 + jitter)
        with suppress(np.linalg.LinAlgError):
            return _invert_by_halves(matrix, np.zeros_like(matrix))
    raise OverflowError


def _invert_by_halves(matrix: np.ndarray, out: np.ndarray) -> np.ndarray:
    if len(matrix) <= _DIRECT_SIZE:
        out[:] = np.linalg.inv(np.linalg.cholesky(matrix))
        return out
    CancelToken().check()
    half = len(matrix) // 2
    first = _invert_by_halves(matrix[:half, :half], out[:half, :half])
    below = matrix[half:, :half] @ first.T
    rest = matrix[half:, half:] - below @ below.T
    second = _invert_by_halves(rest, out[half:, half:])
    out[half:, :half] = second @ (below @ -first)
    return out


def add_outer_products(
    rows: np.ndarray, total: np.ndarray, pool: ThreadPool, subtract: bool = False
) -> None:
    """Add `rows.T @ rows` to the lower triangle of `total`, a tile at a time."""

    def add(tile: tuple[slice, slice]) -> None:
        right, left = tile
        with single_threaded_blas():
            product, block = rows[:, left].T @ rows[:, right], total[left, right]
        (np.subtract if subtract else np.add)(block, product, out=block)

    tiles = combinations_with_replacement(_tiles(len(total)), 2)
    pool.map(add, sorted(tiles, key=lambda tile: tile[0] == tile[1]))  # cheap ones last


def _tiles(size: int) -> list[slice]:
    edges = np.linspace(0, size, -(-size // _TILE) + 1).astype(int)
    return [slice(*pair) for pair in pairwise(edges)]


def _factorise(matrix: np.ndarray, pool: ThreadPool) -> bool:
    """Overwrite the lower triangle with its Cholesky factor, if it has one."""
    while len(matrix):
        CancelToken().check()  # Ctrl-C, off the main thread
        width = len(matrix) if len(matrix) <= _MAX_UNBLOCKED else _TILE
        corner, below = matrix[:width, :width], matrix[width:, :width]
        upper, failed = lapack.dpotrf(corner.T, overwrite_a=1, clean=0)
        if failed:
            return False
        if not np.may_share_memory(upper, corner):
            corner[...] = upper.T
        matrix = matrix[width:, width:]
        if len(matrix):
            solved = blas.dtrsm(1.0, upper, below.T, trans_a=1)
            below[...] = solved.T
            add_outer_products(solved, matrix, pool, subtract=True)
    return True
