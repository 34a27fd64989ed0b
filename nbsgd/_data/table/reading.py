"""Decide how to read each column, and read it that way ever after.

Text is parsed once for each distinct cell. A sample of those decides the reading.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nbsgd._common.features import LARGEST, check_features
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
    Table,
)
from nbsgd._data.table.levels import FEW_LEVELS, LevelIndex
from nbsgd._data.table.sources import level_text, raw_columns

_SAMPLE, _SHOWN = 400, 5
# The least shares of the cells that make text dates or lists, and numbers.
_MOST, _HALF = 0.8, 0.5
_CODE_SHARE = 0.01  # of cells with other text, above which numbers may be codes too
_REPEATS = 3  # rows for each level, on average
_SENTENCE = 4  # words
_ZERO_PADDED = re.compile(r"0\d+|\d{16,}")  # or too long for a float
_NUMBERS, _LEVELS = Reading(NUMBER), Reading(TEXT, levels=ALL)


def read_table(
    X: Any, readings: Sequence[Reading | None] = (), unused: Sequence[int] = ()
) -> Table:
    """Check X, and read it. A column with no reading gets one, unless it is `unused`."""
    if isinstance(X, Table):
        return X
    if sparse.issparse(X):
        return Table([], sparse.csr_array(check_features(X)))
    columns, unreadable, skipped = raw_columns(X, readings), [], set(unused)
    if len(readings) != len(columns):  # the caller refuses a wrong width
        readings = [None] * len(columns)
    for j, (raw, reading) in enumerate(zip(columns, readings, strict=True)):
        if j in skipped:
            pass  # whatever it now holds
        elif reading:
            columns[j] = _apply(reading, raw)
            if _is_mostly_unread(raw, columns[j]):
                unreadable.append(f"{raw.name!r} ({reading.kind})")
        elif not raw.is_empty:
            columns[j] = _with_unread(raw, _apply(_decide(raw), raw))
        else:
            columns[j] = raw._replace(reading=None)
        _check_range(columns[j])
    if unreadable:
        warn_caller(
            f"Most cells of X's column(s) {', '.join(unreadable)} cannot be read as "
            "they were at fit, and count as missing. columns_ shows the formats."
        )
    return Table(columns)


def _decide(raw: Column) -> Reading:
    if raw.kind == LIST:
        return _list_reading(raw.numbers)
    if raw.kind == TEXT:
        return _text_reading(raw)
    if raw.kind == NUMBER and _are_compact_dates(raw.values):
        return Reading(DATE, COMPACT, has_zone=False)
    return raw.reading or (_NUMBERS if raw.kind == NUMBER else Reading(raw.kind))


def _are_compact_dates(values: np.ndarray) -> bool:
    if values[0] < 19e6 or values[0] > 21e6:  # which spares most columns a pass
        return False
    known = values[~np.isnan(values)]
    return all(
        np.isnan(dates.compact_seconds(part)).mean() <= _CODE_SHARE
        for part in (known[:: 1 + len(known) // _SAMPLE], known)
    )


def _list_reading(lists: Any) -> Reading:
    lengths = {len(each) for each in lists if each is not None}
    if len(lengths) == 1 and 0 not in lengths:
        return Reading(LIST, ENTRIES, length=lengths.pop())
    return Reading(LIST, SUMMARY, length=len(SUMMARIES))


def _text_reading(raw: Column) -> Reading:
    n_levels = len(raw.levels)
    repeats = len(raw.values) >= _REPEATS * n_levels
    if raw.reading and raw.reading.format == ORDERED:
        return replace(raw.reading, levels=ALL if repeats else NONE)
    if raw.reading and (repeats or n_levels <= FEW_LEVELS):  # a category
        return _LEVELS
    counts = np.bincount(raw.values)
    filled = np.flatnonzero([not numbers.is_placeholder(each) for each in raw.levels])
    if not len(filled):
        return _LEVELS
    # Levels at even steps through the sorted rows, so that common ones weigh more.
    ends = counts[filled].cumsum()
    steps = np.linspace(0, ends[-1] - 1, min(_SAMPLE, ends[-1]))
    picked, weights = np.unique(ends.searchsorted(steps, "right"), return_counts=True)
    sample = [raw.levels[code].strip() for code in filled[picked]]

    def share(test: Callable[[str], Any]) -> float:
        return float(np.average([bool(test(each)) for each in sample], weights=weights))

    def readable(reading: Reading) -> float:
        return float(np.average(~np.isnan(_parse(reading, sample)), weights=weights))

    if share(lambda each: len(numbers.parse_list(each) or ()) > 1) >= _HALF:
        if share(lambda each: numbers.parse_list(each) is not None) == 1:
            return _list_reading(map(numbers.parse_list, raw.levels))
    if readable(Reading(DATE)) >= _MOST:
        reading = _date_reading(raw, sample)
    elif readable(Reading(DURATION)) >= _MOST:
        reading = Reading(DURATION)
    else:
        unit = numbers.commonest_unit(sample) if n_levels > FEW_LEVELS else ""
        styles = [Reading(NUMBER, style, unit=unit) for style in numbers.LOCALES]
        reading = max(styles, key=readable)
        is_padded = share(str.isdigit) == 1 and share(_ZERO_PADDED.fullmatch)
        if is_padded or readable(reading) < _HALF:
            is_prose = share(lambda each: len(each.split()) >= _SENTENCE) >= _HALF
            return Reading(TEXT, WORDS, ALL) if is_prose and not repeats else _LEVELS
        # Plain digits with no placeholder were made text on purpose: they may be codes.
        are_digits = share(str.isdigit) == 1 and not any(
            each.strip() and numbers.is_placeholder(each) for each in raw.levels
        )
        is_labelled = not unit.startswith("{}") and bool(unit)  # as in "Store 12"
        may_be_codes = are_digits or is_labelled or readable(reading) < 1 - _CODE_SHARE
        if may_be_codes and (repeats or n_levels <= FEW_LEVELS):
            return replace(reading, levels=ALL)
    return replace(reading, levels=OTHERS)


def _date_reading(raw: Column, sample: list[str]) -> Reading:
    order, is_sure = dates.find_order(raw.levels)
    if not is_sure:
        warn_caller(
            f"Day and month cannot be told apart in X's column {raw.name!r}, which is "
            f"read with the {order}. If that is wrong, convert it to dates."
        )
    if all(map(str.isdigit, sample)):
        return Reading(DATE, COMPACT, has_zone=False)
    return Reading(DATE, order, has_zone=_has_zone(sample, order))


def _has_zone(texts: Sequence[str], order: str) -> bool | None:
    """Tell whether the dates have zones, or return None if only some do."""
    moments = (dates.parse_date(each, order) for each in texts)
    found = {bool(moment.tzinfo) for moment in moments if moment}
    return found.pop() if len(found) == 1 else None


def _parse(reading: Reading, texts: Sequence[str]) -> np.ndarray:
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


def _apply(reading: Reading, raw: Column) -> Column:
    """Read a column. It is text if any of its cells count as levels."""
    if reading.kind == LIST:
        return _read_lists(reading, raw)
    if raw.kind != TEXT:
        values = _typed_values(reading, raw)
        if reading.levels == NONE:
            return Column(raw.name, reading.kind, values, reading=reading)
        distinct, codes = np.unique(values, return_inverse=True)
        levels = tuple("" if x != x else level_text(x) for x in distinct.tolist())
        return Column(raw.name, TEXT, codes, levels, distinct, reading, {})
    if not reading.has_numbers:
        return raw._replace(reading=reading, memo={})
    if reading.kind == DATE:
        few = raw.levels[:: 1 + len(raw.levels) // _SAMPLE]
        _check_zone(reading, raw, _has_zone(few, reading.format))
    parsed = _parse(reading, raw.levels)
    if reading.levels == NONE and reading.kind != TEXT:
        return Column(raw.name, reading.kind, parsed[raw.values], reading=reading)
    return raw._replace(numbers=parsed, reading=reading, memo={})


def _typed_values(reading: Reading, raw: Column) -> np.ndarray:
    if raw.kind == NUMBER and reading.format == COMPACT:
        _check_range(raw)
        return dates.compact_seconds(raw.values)
    if raw.kind != reading.kind and not raw.is_empty:
        raise _changed_kind(reading, raw)
    if raw.reading:
        _check_zone(reading, raw, raw.reading.has_zone)
    return raw.values


def _read_lists(reading: Reading, raw: Column) -> Column:
    lists, codes = raw.numbers, raw.values
    if raw.is_empty:
        lists, codes = [None], np.zeros(len(codes), int)
    elif raw.kind == TEXT:
        lists = [*map(numbers.parse_list, raw.levels)]
    elif raw.kind != LIST:
        raise _changed_kind(reading, raw)
    entries = np.full((len(lists), reading.length), np.nan)
    for row, own in zip(entries, lists, strict=True):
        if own is None:
            continue
        if reading.format == SUMMARY:
            row[0] = len(own)
            if len(own):
                row[1:] = np.mean(own), np.min(own), np.max(own), own[0], own[-1]
        elif len(own) == len(row):
            row[:] = own
        elif len(own):
            raise ValueError(
                f"X's column {raw.name!r} held lists of {len(row)} numbers at fit, but "
                f"now has one of {len(own)}."
            )
    return Column(raw.name, LIST, codes, (), entries, reading)


def _unread(raw: Column, column: Column) -> np.ndarray:
    """Return how many cells of each level were not blank, yet gave no number."""
    is_unread = np.isnan(column.floats).reshape(len(raw.values), -1).all(axis=1)
    counts = np.bincount(raw.values[is_unread], minlength=len(raw.levels))
    counts[[j for j in np.flatnonzero(counts) if not raw.levels[j].strip()]] = 0
    return counts


def _with_unread(raw: Column, column: Column) -> Column:
    """Record the placeholders of a first reading. Without other text, drop the levels."""
    reading = column.reading
    if raw.kind != TEXT or reading is None or reading.kind == TEXT:
        return column
    counts = _unread(raw, column)
    found = np.flatnonzero(counts)
    missing = [j for j in found if numbers.is_placeholder(raw.levels[j])]
    if reading.levels == OTHERS and len(missing) == len(found):
        reading = replace(reading, levels=NONE)
        column = Column(raw.name, reading.kind, column.floats)
    shown = tuple(raw.levels[j][: numbers.LONGEST] for j in found[:_SHOWN])
    reading = replace(reading, n_unread=int(counts.sum()), unread=shown)
    return column._replace(reading=reading)


def _is_mostly_unread(raw: Column, column: Column) -> bool:
    reading = column.reading
    assert reading is not None
    if raw.kind == NUMBER and reading.format == COMPACT:
        lost = np.isnan(column.floats) & ~np.isnan(raw.values)
        return bool(lost.mean() > _HALF)
    if raw.kind != TEXT or reading.levels == ALL:
        return False
    counts = _unread(raw, column)
    texts = (j for j in np.flatnonzero(counts) if raw.levels[j] not in reading.unread)
    lost = sum(counts[j] for j in texts if not numbers.is_placeholder(raw.levels[j]))
    return bool(lost > _HALF * len(raw.values))


def _changed_kind(reading: Reading, raw: Column) -> ValueError:
    return ValueError(
        f"X's column {raw.name!r} held {reading.kind} at fit, but now holds "
        f"{raw.kind}. Convert it, with NaN or None for missing values."
    )


def _check_zone(reading: Reading, raw: Column, has_zone: bool | None) -> None:
    if {reading.has_zone, has_zone} == {True, False}:
        then, now = ("without", "with") if has_zone else ("with", "without")
        raise ValueError(
            f"X's column {raw.name!r} held times {then} a zone at fit, but now holds "
            f"times {now} one. Convert them."
        )


def _check_range(column: Column) -> None:
    values = column.values if column.numbers is None else column.numbers
    if not (isinstance(values, np.ndarray) and values.dtype.kind == "f"):
        return
    largest = float(np.fmax.reduce(np.abs(values), axis=None))
    if largest > (limit := LARGEST[np.dtype("f8")]):
        found = "infinity" if np.isinf(largest) else f"{largest:.3g}, beyond {limit:g}"
        raise ValueError(
            f"X's column {column.name!r} contains {found}. Clip such values, or replace "
            "them by NaN."
        )
