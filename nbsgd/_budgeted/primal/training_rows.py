"""Training rows with their targets and weights, and orders to visit them in."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nbsgd._common.features import Matrix

# Data beyond this size may be on disk. It is shuffled in runs of neighbouring rows,
# and row by row only within windows that the page cache can hold.
_WINDOW_BYTES = 1 << 30
_RUN_BYTES = 1 << 16


class TrainingRows(NamedTuple):
    """`chosen` lists the rows of positive weight, or is None for all. Never write."""

    X: Matrix
    targets: np.ndarray
    weights: np.ndarray | None
    chosen: np.ndarray | None

    @classmethod
    def of(cls, X: Matrix, targets: np.ndarray, weights: np.ndarray | None) -> Self:
        """Note which rows count."""
        if weights is None or weights.all():
            return cls(X, targets, weights, None)
        return cls(X, targets, weights, np.flatnonzero(weights))

    @property
    def n_rows(self) -> int:
        """The number of rows that count."""
        return len(self.targets if self.chosen is None else self.chosen)

    @property
    def all_weights(self) -> np.ndarray:
        """The weights, or ones if none were given."""
        return np.ones(len(self.targets)) if self.weights is None else self.weights

    @property
    def total_weight(self) -> float:
        if self.weights is None:
            return float(self.n_rows)
        return float(self.select(self.weights).sum())

    @property
    def y_max(self) -> float:
        return float(np.abs(self.select(self.targets)).max(initial=0.0))

    def select(self, values: Any) -> Any:
        """Keep the value, or the row, for each row that counts."""
        return values if self.chosen is None else values[self.chosen]

    def shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """Number the rows that count in a random order."""
        n_bytes = 2 * self.X.data.nbytes if sp.issparse(self.X) else self.X.nbytes
        if n_bytes <= _WINDOW_BYTES:
            order = rng.permutation(self.n_rows)
        else:
            run = max(_RUN_BYTES * len(self.targets) // n_bytes, 1)
            starts = run * rng.permutation(-(-self.n_rows // run))
            order = np.add.outer(starts, np.arange(run)).ravel()
            order = order[order < self.n_rows]
            window = run * (_WINDOW_BYTES // _RUN_BYTES)
            for first in range(0, len(order), window):
                rng.shuffle(order[first : first + window])
        return order if self.chosen is None else self.chosen[order]
