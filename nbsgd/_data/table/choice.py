"""Choose a column's encoders. One that looks like an id is kept if it predicts."""

import re

import numpy as np

from nbsgd._data.table.columns import LIST, NONE, NUMBER, TEXT, WORDS, Column
from nbsgd._data.table.encoders import (
    CategoryEncoder,
    Encoder,
    ListEncoder,
    NumberEncoder,
    WordEncoder,
)
from nbsgd._data.table.levels import FEW_LEVELS, Evidence

EMPTY, CONSTANT, ID = "all missing", "constant", "an id"

_ID_SHARE, _FEWEST_IDS = 0.9, 10  # of distinct values, and the fewest for that test
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|index|unnamed: 0)|.*[a-z](Id|ID)")
_BINS = (2, 10)  # of an id's ranks


def choose_encoders(column: Column, evidence: Evidence) -> tuple[list[Encoder], str]:
    """Return a column's encoders, or none and the reason."""
    reading, values = column.reading, column.values
    if reading is None or column.is_empty:
        return [], EMPTY
    if (values == values[0]).all():
        return [], CONSTANT
    if reading.kind == LIST:
        return [ListEncoder.fit(column, evidence)], ""
    if reading.kind == NUMBER and _is_numbered_id(column, evidence):
        return [], ID
    encoders: list[Encoder] = []
    if reading.has_numbers:
        encoders.append(NumberEncoder.fit(reading.kind, column, evidence))
    if reading.levels != NONE:
        category = CategoryEncoder.fit(column, evidence)
        if len(category.levels) == 1:
            return encoders, "" if encoders else CONSTANT
        is_id = _are_ids(category, column, evidence)
        encoders += [] if is_id else [category]
        is_many = is_id or len(category.levels) > FEW_LEVELS
        if reading.kind == TEXT and (is_many or reading.format == WORDS):
            words = WordEncoder.fit(column, evidence)
            if words and (
                reading.format == WORDS or _predicts(words, column, evidence)
            ):
                encoders.append(words)
    return encoders, "" if encoders else ID


def _are_distinct(n_distinct: int, counts: np.ndarray) -> bool:
    return bool(counts.sum() >= _FEWEST_IDS and n_distinct > _ID_SHARE * counts.sum())


def _is_numbered_id(column: Column, evidence: Evidence) -> bool:
    """Whether it is named as an id, holds distinct integers, and predicts nothing."""
    if not _ID_NAME.fullmatch(str(column.name)):
        return False
    is_known = ~np.isnan(values := column.floats)
    distinct, ranks = np.unique(values, return_inverse=True)
    n_distinct = len(distinct) - (not is_known.all())
    return (
        not (values[is_known] % 1).any()
        and _are_distinct(n_distinct, evidence.counts[is_known])
        and not any(evidence.differs_by(ranks * n // n_distinct) for n in _BINS)
    )


def _are_ids(category: CategoryEncoder, column: Column, evidence: Evidence) -> bool:
    """Whether nearly all levels are distinct, and the repeated ones predict nothing."""
    codes = category.codes(column)[column.values]
    is_known = np.array([*map(bool, category.levels), False])
    if not _are_distinct(int(is_known.sum()), evidence.counts[is_known[codes]]):
        return False
    is_repeated = np.bincount(codes, evidence.counts) > 1
    return not evidence.differs_by(np.where(is_repeated[codes], codes + 1, 0))


def _predicts(encoder: Encoder, column: Column, evidence: Evidence) -> bool:
    """Test an encoder on levels that it has not seen."""
    rows = np.random.default_rng(0).permutation(len(column.values))
    return evidence.follows(encoder.cross_fit(column, evidence, rows, column.values))
