"""Take the cells out of any table, the same whatever library held them.

A raw column's `reading` is only what its dtype declares: a category, or a zone.
"""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from nbsgd._common.features import LARGEST, refuse_dask_frame
from nbsgd._data.table.columns import (
    DATE,
    DURATION,
    LIST,
    MISSING_LEVEL,
    MOST_CHARACTERS,
    MOST_LEVELS,
    NUMBER,
    ORDERED,
    TEXT,
    VERBATIM,
    Column,
    Reading,
)

_NUMBERS = (Real, Decimal, np.bool_)
_EPOCH = np.datetime64(0, "s")
_SECOND = np.timedelta64(1, "s")


def raw_columns(X: Any, readings: Sequence[Reading | None]) -> list[Column]:
    """Return the columns of X. Those whose reading is of text are made text."""
    refuse_dask_frame(X, "X")
    text = {j: each for j, each in enumerate(readings) if each and each.kind == TEXT}
    # Asking narwhals takes a tenth of the time for predicting one row of an array.
    is_array = isinstance(X, np.ndarray)
    frame = None if is_array else nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        _check_shape(frame.shape)
        series = enumerate(frame.iter_columns())
        return [_read_series(each, text.get(j)) for j, each in series]
    array, masked = _to_array(X)
    columns = []
    for j, values in enumerate(array.T):
        present = None if masked is None else ~masked[:, j]
        if values.dtype.kind in "SUT" and not any(readings[j : j + 1]):
            with suppress(ValueError):  # such an array cannot mark digits as codes
                values = values.astype(np.float64)
        columns.append(_read_values(j, values, present, text.get(j)))
    return columns


def _to_array(X: Any) -> tuple[np.ndarray, np.ndarray | None]:
    array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if array.ndim != 2:
        raise ValueError(
            "X must be a pandas, Polars or Arrow table, a 2-D array or a sparse "
            f"matrix, got a {type(X).__name__} of shape {array.shape}. Reshape your "
            "data so that each row has a value for each column."
        )
    _check_shape(array.shape)
    return array, np.ma.getmaskarray(X) if np.ma.isMaskedArray(X) else None


