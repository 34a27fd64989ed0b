"""The features of one column: of numbers or times, or of categories."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from sklearn.preprocessing import TargetEncoder

from nbsgd._common.parameters import check_option
from nbsgd._data.table.columns import DATE, DURATION, NUMBER, TEXT, Column
from nbsgd._io.constraints import Array, Count
from nbsgd._io.fields import stored

_DAY = 86_400.0
# Periods in seconds: the time of day, of the week and of the year.
_CYCLES = (_DAY, 7 * _DAY, 365.2425 * _DAY)
_FIRST_MONDAY = 4 * _DAY

# A column with more levels gets target means, and indicators for the commonest only.
_MOST_INDICATORS, _COMMONEST = 32, 12
# A level needs ten rows for an indicator, or in a small table this share of them.
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.01
_SMOOTHING = 10.0  # rows at the overall mean that are added to each level
_CROSS_FITS = 5

_DIGITS, _TRUTHS = re.compile(r"[0-9]{1,18}"), {"False": 0, "True": 1}

_ID_SHARE, _FEWEST_IDS = (
    0.9,
    10,
)  # of distinct values, and the fewest values for that test
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|index)|unnamed: 0)|.*[a-z](Id|ID)")


@stored("NumberEncoder")
@dataclass(frozen=True)
class NumberEncoder:
    """The value, with `fill` where it is missing; a date's cycles; a missing flag."""

    kind: str
    fill: float
    flags_missing: bool

    def validate(self) -> None:
        check_option("kind", self.kind, (NUMBER, DATE, DURATION))

    @classmethod
    def fit(cls, column: Column) -> Self:
        known = column.values[~np.isnan(column.values)].astype(np.float64)
        return cls(
            column.kind, float(np.median(known)), len(known) < len(column.values)
        )

    @property
    def width(self) -> int:
        return 1 + len(_CYCLES) * (self.kind == DATE) + self.flags_missing

    def write(self, column: Column, out: np.ndarray) -> None:
        """Fill in `out`, which has a column for each feature."""
        if column.kind != self.kind and not column.is_empty:
            raise ValueError(
                f"X's column {column.name!r} held {self.kind} at fit, but now holds "
                f"{column.kind}. Convert it, with NaN or None for missing values."
            )
        out[:, 0] = column.values if column.kind == self.kind else np.nan
        missing = np.isnan(out[:, 0])
        out[missing, 0] = self.fill
        if self.kind == DATE:
            out[:, 1 : 1 + len(_CYCLES)] = (out[:, :1] - _FIRST_MONDAY) % _CYCLES
        if self.flags_missing:
            out[:, -1] = missing


@stored("CategoryEncoder")
@dataclass(frozen=True)
class CategoryEncoder:
    """Indicators of the first `levels`, which are sorted by count, then `statistics`.

    Those are a level's count and target encoding. Their last row is for unseen levels.
    """

    levels: tuple[str, ...]
    n_indicators: Count
    statistics: Annotated[np.ndarray, Array(None, None)]

    kind = TEXT

    def validate(self) -> None:
        if not self.n_indicators <= len(self.levels) == len(self.statistics) - 1:
            raise ValueError("a column's features do not fit its levels")

    @classmethod
    def fit(cls, column: Column, targets: np.ndarray) -> Self:
        counts = np.bincount(column.values)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        levels = tuple(column.levels[code] for code in order)
        fewest = min(_FEWEST_ROWS, _LEAST_SHARE * len(column.values))
        n_common = int(np.count_nonzero(counts >= fewest))
        if len(levels) <= _MOST_INDICATORS:
            n_indicators = 1 if len(levels) == 2 else n_common
            return cls(levels, n_indicators, np.empty((len(levels) + 1, 0)))
        plain = cls(levels, min(n_common, _COMMONEST), np.empty(0))
        means = plain._means(plain._codes(column), targets)
        return replace(plain, statistics=np.c_[np.r_[counts[order], 1], means])

    @property
    def width(self) -> int:
        return self.n_indicators + self.statistics.shape[1]

    @property
    def uses_target(self) -> bool:
        return self.statistics.size > 0

    def write(self, column: Column, out: np.ndarray) -> None:
        """Fill in `out`, which has a column for each feature."""
        codes = self._codes(column)
        out[:, : self.n_indicators] = codes[:, None] == np.arange(self.n_indicators)
        out[:, self.n_indicators :] = self.statistics[codes]

    def cross_fit(
        self, column: Column, targets: np.ndarray, train: np.ndarray, out: np.ndarray
    ) -> None:
        """Rewrite the means from the shuffled rows `train`, none seeing its target."""
        codes, out = self._codes(column), out[:, self.n_indicators + 1 :]
        out[:] = self._means(codes[train], targets[train])[codes]
        for first in range(_CROSS_FITS):
            own = slice(first, None, _CROSS_FITS)
            others = np.delete(train, own)
            means = self._means(codes[others], targets[others])
            out[train[own]] = means[codes[train[own]]]

    @cached_property
    def _code_of(self) -> dict[Any, int]:
        """A level is found by its text, or else by the number that it spells."""
        codes = {level: code for code, level in enumerate(self.levels)}
        return {level_key(level): code for level, code in codes.items()} | codes

    def _codes(self, column: Column) -> np.ndarray:
        find, unseen = self._code_of.get, len(self.levels)
        known = [find(level, find(level_key(level), unseen)) for level in column.levels]
        return np.array(known)[column.values]

    def _means(self, codes: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each level's smoothed mean targets, less the overall means.

        An overall mean that differed by fold would leak the fold's targets.
        """
        encoder = TargetEncoder(
            categories=[np.arange(len(self.levels) + 1)],
            target_type="continuous",
            smooth=_SMOOTHING,
        )
        centred = (targets - targets.mean(axis=0)).T
        return np.transpose(
            [encoder.fit(codes[:, None], y).encodings_[0] for y in centred]
        )


def level_key(level: str) -> Any:
    """Return 1 for "01" and for "True", and other text as it is."""
    return int(level) if _DIGITS.fullmatch(level) else _TRUTHS.get(level, level)


def is_constant(column: Column) -> bool:
    values = column.values
    return bool((values == values[0]).all()) or column.is_empty


def is_identifier(column: Column) -> bool:
    """Whether nearly all values are distinct: of text, or of integers named as ids."""
    values = column.values
    if column.kind == TEXT:
        values = values[np.array(list(map(bool, column.levels)))[values]]
    else:
        values = values[~np.isnan(values)]
        if not _ID_NAME.fullmatch(str(column.name)) or (values % 1).any():
            return False
    return len(values) >= _FEWEST_IDS and len(np.unique(values)) > _ID_SHARE * len(
        values
    )
