"""The features of one column: an encoder for numbers, lists, levels and words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import ridge_regression
from sklearn.preprocessing import normalize

from nbsgd._common.parameters import check_option
from nbsgd._data.table.columns import (
    DATE,
    DURATION,
    LIST,
    NONE,
    NUMBER,
    SUMMARIES,
    SUMMARY,
    TEXT,
    VERBATIM,
    Column,
    Reading,
)
from nbsgd._data.table.levels import FEW_LEVELS, Evidence, LevelIndex, distinct_levels
from nbsgd._io.constraints import Array, Count
from nbsgd._io.fields import stored

_DAY = 86_400.0
CYCLES = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}  # in seconds
FIRST_MONDAY = 4 * _DAY

# A column with many levels gets target means, and indicators for the commonest only.
_COMMONEST = 12
# A level needs ten rows for an indicator, or in a small table this share of them.
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.01
_SMOOTHING = 10.0  # rows at the overall mean that are added to each level
_CROSS_FITS = 5

# Chinese and Japanese have no blanks, so each of their characters is a word.
WORD = r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+"
_MOST_TERMS, _RIDGE = 50_000, 1.0


class Encoder:
    """Makes `width` features of a column. The last `n_learned` use the targets."""

    @property
    def width(self) -> int:
        raise NotImplementedError

    @property
    def n_learned(self) -> int:
        return 0

    @property
    def known_texts(self) -> tuple[str, ...]:
        """The cells of the training rows that it finds as levels."""
        return ()

    def accepts(self, reading: Reading) -> bool:
        """Tell whether it can encode a column that is read in this way."""
        raise NotImplementedError

    def suffixes(self, reading: Reading) -> list[str]:
        """Return what follows the column's name in each feature's."""
        raise NotImplementedError

    def write(self, column: Column, out: np.ndarray) -> None:
        """Fill in `out`, which has a column for each feature."""
        raise NotImplementedError

    def learn(self, column: Column, rows: np.ndarray, evidence: Evidence) -> np.ndarray:
        """Return the learned features of each of the column's levels, from `rows`."""
        raise NotImplementedError

    def is_mostly_unseen(self, column: Column) -> bool:
        return False

    def cross_fit(
        self, column: Column, evidence: Evidence, train: np.ndarray, parts: Any = None
    ) -> np.ndarray:
        """Return the learned features from the rows `train`, none seeing its target."""
        out = self.learn(column, train, evidence.take(train))[column.values]
        for own, others in _cross_folds(train, parts):
            learned = self.learn(column, others, evidence.take(others))
            out[own] = learned[column.values[own]]
        return out


def _cross_folds(train: np.ndarray, parts: Any) -> Iterator[tuple[Any, Any]]:
    """Deal shuffled rows into folds, or their `parts` in the order of appearance."""
    turns = np.arange(len(train))
    if parts is not None:
        _, first, codes = np.unique(
            parts[train], return_index=True, return_inverse=True
        )
        turns = first.argsort().argsort()[codes]
    for fold in range(_CROSS_FITS):
        is_own = turns % _CROSS_FITS == fold
        yield train[is_own], train[~is_own]


def _median(values: np.ndarray, counts: np.ndarray) -> float:
    """Return the median of the known values, each repeated by its count."""
    is_known = ~np.isnan(values)
    values, counts = values[is_known].astype(np.float64), counts[is_known]
    if not len(values) or (counts == counts[0]).all():
        return float(np.median(values)) if len(values) else 0.0
    order = values.argsort()
    ends = counts[order].cumsum()
    middle = ends.searchsorted(ends[-1] / 2), ends.searchsorted(ends[-1] / 2, "right")
    return float(values[order[list(middle)]].mean())


@stored("NumberEncoder")
@dataclass(frozen=True)
class NumberEncoder(Encoder):
    """The value, with `fill` where it is missing; a date's cycles; a missing flag."""

    kind: str
    fill: float
    flags_missing: bool

    def validate(self) -> None:
        check_option("kind", self.kind, (NUMBER, DATE, DURATION, TEXT))

    @classmethod
    def fit(cls, kind: str, column: Column, evidence: Evidence) -> Self:
        values = column.floats
        return cls(kind, _median(values, evidence.counts), bool(np.isnan(values).any()))

    @property
    def width(self) -> int:
        return 1 + len(CYCLES) * (self.kind == DATE) + self.flags_missing

    def accepts(self, reading: Reading) -> bool:
        return reading.has_numbers and reading.kind == self.kind

    def suffixes(self, reading: Reading) -> list[str]:
        cycles = [f"_time_of_{name}" for name in CYCLES if self.kind == DATE]
        return ["", *cycles, *["_missing"][: self.flags_missing]]

    def write(self, column: Column, out: np.ndarray) -> None:
        out[:, 0] = column.floats
        missing = np.isnan(out[:, 0])
        out[missing, 0] = self.fill
        if self.kind == DATE:
            periods = tuple(CYCLES.values())
            out[:, 1 : 1 + len(periods)] = (out[:, :1] - FIRST_MONDAY) % periods
        if self.flags_missing:
            out[:, -1] = missing


