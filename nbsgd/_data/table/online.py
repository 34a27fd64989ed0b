"""Features of a table that comes in chunks: their number is fixed, their scale is not.

A number is standardised by the rows so far and soft-clipped, and a missing one is the
mean. A level is hashed to a random sign vector (Weinberger et al. 2009), so that new
levels need no memory.
"""

import hashlib
import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Any, Self

import numpy as np
from sklearn.preprocessing import normalize

from nbsgd._common.features import LARGEST, Matrix
from nbsgd._common.parameters import check_option
from nbsgd._core.base.scan import all_within
from nbsgd._data.table.columns import (
    DATE,
    DURATION,
    NUMBER,
    TEXT,
    Column,
    Table,
    read_table,
)
from nbsgd._data.table.encoders import NumberEncoder, level_key
from nbsgd._data.table.encoding import DenseEncoding, Encoding, sparse_matrix
from nbsgd._io.constraints import Array, Count
from nbsgd._io.fields import stored
from nbsgd._kernel.spec import is_wide

_LEVEL_WIDTH = 16  # different levels are then about as far apart as their indicators
_CLIP = 4.0  # deviations, which no feature exceeds
# An outlier enters the moments as if it were this many deviations out.
_WINSOR_DEVIATIONS, _FEWEST_VALUES = 10.0, 30
_TINY = 1e-300  # makes a constant column zero
_UNKNOWN = ""  # the kind of a column that has had no value yet
_WIDTHS = {NUMBER: 1, DURATION: 1, DATE: 4, TEXT: _LEVEL_WIDTH, _UNKNOWN: _LEVEL_WIDTH}


@stored("OnlineEncoding", own_sizes=True)
@dataclass(frozen=True)
class OnlineEncoding:
    """`moments` has each feature's count of values, their mean and their variance.

    Wide sparse rows have no `kinds`. They are scaled to unit length.
    """

    kinds: tuple[str, ...]
    widths: tuple[Count, ...]
    moments: Annotated[np.ndarray, Array(3, None)]

    def validate(self) -> None:
        for kind, width in zip(self.kinds, self.widths, strict=True):
            if width < _WIDTHS[check_option("kind", kind, tuple(_WIDTHS))]:
                raise ValueError("a column of the stream has too few features")
        if sum(self.widths) != self.moments.shape[1] or (self.moments[::2] < 0).any():
            raise ValueError("the moments of the stream do not fit its columns")

    @classmethod
    def begin(cls, X: Table, fitted: Encoding | None) -> Self:
        """Lay out the features for the first chunk, and the columns that a fit read."""
        if X.matrix is not None and is_wide(X.matrix):
            return cls((), (), np.zeros((3, 0)))
        kinds = tuple(_UNKNOWN if each.is_empty else each.kind for each in _columns(X))
        if isinstance(fitted, DenseEncoding):
            pairs = zip(fitted.encoders, kinds, strict=True)
            kinds = tuple(each.kind if each else kind for each, kind in pairs)
        widths = tuple(_WIDTHS[kind] for kind in kinds)
        return cls(kinds, widths, np.zeros((3, sum(widths))))

    @property
    def spread(self) -> int:
        """About the summed variance of the features."""
        return len(self.kinds) or 1

    def read(self, X: Any) -> Table | np.ndarray:
        """Check a chunk. An array of plain numbers is not split into columns."""
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2
        if is_plain and self._is_numeric and X.size and all_within(X, LARGEST[X.dtype]):
            return X
        return read_table(X, self._text_columns)

    def features(self, X: Table | np.ndarray) -> Matrix:
        """Return the rows as the kernel sees them."""
        if not self.kinds:
            assert isinstance(X, Table)
            return normalize(sparse_matrix(X).astype(np.float64))
        values, (_, mean, variance) = self._values(X), self.moments
        scaled = values - mean
        scaled /= np.hypot(np.sqrt(variance), scaled / _CLIP) + _TINY
        if isinstance(X, np.ndarray):
            return scaled
        return np.nan_to_num(np.where(self._is_level, values, scaled), copy=False)

    def updated(self, X: Table | np.ndarray, rows: Any) -> Self:
        """Return the encoding that has also seen these `rows` of a chunk."""
        if not self.kinds:
            return self
        if _UNKNOWN in self.kinds:
            found = (_UNKNOWN if each.is_empty else each.kind for each in _columns(X))
            kinds = tuple(
                old or new for old, new in zip(self.kinds, found, strict=True)
            )
            self = replace(self, kinds=kinds)
        values = self._winsorised(self._values(X)[rows])
        count, mean, variance = self.moments
        is_known = ~np.isnan(values)
        # The first value is the origin, so that a constant column has no variance.
        first = values[is_known.argmax(axis=0), np.arange(len(mean))]
        mean = np.where(count > 0, mean, np.nan_to_num(first))
        gaps = np.where(is_known, values - mean, 0)
        total = count + is_known.sum(axis=0)
        divisor = np.maximum(total, 1)
        shift = gaps.sum(axis=0) / divisor
        variance = (count * variance + np.square(gaps).sum(axis=0)) / divisor - shift**2
        moments = np.array([total, mean + shift, np.maximum(variance, 0)])
        return type(self)(self.kinds, self.widths, moments)

    def _winsorised(self, values: np.ndarray) -> np.ndarray:
        count, centre, variance = self.moments
        radius = _WINSOR_DEVIATIONS * np.sqrt(variance) * (count >= _FEWEST_VALUES)
        if len(values) > count.max():  # the chunk says more than the rows before it
            with warnings.catch_warnings(action="ignore"):  # of empty columns
                low, high = np.nanquantile(values, (0.02, 0.98), axis=0)
            centre, radius = (low + high) / 2, 2.5 * (high - low)
        radius = np.where(radius > 0, radius, np.inf)
        return np.minimum(np.maximum(values, centre - radius), centre + radius)

    @cached_property
    def _is_numeric(self) -> bool:
        return set(self.kinds) == {NUMBER} and set(self.widths) == {1}

    @property
    def _text_columns(self) -> list[int]:
        return [j for j, kind in enumerate(self.kinds) if kind == TEXT]

    @cached_property
    def _is_level(self) -> np.ndarray:
        return np.repeat([kind == TEXT for kind in self.kinds], self.widths)

    def _values(self, X: Table | np.ndarray) -> np.ndarray:
        """Return the features before scaling, with NaN where they are missing."""
        if isinstance(X, np.ndarray):
            return X
        values = np.full((X.shape[0], sum(self.widths)), np.nan)
        starts = accumulate(self.widths, initial=0)
        for column, kind, start in zip(
            _columns(X, self._text_columns), self.kinds, starts, strict=False
        ):
            out = values[:, start : start + _WIDTHS[kind]]
            if kind == TEXT:
                out[:] = np.array([*map(_hashed, column.levels)])[column.values]
            elif kind:
                NumberEncoder(kind, math.nan, flags_missing=False).write(column, out)
        return values


def _columns(X: Any, text: list[int] | None = None) -> list[Column]:
    if isinstance(X, Table) and X.matrix is not None:
        X = X.matrix.toarray()
    return read_table(X, text).columns


def _hashed(level: str) -> np.ndarray:
    """Return a unit vector that depends only on what the level spells."""
    text = str(level_key(level)).encode(errors="surrogatepass")
    digest = hashlib.blake2b(text, digest_size=_LEVEL_WIDTH // 8).digest()
    bits = np.unpackbits(np.frombuffer(digest, np.uint8))
    return (2.0 * bits - 1) / math.sqrt(_LEVEL_WIDTH)
