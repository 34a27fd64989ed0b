"""A table as columns of a few kinds, and the record of how each was read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbsgd._common.parameters import check_option
from nbsgd._data.table.dates import ORDERS
from nbsgd._data.table.numbers import LOCALES
from nbsgd._io.constraints import Count
from nbsgd._io.fields import stored

NUMBER, DATE, DURATION, TEXT, LIST = "numbers", "dates", "durations", "text", "lists"
MISSING_LEVEL = ""
MOST_CHARACTERS, MOST_LEVELS = 1_000_000, 10_000_000

COMPACT = "YYYYMMDD"
# Verbatim levels match only as they are spelled, or as whole numbers.
ORDERED, WORDS, VERBATIM = "ordered", "words", "verbatim"
ENTRIES, SUMMARY = "entries", "summary"
SUMMARIES = ("length", "mean", "min", "max", "first", "last")
_FORMATS = {
    NUMBER: tuple(LOCALES),
    DATE: (*ORDERS, COMPACT),
    DURATION: (),
    TEXT: (ORDERED, WORDS, VERBATIM),
    LIST: (ENTRIES, SUMMARY),
}
# Which cells count as levels: none, those that are no number or date, or all.
NONE, OTHERS, ALL = "none", "others", "all"


@stored("Reading")
@dataclass(frozen=True)
class Reading:
    """How a column's cells are read. It is decided once, by the first ones.

    `unit` is the text around each number, as in "{} kg". `order` lists the levels of
    an ordered category, and `length` counts the numbers that a list gives. `has_zone`
    is None where times may come with a zone or without. `unread` shows a few of the
    `n_unread` first cells that were taken as missing.
    """

    kind: str
    format: str = ""
    levels: str = NONE
    unit: str = ""
    order: tuple[str, ...] = ()
    length: Count = 0
    has_zone: bool | None = None
    n_unread: Count = 0
    unread: tuple[str, ...] = ()

    def validate(self) -> None:
        check_option("kind", self.kind, tuple(_FORMATS))
        check_option("format", self.format, ("", *_FORMATS[self.kind]))
        check_option("levels", self.levels, (NONE, OTHERS, ALL))
        if (self.kind == LIST) != (0 < self.length <= MOST_CHARACTERS):
            raise ValueError("a column's length does not fit its kind")

    @property
    def has_numbers(self) -> bool:
        """Whether each cell gives one number: its value, its time or its rank."""
        return self.kind in (NUMBER, DATE, DURATION) or self.format == ORDERED


class Column(NamedTuple):
    """Floats with NaN where missing, times being in seconds; or else codes.

    The codes of text index `levels`, and `numbers` if the levels spell any. Those of
    lists index `numbers`. `reading` is None until the column has been read, or if it
    is empty. `memo` holds what was computed for each level, and is shared by subsets.
    """

    name: Any
    kind: str
    values: np.ndarray
    levels: tuple[str, ...] = ()
    numbers: Any = None
    reading: Reading | None = None
    memo: Any = None

    @property
    def is_empty(self) -> bool:
        if self.kind == TEXT:
            return not any(map(str.strip, self.levels))
        return bool(np.isnan(self.values[:1]).all() and np.isnan(self.values).all())

    @property
    def floats(self) -> np.ndarray:
        """Each row's number, or for lists its numbers."""
        return self.values if self.numbers is None else self.numbers[self.values]

    def by_level(self, owner: Any, compute: Callable[[list[str]], Any]) -> Any:
        """Return a function of the levels, which is computed once for each `owner`."""
        if id(owner) not in self.memo:
            self.memo[id(owner)] = owner, compute(self.level_names())
        return self.memo[id(owner)][1]

    def level_names(self) -> list[str]:
        """Return the levels, with the missing one for those that are only numbers."""
        if self.reading is None or self.reading.levels != OTHERS:
            return list(self.levels)
        pairs = zip(self.levels, np.isnan(self.numbers).tolist(), strict=True)
        return [level if is_text else MISSING_LEVEL for level, is_text in pairs]


@dataclass(frozen=True)
class Table:
    """Columns of equal length, or else a CSR `matrix`."""

    columns: list[Column]
    matrix: Any = None

    @property
    def shape(self) -> tuple[int, int]:
        if self.matrix is not None:
            return self.matrix.shape
        return len(self.columns[0].values), len(self.columns)

    def __getitem__(self, rows: Any) -> "Table":
        if self.matrix is not None:
            return Table([], self.matrix[rows])
        return Table([each._replace(values=each.values[rows]) for each in self.columns])
