"""Decide how to read a column, from a sample of its cells."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nbsgd._common.warning import warn_caller
from nbsgd._data.table import dates, numbers
from nbsgd._data.table.columns import (
    ALL,
    COMPACT,
    DATE,
    DURATION,
    ENTRIES,
    LIST,
    NONE,
    NUMBER,
    ORDERED,
    OTHERS,
    SUMMARIES,
    SUMMARY,
    TEXT,
    WORDS,
    Column,
    Reading,
)
from nbsgd._data.table.levels import FEW_LEVELS, LevelIndex

_SAMPLE = 400
# The least shares of the cells that make text dates or lists, and numbers.
_MOST, _HALF = 0.8, 0.5
_CODE_SHARE = 0.01  # of cells with other text, above which numbers may be codes too
_REPEATS = 3  # rows of a level
_SENTENCE = 4  # words
_DIGITS = 15  # that a float holds
_NUMBERS, _LEVELS = Reading(NUMBER), Reading(TEXT, levels=ALL)


class _Sample(NamedTuple):
    """Some of a column's levels but no placeholder, weighted by their cells."""

    texts: list[str]
    weights: np.ndarray
    has_placeholders: bool

    @classmethod
    def of(cls, levels: Sequence[str], counts: np.ndarray) -> "_Sample":
        is_filled = np.array([not numbers.is_placeholder(each) for each in levels])
        ends = (counts * is_filled).cumsum()
        steps = np.linspace(0, ends[-1] - 1, min(_SAMPLE, ends[-1]))
        picked, weights = np.unique(
            ends.searchsorted(steps, "right"), return_counts=True
        )
        others = any(levels[j].strip() for j in np.flatnonzero(~is_filled).tolist())
        return cls([levels[j].strip() for j in picked], weights, others)

    def share(self, test: Callable[[str], Any]) -> float:
        passed = [bool(test(each)) for each in self.texts]
        return float(np.average(passed, weights=self.weights))

    def readable(self, reading: Reading) -> float:
        passed = ~np.isnan(parse_texts(reading, self.texts))
        return float(np.average(passed, weights=self.weights))


def decide_reading(raw: Column) -> Reading:
    if raw.kind == LIST:
        return _list_reading(raw.numbers)
    if raw.kind == TEXT:
        return _text_reading(raw)
    if raw.kind == NUMBER and _are_compact_dates(raw.values):
        return Reading(DATE, COMPACT, has_zone=False)
    return raw.reading or (_NUMBERS if raw.kind == NUMBER else Reading(raw.kind))


def _are_compact_dates(values: np.ndarray) -> bool:
    few = values[:: 1 + len(values) // 4].tolist()
    if all(each < 19e6 or each > 21e6 for each in few):  # spares most columns a pass
        return False
    known = values[~np.isnan(values)]
    sample = known[:: 1 + len(known) // _SAMPLE]
    if not 19e6 < np.median(sample) < 21e6:
        return False
    return bool(np.isfinite(dates.compact_seconds(sample)).mean() >= _MOST)


def _list_reading(lists: Any) -> Reading:
    lengths = {len(each) for each in lists if each is not None}
    if len(lengths) == 1 and 0 not in lengths:
        return Reading(LIST, ENTRIES, length=lengths.pop())
    return Reading(LIST, SUMMARY, length=len(SUMMARIES))


def _text_reading(raw: Column) -> Reading:
    counts = np.bincount(raw.values)
    repeats = counts[counts >= _REPEATS].sum() >= _HALF * len(raw.values)
    is_few = len(counts) <= FEW_LEVELS
    if raw.reading and raw.reading.format == ORDERED:
        is_rich = len(raw.values) >= _REPEATS * len(counts)
        return replace(raw.reading, levels=ALL if is_rich else NONE)
    if raw.reading and (is_few or len(counts) <= _HALF * len(raw.values)):
        return _LEVELS  # as its dtype says
    if not (sample := _Sample.of(raw.levels, counts)).texts:
        return _LEVELS
    is_list = sample.share(lambda each: numbers.parse_list(each) is not None) == 1
    if is_list and not (is_few and repeats):
        return _list_reading(map(numbers.parse_list, raw.levels))
    if sample.readable(Reading(DATE)) >= _MOST:
        return _date_reading(raw, sample.texts)
    if sample.readable(Reading(DURATION)) >= _MOST:
        return Reading(DURATION, levels=OTHERS)
    if reading := _number_reading(sample, is_few, repeats):
        return reading
    is_prose = sample.share(lambda each: len(each.split()) >= _SENTENCE) >= _HALF
    return Reading(TEXT, WORDS, ALL) if is_prose and not repeats else _LEVELS


def _number_reading(sample: _Sample, is_few: bool, repeats: bool) -> Reading | None:
    """Return None if the text is not numbers. Those that may be codes keep levels."""
    unit = "" if is_few and repeats else numbers.commonest_unit(sample.texts)
    styles = [Reading(NUMBER, style, OTHERS, unit) for style in numbers.LOCALES]
    reading = max(styles, key=sample.readable)
    share, are_digits = sample.readable(reading), sample.share(str.isdigit) == 1
    if share < _HALF or (are_digits and sample.share(lambda each: len(each) > _DIGITS)):
        return None
    if not (is_few or repeats):
        return reading
    if are_digits and sample.share(lambda each: each[0] == "0" and each[1:]):
        return None
    # Digits that no placeholder made text were made text on purpose.
    is_deliberate = are_digits and not sample.has_placeholders
    is_labelled = unit and (is_few or not unit.startswith("{}"))  # as in "Store 12"
    may_be_codes = is_deliberate or is_labelled or share < 1 - _CODE_SHARE
    return replace(reading, levels=ALL) if may_be_codes else reading


def _date_reading(raw: Column, sample: list[str]) -> Reading:
    order, is_sure = dates.find_order(raw.levels)
    if not is_sure:
        warn_caller(
            f"Day and month cannot be told apart in X's column {raw.name!r}, which is "
            f"read with the {order}. If that is wrong, convert it to dates."
        )
    if all(map(str.isdigit, sample)):
        return Reading(DATE, COMPACT, OTHERS, has_zone=False)
    return Reading(DATE, order, OTHERS, has_zone=find_zone(sample, order))


def find_zone(texts: Sequence[str], order: str) -> bool | None:
    """Tell whether the dates have zones, or return None if only some do."""
    moments = (
        dates.parse_date(each, order) for each in texts[:: 1 + len(texts) // _SAMPLE]
    )
    found = {bool(moment.tzinfo) for moment in moments if moment}
    return found.pop() if len(found) == 1 else None


def parse_texts(reading: Reading, texts: Sequence[str]) -> np.ndarray:
    """Return each text's number, or NaN."""
    style = reading.format
    if reading.kind == TEXT:
        ranks = LevelIndex(reading.order, False).find(list(texts))
        return np.where(ranks < len(reading.order), ranks, np.nan)
    if reading.kind == DATE:
        return np.array([dates.seconds_of(dates.parse_date(t, style)) for t in texts])
    if reading.kind == DURATION:
        return np.array([*map(dates.parse_clock, texts)])
    return np.array([numbers.parse_number(t, style, reading.unit) for t in texts])
