"""Features of a table that comes in chunks: their number is fixed, their scale is not.

A number is standardised by the rows so far and soft-clipped, and a missing one is the
mean. Levels are hashed, and so are the words of free text.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

from nbsgd._common.features import LARGEST, Matrix
from nbsgd._core.base.scan import all_within
from nbsgd._data.table.columns import (
    DATE,
    LIST,
    NONE,
    NUMBER,
    WORDS,
    Column,
    Reading,
    Table,
)
from nbsgd._data.table.encoders import WORD, NumberEncoder
from nbsgd._data.table.encoding import (
    DenseEncoding,
    Encoding,
    read_numbers,
    sparse_matrix,
)
from nbsgd._data.table.hashed_levels import LEVEL_WIDTH, HashedLevels
from nbsgd._data.table.reading import read_table
from nbsgd._data.table.running_scale import RunningScale
from nbsgd._io.constraints import Count
from nbsgd._io.fields import stored
from nbsgd._kernel.spec import is_wide

CLIP = 4.0  # deviations, which no feature exceeds
TINY = 1e-300  # makes a constant column zero
_WORDS_WIDTH = 256


@stored("OnlineEncoding", own_sizes=True)
@dataclass(frozen=True)
class OnlineEncoding:
    """Each column has a reading, so many features, and the levels that it has shown.

    Wide sparse rows have no `readings`. They are scaled to unit length. A column that
    has had no value yet has None, and the width of a category.
    """

    readings: tuple[Reading | None, ...]
    widths: tuple[Count, ...]
    levels: tuple[HashedLevels, ...]
    scale: RunningScale

    def validate(self) -> None:
        if len(self.levels) != len(self.readings):
            raise ValueError("the levels of the stream do not fit its columns")
        for reading, width in zip(self.readings, self.widths, strict=True):
            if width < min(_width(reading), LEVEL_WIDTH):
                raise ValueError("a column of the stream has too few features")
        if sum(self.widths) != len(self.scale.mean):
            raise ValueError("the scale of the stream does not fit its columns")

    @classmethod
    def begin(cls, X: Table, fitted: Encoding | None) -> Self:
        """Lay out the features for the first chunk, and the columns that a fit read."""
        if X.matrix is not None and is_wide(X.matrix):
            return cls((), (), (), RunningScale.of_width(0))
        known = fitted.readings if isinstance(fitted, DenseEncoding) else []
        readings = tuple(each.reading for each in _columns(X, known))
        widths = tuple(map(_width, readings))
        levels = (HashedLevels(),) * len(readings)
        return cls(readings, widths, levels, RunningScale.of_width(sum(widths)))

    @property
    def spread(self) -> int:
        """About the summed variance of the features."""
        return sum(max(1, each.length) if each else 1 for each in self.readings) or 1

    def read(self, X: Any) -> Table | np.ndarray:
        """Check a chunk. An array of plain numbers is not split into columns."""
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2
        if is_plain and self._is_numeric and X.size and all_within(X, LARGEST[X.dtype]):
            return X
        return read_table(X, self.readings) if self.readings else read_numbers(X)

    def features(self, X: Table | np.ndarray) -> Matrix:
        """Return the rows as the kernel sees them."""
        if not self.readings:
            assert isinstance(X, Table)
            return normalize(sparse_matrix(X).astype(np.float64))
        values = self._values(X)
        scaled = values - self.scale.mean
        scaled /= np.hypot(self.scale.deviation, scaled / CLIP) + TINY
        if isinstance(X, np.ndarray):
            return scaled
        return np.nan_to_num(np.where(self.is_level, values, scaled), copy=False)

    def updated(self, X: Table | np.ndarray, rows: Any) -> Self:
        """Return the encoding that has also seen these `rows` of a chunk."""
        if not self.readings:
            return self
        if not all(self.readings):
            readings = tuple(each.reading for each in _columns(X, self.readings))
            self = replace(self, readings=readings)
        levels = self.levels
        if not self._is_numeric:
            pairs = zip(levels, _columns(X, self.readings), strict=True)
            levels = tuple(own.updated(_level_names(each, rows)) for own, each in pairs)
        scale = self.scale.updated(self._values(X)[rows])
        return type(self)(self.readings, self.widths, levels, scale)

    @property
    def suffixes(self) -> list[tuple[int, str]]:
        """Each feature's column, and what follows that column's name in its own."""
        return [
            (j, f"_{i}" if width > 1 else "")
            for j, width in enumerate(self.widths)
            for i in range(width)
        ]

    @cached_property
    def _is_numeric(self) -> bool:
        kinds = {each and each.kind for each in self.readings}
        return kinds == {NUMBER} and set(self.widths) == {1}

    @cached_property
    def is_level(self) -> np.ndarray:
        """Which features are hashes, and so are not scaled."""
        pairs = zip(self.readings, self.widths, strict=True)
        return np.concatenate([np.arange(n) >= _n_numbers(each) for each, n in pairs])

    def _values(self, X: Table | np.ndarray) -> np.ndarray:
        """Return the features before scaling, with NaN where they are missing."""
        if isinstance(X, np.ndarray):
            return X
        values = np.full((X.shape[0], sum(self.widths)), np.nan)
        bounds = pairwise(accumulate(self.widths, initial=0))
        for column, reading, levels, (start, stop) in zip(
            _columns(X, self.readings), self.readings, self.levels, bounds, strict=True
        ):
            if reading:
                _write(column, reading, levels, values[:, start:stop])
        return values


def _n_numbers(reading: Reading | None) -> int:
    """Return how many of a column's features are numbers. Its hashes follow them."""
    if reading is None:
        return 0
    return 4 if reading.kind == DATE else reading.length or int(reading.has_numbers)


def _width(reading: Reading | None) -> int:
    if reading and reading.levels == NONE:
        return _n_numbers(reading)
    is_prose = reading and reading.format == WORDS
    return _WORDS_WIDTH if is_prose else _n_numbers(reading) + LEVEL_WIDTH


def _level_names(column: Column, rows: Any) -> list[str]:
    """Return the levels that these rows have, if the column is read as levels."""
    if (
        not (reading := column.reading)
        or reading.levels == NONE
        or reading.format == WORDS
    ):
        return []
    names = column.level_names()
    return [names[j] for j in np.unique(column.values[rows])]


def _write(
    column: Column, reading: Reading, levels: HashedLevels, out: np.ndarray
) -> None:
    """Fill in a column's features, or as many as `out` has room for."""
    if reading.kind == LIST:
        out[:, : reading.length] = column.floats[:, : out.shape[1]]
    elif reading.has_numbers:
        NumberEncoder(reading.kind, math.nan, flags_missing=False).write(column, out)
    if reading.levels == NONE:
        return
    out = out[:, _n_numbers(reading) :]
    if reading.format == WORDS:
        hasher = HashingVectorizer(n_features=out.shape[1], token_pattern=WORD)
        out[:] = column.by_level(reading, hasher.transform)[column.values].toarray()
    else:
        signs = column.by_level(levels, levels.vectors)
        out[:] = signs[column.values, : out.shape[1]]


def _columns(X: Any, readings: Sequence[Reading | None]) -> list[Column]:
    if isinstance(X, Table) and X.matrix is not None:
        X = X.matrix.toarray()
    return read_table(X, readings).columns
