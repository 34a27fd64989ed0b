"""Training data that has been checked once, and that every learner takes."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nbsgd._common.validation import check_target, check_weights, encode_weighted_labels
from nbsgd._data.schema import NO_SCHEMA, Schema

# Data beyond this size may be on disk. It is shuffled in runs of neighbouring rows,
# and row by row only within windows that the page cache can hold.
_WINDOW_BYTES = 1 << 30
_RUN_BYTES = 1 << 16


class Dataset(NamedTuple):
    """Rows with their targets and weights. The arrays may be the user's: never write.

    X is a dense or CSR matrix, or for the self-tuning learner a Table. If the schema
    has classes, y holds indices into them. For several targets or labels it is a
    matrix, as the schema says. `weight` is `sample_weight` times the classes' weights,
    and None stands for ones. `chosen` lists the rows of positive weight, or is None
    for all.
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray | None = None
    chosen: np.ndarray | None = None
    schema: Schema = NO_SCHEMA
    sample_weight: np.ndarray | None = None
    groups: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        y: np.ndarray,
        weight: np.ndarray | None,
        schema: Schema | None = None,
    ) -> Self:
        """Join arrays that have been checked. The classes get no weights."""
        return cls(
            X, y, weight, _positive(weight), schema or Schema(X.shape[1]), weight
        )

    @classmethod
    def check(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        schema: Schema,
        *,
        numeric: bool,
        allow_empty: bool = False,
        allow_2d: bool = False,
    ) -> Self:
        """Check y and the weights of rows that have been read.

        Labels stay as they are until `with_classes`. `allow_empty` is for a chunk of a
        stream, which may have no rows or no weight.
        """
        y = check_target(y, X.shape[0], numeric=numeric, allow_2d=allow_2d)
        if y.ndim == 2:
            schema = schema._replace(n_targets=y.shape[1])
        weight = check_weights(sample_weight, X.shape[0], allow_empty=allow_empty)
        return cls.of(X, y, weight, schema)

    def with_classes(
        self, class_weight: Any, classes: np.ndarray | None = None
    ) -> Self:
        """Turn labels into indices of `classes`: by default, of those that occur."""
        if self.y.ndim == 2:
            return self._replace(schema=self.schema.with_label_columns(class_weight))
        classes, codes, weight, per_class = encode_weighted_labels(
            self.y, classes, self.sample_weight, class_weight
        )
        schema = self.schema._replace(classes=classes, class_weight=per_class)
        return self._replace(
            y=codes, weight=weight, chosen=_positive(weight), schema=schema
        )

    def with_groups(self, groups: Any) -> Self:
        """Add the argument `groups`, or refuse it."""
        if groups is not None and np.shape(groups)[:1] != self.y.shape:
            raise ValueError(
                f"groups has shape {np.shape(groups)}, but X has {len(self.y)} rows. "
                "Pass one group for each row."
            )
        return self._replace(groups=None if groups is None else np.asarray(groups))

    def with_sample_weight(self, sample_weight: np.ndarray) -> Self:
        """Give the rows other weights, to which the classes' apply as before."""
        weight, per_class = sample_weight, self.schema.class_weight
        if per_class is not None and (per_class != 1).any():
            weight = per_class[self.y] * sample_weight
        return self._replace(
            weight=weight, chosen=_positive(weight), sample_weight=sample_weight
        )

    def take(self, rows: Any) -> Self:
        """Copy some rows."""
        y, weight, sample_weight, groups = (
            None if values is None else values[rows]
            for values in (self.y, self.weight, self.sample_weight, self.groups)
        )
        assert y is not None
        chosen = _positive(weight)
        return type(self)(
            self.X[rows], y, weight, chosen, self.schema, sample_weight, groups
        )

    def without_absent_classes(self) -> Self:
        """Keep the classes that have a row of positive weight, and renumber them."""
        if self.schema.classes is None:
            return self
        present = np.flatnonzero(np.bincount(self.select(self.y)))
        if len(present) == self.schema.n_classes:
            return self
        codes = present[:-1].searchsorted(self.y)
        return self._replace(y=codes, schema=self.schema.take_classes(present))

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return len(self.y if self.chosen is None else self.chosen)

    @property
    def rows(self) -> np.ndarray:
        """The indices of the rows of positive weight."""
        return np.arange(len(self.y)) if self.chosen is None else self.chosen

    @property
    def labels(self) -> np.ndarray:
        """y as the user gave it."""
        return self.y if self.schema.classes is None else self.schema.classes[self.y]

    @property
    def columns_of_y(self) -> np.ndarray:
        """y as a matrix, also if it has one column."""
        return self.y if self.y.ndim == 2 else self.y[:, None]

    @property
    def all_weights(self) -> np.ndarray:
        """The weights, or ones if there are none."""
        return np.ones(len(self.y)) if self.weight is None else self.weight

    @property
    def total_weight(self) -> float:
        if self.weight is None:
            return float(self.n_rows)
        return float(self.select(self.weight).sum())

    @property
    def y_max(self) -> float:
        return float(np.abs(self.select(self.y)).max(initial=0.0))

    def select(self, values: Any) -> Any:
        """Keep the value, or the row, for each row of positive weight."""
        return values if self.chosen is None else values[self.chosen]

    def shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """Return the indices of the rows of positive weight, in a random order."""
        n_bytes = 2 * self.X.data.nbytes if sp.issparse(self.X) else self.X.nbytes
        if n_bytes <= _WINDOW_BYTES:
            order = rng.permutation(self.n_rows)
        else:
            run = max(_RUN_BYTES * len(self.y) // n_bytes, 1)
            starts = run * rng.permutation(-(-self.n_rows // run))
            order = np.add.outer(starts, np.arange(run)).ravel()
            order = order[order < self.n_rows]
            window = run * (_WINDOW_BYTES // _RUN_BYTES)
            for first in range(0, len(order), window):
                rng.shuffle(order[first : first + window])
        return order if self.chosen is None else self.chosen[order]


def _positive(weight: np.ndarray | None) -> np.ndarray | None:
    return None if weight is None or weight.all() else np.flatnonzero(weight)
