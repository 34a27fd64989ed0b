"""Read each column as was decided for it. Each distinct text is parsed once."""

from collections.abc import Sequence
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
    LIST,
    NONE,
    NUMBER,
    OTHERS,
    SUMMARY,
    TEXT,
    Column,
    Reading,
    Table,
)
from nbsgd._data.table.inference import decide_reading, find_zone, parse_texts
from nbsgd._data.table.sources import level_text, raw_columns

_SHOWN, _HALF = 5, 0.5


def read_table(
    X: Any, readings: Sequence[Reading | None] = (), unused: Sequence[int] = ()
) -> Table:
    """Check X, and read it. A column with no reading gets one, unless `unused`."""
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
        elif not _has_no_value(raw):
            columns[j] = _with_unread(raw, _apply(decide_reading(raw), raw))
        else:
            columns[j] = raw._replace(reading=None)
        _check_range(columns[j])
    if unreadable:
        warn_caller(
            f"Most cells of X's column(s) {', '.join(unreadable)} cannot be read as "
            "they were at fit, and count as missing. columns_ shows the formats."
        )
    return Table(columns)


def _has_no_value(raw: Column) -> bool:
    return raw.is_empty or (
        len(raw.levels) == 1 and numbers.is_placeholder(raw.levels[0])
    )


def _apply(reading: Reading, raw: Column) -> Column:
    """Read a column. It is text if any of its cells count as levels."""
    if reading.kind == LIST:
        return _read_lists(reading, raw)
    if raw.kind != TEXT:
        values = _typed_values(reading, raw)
        if reading.levels == NONE:
            return Column(raw.name, reading.kind, values, reading=reading)
        return _as_text(raw.name, values, reading)
    if not reading.has_numbers:
        return raw._replace(reading=reading, memo={})
    if reading.kind == DATE:
        _check_zone(reading, raw, find_zone(raw.levels, reading.format))
        if reading.format not in dates.ORDERS and dates.find_order(raw.levels)[0]:
            warn_caller(
                f"X's column {raw.name!r} has dates like 03/04/2021, whose order "
                "fit did not see. They are read with the month first if possible. "
                "Convert them to dates."
            )
    parsed = parse_texts(reading, raw.levels)
    if reading.levels == NONE and reading.kind != TEXT:
        return Column(raw.name, reading.kind, parsed[raw.values], reading=reading)
    return raw._replace(numbers=parsed, reading=reading, memo={})


def _as_text(name: Any, values: np.ndarray, reading: Reading | None) -> Column:
    distinct, codes = np.unique(values, return_inverse=True)
    levels = tuple("" if x != x else level_text(x) for x in distinct.tolist())
    return Column(name, TEXT, codes, levels, distinct, reading, {})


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
    """Record the cells that gave no number. Mere placeholders are no levels."""
    reading = column.reading
    assert reading is not None
    if raw.kind == NUMBER and reading.format == COMPACT:
        raw = _as_text(raw.name, raw.values, None)
    if raw.kind != TEXT or reading.kind == TEXT:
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
        raw = _as_text(raw.name, raw.values, None)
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
            f"X's column {column.name!r} contains {found}. Clip such values, or "
            "replace them by NaN."
        )