def _check_shape(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise ValueError(
            f"X has 0 {'sample' if shape[1] else 'feature'}(s) (shape={shape}) while "
            "a minimum of 1 is required."
        )


def _read_series(series: Any, text: Reading | None) -> Column:
    dtype = series.dtype
    if text is None and dtype in (nw.Categorical, nw.Enum):
        text = _category(series)
    if dtype == nw.String and series.implementation.is_pyarrow():
        # Arrow cannot filter string views.
        return _read_values(series.name, _objects(series.to_list()), None, text)
    present = ~series.is_null().to_numpy()
    # With its nulls, each library would convert the column in a way of its own.
    values = known = (series if present.all() else series.drop_nulls()).to_numpy()
    if known.ndim > 1:
        values = known = _objects(known)
    if len(known) < len(present):
        values = np.zeros(len(present), known.dtype)
        values[present] = known
    column = _read_values(series.name, values, None if present.all() else present, text)
    if getattr(dtype, "time_zone", None) and column.kind == DATE:
        return column._replace(reading=Reading(DATE, has_zone=True))
    return column


def _category(series: Any) -> Reading:
    # Polars calls the order of appearance an order too.
    is_incidental = series.implementation.is_polars() and series.dtype != nw.Enum
    if is_incidental or not nw.is_ordered_categorical(series):
        return Reading(TEXT)
    if series.implementation.is_polars():
        levels = series.dtype.categories
    else:
        levels = series.cat.get_categories().to_list()
    return Reading(TEXT, ORDERED, order=tuple(level_text(x).strip() for x in levels))


def _objects(items: Any) -> np.ndarray:
    return np.fromiter(items, object, len(items))


def _read_values(
    name: Any, values: np.ndarray, present: np.ndarray | None, text: Reading | None
) -> Column:
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X's column {name!r} has some.")
    has_zone = False
    if text or values.dtype.kind not in "biufmM":
        if values.dtype.kind in "mM":  # so that the text does not depend on the unit
            values = values.astype(f"{values.dtype.kind}8[us]")
        items = values.tolist()
        known = np.array([not _is_missing(item) for item in items])
        present = known if present is None else present & known
        cells = [] if text else values[present].tolist()
        typed = None if text else _unbox(cells)
        if typed is None:
            lists = None if text else _list_column(name, cells, present)
            return lists or _text_column(name, items, present, text)
        has_zone = typed.dtype.kind == "M" and bool(getattr(cells[0], "tzinfo", None))
        values = np.zeros(len(items), typed.dtype)
        values[present] = typed
    kind = {"M": DATE, "m": DURATION}.get(values.dtype.kind, NUMBER)
    if kind != NUMBER:
        values = (values - _EPOCH if kind == DATE else values) / _SECOND
    if present is not None:
        values = np.where(present, values, np.nan)
    if values.dtype not in LARGEST:
        values = values.astype(np.float64)
    if kind != DATE or np.isnan(values).all():
        return Column(name, kind, values)
    return Column(name, kind, values, reading=Reading(DATE, has_zone=has_zone))


def _is_missing(item: Any) -> bool:
    if isinstance(item, str):
        return item == MISSING_LEVEL
    if isinstance(item, np.ndarray):
        return False
    try:
        return item is None or bool(item != item)
    except TypeError:  # pandas' NA
        return True
    except ValueError:  # another kind of array, such as a Series
        return False


def _unbox(items: list[Any]) -> np.ndarray | None:
    """Return objects as an array of numbers, dates or durations, if all are such."""
    types = set(map(type, items))

    def all_are(*kinds: Any) -> bool:
        return all(issubclass(each, kinds) for each in types)

    if types and all_are(dt.timedelta, np.timedelta64):
        return np.array(items, "m8[us]")
    if all_are(*_NUMBERS):
        with suppress(OverflowError):  # such integers can only be codes
            return np.array(items, np.float64)
    if all_are(dt.date, np.datetime64):
        return np.array([_in_utc(item) for item in items], "M8[us]")
    if all_are(dt.time):
        return np.array(
            [3600 * t.hour + 60 * t.minute + t.second for t in items], "m8[s]"
        )
    if all(hasattr(each, "start_time") for each in types):  # pandas' periods
        starts = {item: item.start_time for item in set(items)}
        return np.array([starts[item] for item in items], "M8[us]")
    return None


def _in_utc(moment: Any) -> Any:
    if getattr(moment, "tzinfo", None) is None:
        return moment
    return moment.astimezone(dt.UTC).replace(tzinfo=None)


def _list_column(name: Any, cells: list[Any], present: np.ndarray) -> Column | None:
    """Return None unless all cells are lists of numbers. Equal lists share a code."""
    code_of: dict[bytes | None, int] = {None: 0}
    codes = np.zeros(len(present), int)
    for row, cell in zip(np.flatnonzero(present), cells, strict=True):
        if not isinstance(cell, list | tuple | np.ndarray):
            return None
        try:
            entries = np.asarray(cell, np.float64)
        except (ValueError, TypeError):
            return None
        _check_size(name, entries.size, MOST_CHARACTERS, "entries in a cell")
        codes[row] = code_of.setdefault(entries.tobytes(), len(code_of))
    lists = [None if key is None else np.frombuffer(key) for key in code_of]
    return Column(name, LIST, codes, numbers=lists)


def _text_column(
    name: Any, items: list[Any], present: np.ndarray, text: Reading | None
) -> Column:
    decodes = text is None or text.format != VERBATIM
    texts = [
        (item if type(item) is str else level_text(item, decodes))
        if is_present
        else MISSING_LEVEL
        for item, is_present in zip(items, present.tolist(), strict=True)
    ]
    _check_size(name, max(map(len, texts)), MOST_CHARACTERS, "characters in a cell")
    _check_size(name, len(distinct := set(texts)), MOST_LEVELS, "distinct texts")
    levels = tuple(sorted(distinct))
    code_of = {level: code for code, level in enumerate(levels)}
    codes = np.array([code_of[each] for each in texts])
    return Column(name, TEXT, codes, levels, reading=text)


def level_text(item: Any, decodes: bool = True) -> str:
    """Return a level's text, which is the same for an int and an equal float."""
    if isinstance(item, float | np.floating) and item.is_integer():
        return str(int(item))
    if decodes and isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    return str(item.tolist() if decodes and isinstance(item, np.ndarray) else item)


def _check_size(name: Any, size: int, limit: int, what: str) -> None:
    if size > limit:
        raise ValueError(
            f"X's column {name!r} has {size:,} {what}, and the limit is {limit:,}. "
            "Shorten the column, or drop it."
        )
