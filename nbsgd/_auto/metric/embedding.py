"""A learned metric as a map from features to the rows that the kernel sees."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from nbsgd._common.cancel import CancelToken
from nbsgd._common.features import Matrix
from nbsgd._io.persistence import take_array

_FAR = 1e6  # where any kernel value has long been zero


@dataclass(frozen=True)
class Warps:
    """A rising, piecewise linear function of each of the features `kept`.

    Each passes through its line of `knots` and `values`, and is level beyond them.
    """

    kept: np.ndarray
    knots: np.ndarray
    values: np.ndarray

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_features: int) -> Self:
        kept = take_array(state, "kept", (None,), np.integer)
        knots = take_array(state, "knots", (len(kept), None))
        if not knots.size or kept.min() < 0 or kept.max() >= n_features:
            raise ValueError("the warps do not fit the features")
        return cls(kept, knots, take_array(state, "values", knots.shape))

    def export(self) -> dict[str, Any]:
        return {"kept": self.kept, "knots": self.knots, "values": self.values}

    def apply(self, features: Any) -> np.ndarray:
        columns = np.empty((len(self.kept), len(features)), np.float32)
        token = CancelToken()
        for i, j in enumerate(self.kept):
            token.check()
            columns[i] = np.interp(features[:, j], self.knots[i], self.values[i])
        return np.ascontiguousarray(columns.T)


@dataclass(frozen=True)
class Scales:
    """``(features - centre) * factors``. Sparse features have their centre at zero."""

    centre: np.ndarray
    factors: np.ndarray

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_features: int) -> Self:
        shape = (n_features,)
        return cls(
            take_array(state, "centre", shape), take_array(state, "factors", shape)
        )

    def export(self) -> dict[str, Any]:
        return {"centre": self.centre, "factors": self.factors}

    @property
    def kept(self) -> np.ndarray:
        return np.arange(len(self.factors))

    def apply(self, features: Any) -> Matrix:
        if sparse.issparse(features):
            data = _narrow(features.data * self.factors[features.indices])
            parts = data, features.indices, features.indptr
            return sparse.csr_array(parts, features.shape)
        scaled = features - self.centre
        scaled *= self.factors
        return _narrow(scaled)


Embedding: TypeAlias = Warps | Scales


def restore_embedding(state: Mapping[str, Any], n_features: int) -> Embedding:
    return (Warps if "knots" in state else Scales).restore(state, n_features)


def _narrow(values: np.ndarray) -> np.ndarray:
    return values.clip(-_FAR, _FAR, out=values).astype(np.float32, order="C")
