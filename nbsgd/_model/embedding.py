"""A learned metric as a map from features to the rows that the kernel sees."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from scipy import sparse

from nbsgd._common.cancel import CancelToken
from nbsgd._common.features import Matrix
from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored

_CLIP = 1e6  # coordinates are clipped here, where every kernel value is zero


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
        columns = np.empty((len(self.kept), len(features)), np.float32)
        token = CancelToken()
        for i, j in enumerate(self.kept):
            token.check()
            columns[i] = np.interp(features[:, j], self.knots[i], self.values[i])
        return np.ascontiguousarray(columns.T)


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


Embedding: TypeAlias = Warps | Scales


def centred(features: Any, centre: np.ndarray) -> Any:
    """Subtract a mostly zero centre from each sparse row."""
    if not centre.any():
        return features
    ones = sparse.csr_array(np.ones((features.shape[0], 1)))
    return (features - ones @ sparse.csr_array(centre[None])).sorted_indices()


def _to_float32(values: np.ndarray) -> np.ndarray:
    return values.clip(-_CLIP, _CLIP, out=values).astype(np.float32, order="C")
