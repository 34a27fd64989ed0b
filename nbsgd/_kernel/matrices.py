"""Kernel values against fixed vectors, as matrices. No row depends on its batch."""

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.products import kernel_matrix
from nbsgd._kernel.spec import KernelSpec

LINEAR = KernelSpec("linear", 1.0)
LEAST_SQUARE = 1e-12  # of a distance, whose logarithm is taken
_LARGEST_POWER = 30.0  # smaller kernel values would only make slow subnormal products


class KernelMatrix:
    """Computes ``K(X, vectors)`` in float64."""

    def __init__(self, kernel: KernelSpec, vectors: Matrix) -> None:
        self._panel = make_panel(kernel.build(vectors, float32=False), Rows(vectors))

    def __call__(self, X: Matrix) -> np.ndarray:
        return kernel_matrix(self._panel, Rows(X), ThreadPool(1))


class SquaredDistances:
    """Computes ``|x - z|^2`` as the product of (x, |x|^2, 1) and (-2 z, 1, |z|^2)."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._centre = vectors.mean(axis=0, dtype=np.float64)
        rows, squares, ones = self._parts(vectors)
        self._products = KernelMatrix(LINEAR, np.hstack([-2 * rows, ones, squares]))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return positive values in float32, in which NumPy's exp and log are fast."""
        squares = self._products(np.hstack(self._parts(X)))
        out = np.empty(squares.shape, np.float32)
        return squares.clip(LEAST_SQUARE, 1 / LEAST_SQUARE, out=out)

    def _parts(self, X: np.ndarray) -> list[np.ndarray]:
        rows = np.subtract(X, self._centre, order="C")
        return [rows, np.square(rows).sum(axis=1)[:, None], np.ones((len(rows), 1))]


def distance_powers(squares: np.ndarray, exponent: float) -> np.ndarray:
    """Return ``r^exponent`` from ``r^2``: minus the log of the kernel's values."""
    powers = np.log(squares)
    powers *= np.float32(exponent / 2)
    np.exp(powers, out=powers)
    return np.minimum(powers, _LARGEST_POWER, out=powers)


class RadialMatrix:
    """Computes the Laplacian kernel, or ``exp(-(gamma r^2)^(exponent / 2))``.

    The second is the powered exponential kernel, which at 2 is the RBF kernel.
    """

    def __init__(
        self, kernel: KernelSpec, exponent: float, vectors: np.ndarray
    ) -> None:
        self._root, self._exponent = np.sqrt(np.float64(kernel.gamma)), exponent
        self._inner = (
            SquaredDistances(self._root * vectors.astype(np.float64))
            if kernel.name == "rbf"
            else KernelMatrix(kernel, vectors)
        )

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if isinstance(self._inner, KernelMatrix):
            return np.maximum(self._inner(X), np.exp(-_LARGEST_POWER))
        squares = self._inner(self._root * X.astype(np.float64))
        powers = distance_powers(squares, self._exponent)
        return np.exp(np.negative(powers, out=powers), out=powers)
