"""Read any table into columns of a few kinds, the same whatever library held them."""

import datetime as dt
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from nbsgd._common.features import LARGEST, check_features, refuse_dask_frame

NUMBER, DATE, DURATION, TEXT = "numbers", "dates", "durations", "text"
MISSING_LEVEL = ""

_NUMBERS = (Real, Decimal, np.bool_)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_EPOCH = np.datetime64(0, "s")
_SECOND = np.timedelta64(1, "s")


class Column(NamedTuple):
    """Floats with NaN where missing, times being in seconds; or codes of `levels`."""

    name: Any
    kind: str
    values: np.ndarray
    levels: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        if self.kind == TEXT:
            return self.levels == (MISSING_LEVEL,)
        return bool(np.isnan(self.values).all())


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


def read_table(X: Any, text: Iterable[int] | None = None) -> Table:
    """Check X, and read it. After a fit, `text` lists the columns of categories."""
    if isinstance(X, Table):
        return X
    if sparse.issparse(X):
        return Table([], sparse.csr_array(check_features(X)))
    refuse_dask_frame(X, "X")
    is_first, text = text is None, set(text or ())
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        _check_shape(frame.shape)
        series = enumerate(frame.iter_columns())
        return Table([_read_series(each, j in text) for j, each in series])
    array, masked = _to_array(X)
    columns = []
    for j, values in enumerate(array.T):
        present = None if masked is None else ~masked[:, j]
        if values.dtype.kind in "SUTO" and j not in text:
            values = _parse_numbers(values, is_first and values.dtype.kind == "O")
        columns.append(_read_values(j, values, present, j in text))
    return Table(columns)


def _parse_numbers(values: np.ndarray, may_be_codes: bool) -> np.ndarray:
    """Read text as numbers if all of it is: an array has no type for each column."""
    items = values.tolist()
    if all(isinstance(item, str | bytes) for item in items):
        with suppress(ValueError):
            numbers = np.array([item or "nan" for item in items]).astype(np.float64)
            if not may_be_codes or (numbers[np.isfinite(numbers)] % 1).any():
                return numbers
    return values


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


def _read_series(series: Any, is_text: bool) -> Column:
    is_text = is_text or series.dtype in (nw.Categorical, nw.Enum)
    present = ~series.is_null().to_numpy()
    if present.all():
        return _read_values(series.name, series.to_numpy(), None, is_text)
    # With its nulls, each library would convert the column in a way of its own.
    known = series.drop_nulls().to_numpy()
    values = np.zeros(len(present), known.dtype)
    values[present] = known
    return _read_values(series.name, values, present, is_text)


def _read_values(
    name: Any, values: np.ndarray, present: np.ndarray | None, is_text: bool
) -> Column:
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X's column {name!r} has some.")
    if values.ndim > 1:
        raise ValueError(f"X's column {name!r} holds arrays. Give each entry a column.")
    if is_text or values.dtype.kind not in "biufmM":
        if values.dtype.kind in "mM":  # so that the text does not depend on the unit
            values = values.astype(f"{values.dtype.kind}8[us]")
        items = values.tolist()
        known = np.array([not _is_missing(item) for item in items])
        present = known if present is None else present & known
        typed = None if is_text else _unbox(values[present].tolist())
        if typed is None:
            return _text_column(name, items, present)
        values = np.zeros(len(items), typed.dtype)
        values[present] = typed
    kind = {"M": DATE, "m": DURATION}.get(values.dtype.kind, NUMBER)
    if kind != NUMBER:
        values = (values - _EPOCH if kind == DATE else values) / _SECOND
    if present is not None:
        values = np.where(present, values, np.nan)
    if values.dtype not in LARGEST:
        values = values.astype(np.float64)
    _check_range(name, values)
    return Column(name, kind, values)


def _is_missing(item: Any) -> bool:
    if isinstance(item, str):
        return item == MISSING_LEVEL
    try:
        return item is None or bool(item != item)
    except TypeError:  # pandas' NA
        return True
    except ValueError:  # an array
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
    if all_are(str) and all(map(_ISO_DATE.fullmatch, items)):
        with suppress(ValueError):  # no such day
            return np.array(items, "M8[us]")
    return None


def _in_utc(moment: Any) -> Any:
    if getattr(moment, "tzinfo", None) is None:
        return moment
    return moment.astimezone(dt.UTC).replace(tzinfo=None)


def _text_column(name: Any, items: list[Any], present: np.ndarray) -> Column:
    texts = [
        (item if type(item) is str else _level_text(item))
        if is_present
        else MISSING_LEVEL
        for item, is_present in zip(items, present.tolist(), strict=True)
    ]
    levels = tuple(sorted(set(texts)))
    code_of = {level: code for code, level in enumerate(levels)}
    return Column(name, TEXT, np.array([code_of[text] for text in texts]), levels)


def _level_text(item: Any) -> str:
    """Return a level's text, which is the same for an int and an equal float."""
    if isinstance(item, float | np.floating) and item.is_integer():
        return str(int(item))
    return str(item)


def _check_range(name: Any, values: np.ndarray) -> None:
    largest, limit = float(np.fmax.reduce(np.abs(values))), LARGEST[np.dtype("f8")]
    if largest > limit:
        found = "infinity" if np.isinf(largest) else f"{largest:.3g}, beyond {limit:g}"
        raise ValueError(
            f"X's column {name!r} contains {found}. Clip such values, or replace them "
            "by NaN."
        )
