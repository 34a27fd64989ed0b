"""A learned metric as a map from features to the rows that the kernel sees."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeAlias

import numpy as np
from scipy import sparse

from nbsgd._common.arrays import row_blocks
from nbsgd._common.cancel import CancelToken
from nbsgd._common.features import Matrix
from nbsgd._core.base.piecewise import interpolate
from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._kernel.matrices import LINEAR, KernelMatrix

LARGEST_COORDINATE = 1e6  # beyond it every kernel value is zero


@stored("Warps")
@dataclass(frozen=True)
class Warps:
    """An increasing, piecewise linear function of each of the features `kept`.

    Each passes through its row of `knots` and `values`, and is constant beyond them.
    """

    kept: Annotated[np.ndarray, Array("n_kept", dtype=np.integer)]
    knots: Annotated[np.ndarray, Array("n_kept", "n_knots")]
    values: Annotated[np.ndarray, Array("n_kept", "n_knots")]

    def accepts(self, width: int) -> bool:
        return bool(self.knots.size and 0 <= self.kept.min() <= self.kept.max() < width)

    def apply(self, features: Any) -> np.ndarray:
        kept = self.kept.astype(np.intp, copy=False)
        return _by_blocks(
            lambda rows: interpolate(rows, kept, self.knots, self.values),
            features,
            kept,
        )


@stored("Mixed")
@dataclass(frozen=True)
class Mixed:
    """``warps(features) @ matrix.T``: a Mahalanobis metric on the warped features."""

    warps: Warps
    matrix: Annotated[np.ndarray, Array("n_kept", "n_kept")]

    def accepts(self, width: int) -> bool:
        return self.warps.accepts(width) and len(self.matrix) == len(self.kept)

    @property
    def kept(self) -> np.ndarray:
        return self.warps.kept

    def apply(self, features: Any) -> np.ndarray:
        return _by_blocks(
            lambda rows: self._product(self.warps.apply(rows)), features, self.kept
        )

    @cached_property
    def _product(self) -> KernelMatrix:
        return KernelMatrix(LINEAR, self.matrix)


@stored("Scales")
@dataclass(frozen=True)
class Scales:
    """``(features - centre) * factors``. A mostly zero sparse column has no centre."""

    centre: Annotated[np.ndarray, Array("width")]
    factors: Annotated[np.ndarray, Array("width")]

    def accepts(self, width: int) -> bool:
        return len(self.factors) == width

    @property
    def kept(self) -> np.ndarray:
        return np.arange(len(self.factors))

    def apply(self, features: Any) -> Matrix:
        if sparse.issparse(features):
            features = centred(features, self.centre)
            data = _to_float32(features.data * self.factors[features.indices])
            parts = data, features.indices, features.indptr
            return sparse.csr_array(parts, features.shape)
        scaled = features - self.centre
        scaled *= self.factors
        return _to_float32(scaled)


Embedding: TypeAlias = Warps | Mixed | Scales


def centred(features: Any, centre: np.ndarray) -> Any:
    """Subtract a mostly zero centre from each sparse row."""
    if not centre.any():
        return features
    ones = sparse.csr_array(np.ones((features.shape[0], 1)))
    return (features - ones @ sparse.csr_array(centre[None])).sorted_indices()


def _by_blocks(
    embed: Callable[[np.ndarray], np.ndarray], features: np.ndarray, kept: np.ndarray
) -> np.ndarray:
    out = np.empty((len(features), len(kept)), np.float32)
    for rows in row_blocks(*features.shape):
        CancelToken().check()
        out[rows] = embed(features[rows])
    return out


def _to_float32(values: np.ndarray) -> np.ndarray:
    values.clip(-LARGEST_COORDINATE, LARGEST_COORDINATE, out=values)
    return values.astype(np.float32, order="C")