@stored("ListEncoder")
@dataclass(frozen=True)
class ListEncoder(Encoder):
    """A list's numbers, with `fills` where they are missing; a flag if any is."""

    fills: Annotated[np.ndarray, Array(None)]
    flags_missing: bool

    @classmethod
    def fit(cls, column: Column, evidence: Evidence) -> Self:
        entries = column.floats
        fills = np.array([_median(each, evidence.counts) for each in entries.T])
        return cls(fills, bool(np.isnan(entries).any()))

    @property
    def width(self) -> int:
        return len(self.fills) + self.flags_missing

    def accepts(self, reading: Reading) -> bool:
        return reading.kind == LIST and reading.length == len(self.fills)

    def suffixes(self, reading: Reading) -> list[str]:
        names = SUMMARIES if reading.format == SUMMARY else range(len(self.fills))
        return [f"_{name}" for name in (*names, *["missing"][: self.flags_missing])]

    def write(self, column: Column, out: np.ndarray) -> None:
        entries = column.floats
        missing = np.isnan(entries)
        out[:, : len(self.fills)] = np.where(missing, self.fills, entries)
        if self.flags_missing:
            out[:, -1] = missing.any(axis=1)


@stored("CategoryEncoder")
@dataclass(frozen=True)
class CategoryEncoder(Encoder):
    """Indicators of the first `levels`, which are sorted by count, then `statistics`.

    Those are a level's count and target encoding. Their last row is for unseen levels.
    The training rows' other `spellings` are kept for ONNX, which matches text exactly.
    """

    levels: tuple[str, ...]
    n_indicators: Count
    statistics: Annotated[np.ndarray, Array(None, None)]
    spellings: tuple[str, ...] = ()

    def validate(self) -> None:
        if not self.n_indicators <= len(self.levels) == len(self.statistics) - 1:
            raise ValueError("a column's features do not fit its levels")

    @classmethod
    def fit(cls, column: Column, evidence: Evidence) -> Self:
        names = column.level_names()
        levels = distinct_levels(names, column.values, evidence)
        others = tuple(sorted({names[j] for j in np.unique(column.values)} - {*levels}))
        codes = LevelIndex(levels, False).find(names)[column.values]
        counts, sums = evidence.totals(codes, len(levels) + 1)
        fewest = min(_FEWEST_ROWS, _LEAST_SHARE * counts.sum())
        n_common = int(np.flatnonzero(counts >= fewest).max(initial=-1)) + 1
        if len(levels) <= FEW_LEVELS:
            # Indicators of small levels are mostly noise, so they must pass a test.
            if evidence.differs_by(np.where(codes < n_common, 0, codes + 1)):
                n_common = len(levels)
            n_indicators = len(levels) - 1 if len(levels) <= 2 else n_common
            return cls(levels, n_indicators, np.empty((len(levels) + 1, 0)), others)
        statistics = np.c_[np.r_[counts[:-1], 1], _smoothed(counts, sums)]
        return cls(levels, min(n_common, _COMMONEST), statistics, others)

    @property
    def width(self) -> int:
        return self.n_indicators + self.statistics.shape[1]

    @property
    def n_learned(self) -> int:
        return max(0, self.statistics.shape[1] - 1)

    @property
    def known_texts(self) -> tuple[str, ...]:
        return self.levels + self.spellings

    def accepts(self, reading: Reading) -> bool:
        return reading.levels != NONE and reading.kind != LIST

    def suffixes(self, reading: Reading) -> list[str]:
        means = [f"_target_{i}" for i in range(self.n_learned)]
        indicators = [f"={level}" for level in self.levels[: self.n_indicators]]
        return [*indicators, *["_count"][: self.statistics.shape[1]], *means]

    def write(self, column: Column, out: np.ndarray) -> None:
        codes = self.codes(column)[column.values]
        out[:, : self.n_indicators] = codes[:, None] == np.arange(self.n_indicators)
        out[:, self.n_indicators :] = self.statistics[codes]

    def learn(self, column: Column, rows: np.ndarray, evidence: Evidence) -> np.ndarray:
        codes = self.codes(column)
        totals = evidence.totals(codes[column.values[rows]], len(self.levels) + 1)
        return _smoothed(*totals)[codes]

    def is_mostly_unseen(self, column: Column) -> bool:
        """Levels seen once foretell the share of unseen ones (Good and Turing)."""
        is_unseen = self.codes(column) == len(self.levels)
        is_unseen &= column.numbers is None or np.isnan(column.numbers)
        is_unseen[[j for j, level in enumerate(column.levels) if not level]] = False
        if is_unseen[column.values].sum() < max(5, len(column.values) // 2 + 1):
            return False
        counts = self.statistics[:-1, :1]
        return bool((counts <= 1).sum() <= 0.25 * counts.sum())

    def codes(self, column: Column) -> np.ndarray:
        """Return the index among its own levels of each of the column's."""
        is_verbatim = getattr(column.reading, "format", "") == VERBATIM
        if is_verbatim not in self._indices:
            self._indices[is_verbatim] = LevelIndex(self.levels, is_verbatim)
        return column.by_level(self, self._indices[is_verbatim].find)

    @cached_property
    def _indices(self) -> dict[bool, LevelIndex]:
        return {}


def _smoothed(counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return each level's smoothed mean targets, less the overall means.

    An overall mean that differed by fold would leak the fold's targets.
    """
    return sums / (counts[:, None] + _SMOOTHING)


@stored("WordEncoder")
@dataclass(frozen=True)
class WordEncoder(Encoder):
    """The targets as ridge regression predicts them from TF-IDF of words and pairs."""

    terms: tuple[str, ...]
    idf: Annotated[np.ndarray, Array("n_terms")]
    coef: Annotated[np.ndarray, Array("n_terms", None)]

    def validate(self) -> None:
        if not 0 < len(self.terms) == len(set(self.terms)) == len(self.idf):
            raise ValueError("a column's weights do not fit its words")

    @classmethod
    def fit(cls, column: Column, evidence: Evidence) -> Self | None:
        """Return None if no two distinct cells share a word."""
        rows = np.bincount(column.values, evidence.counts, len(column.levels))
        names = column.level_names()
        counter = _counter(min_df=2)
        try:
            found = counter.fit_transform(names[j] for j in np.flatnonzero(rows))
        except ValueError:  # no term is left
            return None
        frequencies = found.T @ rows[rows > 0]
        kept = np.sort(np.argsort(-frequencies, kind="stable")[:_MOST_TERMS])
        idf = 1 + np.log((1 + rows.sum()) / (1 + frequencies[kept]))
        plain = cls(tuple(counter.get_feature_names_out()[kept]), idf, np.empty(0))
        vectors = plain._vectors(column)
        encoder = replace(plain, coef=_ridge(vectors[column.values], evidence))
        column.by_level(encoder, lambda _: vectors)
        return encoder

    @property
    def width(self) -> int:
        return self.coef.shape[1]

    @property
    def n_learned(self) -> int:
        return self.width

    def accepts(self, reading: Reading) -> bool:
        return reading.levels != NONE and reading.kind != LIST

    def suffixes(self, reading: Reading) -> list[str]:
        return [f"_words_{i}" for i in range(self.width)]

    def write(self, column: Column, out: np.ndarray) -> None:
        out[:] = self._vectors(column)[column.values] @ self.coef

    def learn(self, column: Column, rows: np.ndarray, evidence: Evidence) -> np.ndarray:
        vectors = self._vectors(column)
        return vectors @ _ridge(vectors[column.values[rows]], evidence)

    def _vectors(self, column: Column) -> Any:
        def compute(texts: list[str]) -> Any:
            vectors = self._own_counter.transform(texts)
            vectors.data *= self.idf[vectors.indices]
            return normalize(vectors, copy=False)

        return column.by_level(self, compute)

    @cached_property
    def _own_counter(self) -> Any:
        return _counter(vocabulary=self.terms).fit([])


def _counter(**options: Any) -> Any:
    return CountVectorizer(
        token_pattern=WORD, ngram_range=(1, 2), binary=True, dtype=np.float64, **options
    )


def _ridge(vectors: Any, evidence: Evidence) -> np.ndarray:
    shape = evidence.targets.shape[1], vectors.shape[1]
    if not vectors.nnz:
        return np.zeros(shape).T
    coef = ridge_regression(
        vectors, evidence.centred, _RIDGE, sample_weight=evidence.counts, solver="lsqr"
    )
    return np.ascontiguousarray(coef.reshape(shape).T)
