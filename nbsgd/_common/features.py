"""Turn whatever is passed as X into a matrix that the compiled core may trust."""

from contextlib import suppress
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from nbsgd._common.column_names import column_labels
from nbsgd._common.parameters import ParameterError
from nbsgd._core.base.scan import all_within, inspect_compressed

Matrix: TypeAlias = np.ndarray | sparse.csr_array | sparse.csr_matrix

# The largest magnitudes whose squares can still be summed over any real matrix.
LARGEST: dict[np.dtype, float] = {np.dtype("f4"): 1e15, np.dtype("f8"): 1e140}

_INDEX_TYPES = (np.dtype(np.int32), np.dtype(np.int64))
_SELF_TUNING = "or use AutoSVC or AutoSVR, which take missing values and text"
_NOT_SPARSE = "a sparse X must not contain NaN, though AutoSVC takes it in a dense one"
_NAT = -(2.0**63)  # what NaT becomes as a float
_SCAN_BLOCK = 1 << 22  # entries scanned between two checks for Ctrl-C


def check_features(X: Any, *, allow_empty: bool = False, name: str = "X") -> Matrix:
    """Return X as a finite float32 or float64 matrix, dense or canonical CSR.

    X is never changed, and is copied only if it is not in such a form already.
    """
    given = X
    if not (type(X) is np.ndarray and X.ndim == 2 and _is_plain_float(X)):
        X = _to_csr(X, name) if sparse.issparse(X) else _to_dense(X, name)
    n_rows, width = X.shape
    if width == 0 or (n_rows == 0 and not allow_empty):
        missing = "sample" if width else "feature"
        raise ValueError(
            f"{name} has 0 {missing}(s) (shape={X.shape}) while a minimum of 1 is "
            "required."
        )
    values = X if isinstance(X, np.ndarray) else X.data
    if (found := _first_beyond_limit(values)) is not None:
        row, column = found
        if not isinstance(X, np.ndarray):
            row, column = X.indptr.searchsorted(row, "right") - 1, X.indices[row]
        where = f"column {_column_name(given, column)}, row {row}"
        value = values.reshape(len(values), -1)[found]
        remedy = f", {_SELF_TUNING}" if values is X else f": {_NOT_SPARSE}"
        raise _value_error(value, name, where, remedy if name == "X" else "")
    return X


def check_magnitudes(values: np.ndarray, name: str) -> None:
    """Refuse a 1-D or 2-D float array with NaN, infinity or squares that overflow."""
    if (found := _first_beyond_limit(values)) is not None:
        value = values.reshape(len(values), -1)[found]
        raise _value_error(value, name, f"row {found[0]}")


def refuse_nat(values: np.ndarray, given: Any, name: str) -> None:
    """Refuse the floats made from `given` if a missing date or duration is in them."""
    if isinstance(given, np.ndarray) and given.dtype.kind not in "mMO":
        return
    if (is_missing := values == _NAT).any():
        row, *columns = np.argwhere(is_missing)[0]
        where = "".join(f"column {_column_name(given, j)}, " for j in columns)
        raise ValueError(
            f"{name} contains NaT in {where}row {row}. Drop or impute missing values."
        )


def refuse_dask_frame(values: Any, name: str) -> None:
    """Refuse a Dask frame or Series, whose rows cannot be paired by position."""
    if hasattr(type(values), "divisions"):
        raise ParameterError(
            f"{name} is a Dask {type(values).__name__}, whose rows Dask may reorder. "
            "Use nbsgd.dask.fit and nbsgd.dask.predict, or compute one frame that has "
            "both the rows and their labels."
        )


def _first_beyond_limit(values: np.ndarray) -> tuple[int, int] | None:
    """Return the row and the column of the first value that is NaN or too large."""
    limit = LARGEST[values.dtype]
    table = values if values.ndim == 2 else values[:, None]
    if table.size <= _SCAN_BLOCK and all_within(table, limit):
        return None
    n_rows = max(1, _SCAN_BLOCK // table.shape[1])
    for start in range(0, len(table), n_rows):
        block = table[start : start + n_rows]
        if not all_within(block, limit):
            row, column = divmod(int(np.argmin(np.abs(block) <= limit)), block.shape[1])
            return start + row, column
    return None


def _value_error(
    value: np.floating, name: str, where: str, remedy: str = ""
) -> ValueError:
    if np.isnan(value):
        return ValueError(
            f"{name} contains NaN in {where}. Drop or impute missing values{remedy}."
        )
    if np.isinf(value):
        return ValueError(
            f"{name} contains infinity in {where}. Drop or clip such values."
        )
    return ValueError(
        f"{name} contains {value:.3g} in {where}, which is too large: sums of squares "
        f"overflow {value.dtype} beyond {LARGEST[value.dtype]:g}. Scale {name} down."
    )


def _column_name(X: Any, column: int) -> str:
    """Quote a column's name in a pandas, Polars or Arrow table, or give its number."""
    names = column_labels(X)
    return str(column) if names is None else repr(list(names)[column])


def _first_non_number(X: Any) -> tuple[str, Any] | None:
    """Return the name of a table's first column that is not numbers, and a value."""
    with suppress(ValueError, TypeError):  # not a table at all
        table = np.asarray(X, dtype=object)
        for column in range(table.shape[1] if table.ndim == 2 else 0):
            for value in table[:, column]:
                if not _is_number(value):
                    return _column_name(X, column), value
    return None


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (ValueError, TypeError, OverflowError):
        return value is None or isinstance(value, Number)
    return True


def _is_plain_float(array: np.ndarray) -> bool:
    return array.dtype in LARGEST and array.flags.aligned


def _to_dense(X: Any, name: str) -> np.ndarray:
    refuse_dask_frame(X, name)
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError(f"{name} has masked entries. Drop or impute missing values.")
    given = X
    try:
        X = check_array(
            X,
            dtype=[np.float64, np.float32],
            accept_sparse=True,
            ensure_all_finite=False,
            ensure_min_samples=0,
            ensure_min_features=0,
            input_name=name,
        )
    except (ValueError, TypeError, OverflowError) as error:
        if name == "X" and (found := _first_non_number(X)):
            reason = str(error).partition("\n")[0]
            raise ParameterError(
                f"X must hold real numbers, but its column {found[0]} has "
                f"{found[1]!r:.60} ({reason:.100}). Encode or impute such values, "
                f"{_SELF_TUNING}."
            ) from None
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be a 2-D table of real numbers. {error}") from None
    if sparse.issparse(X):  # a DataFrame of sparse columns
        return _to_csr(X, name)
    refuse_nat(X, given, name)
    return X if _is_plain_float(X) else X.astype(X.dtype.type)


def _to_csr(X: Any, name: str) -> Any:
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, got shape {X.shape}. Reshape your data, for one row "
            f"with {name}.reshape(1, -1)."
        )
    if X.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: {name} has dtype {X.dtype}.")
    # SciPy's conversions trust the indices as blindly as the core does.
    if X.format != "csr":
        _check_structure(X, name)
        X = X.tocsr()
    canonical = _check_structure(X, name)
    if canonical and _has_plain_parts(X):
        return X
    n_stored = X.indptr[-1]
    X = type(X)(
        (X.data[:n_stored].copy(), X.indices[:n_stored].copy(), X.indptr.copy()),
        shape=X.shape,
    )
    X.sum_duplicates()
    return X if X.dtype in LARGEST else X.astype(np.float64)


def _has_plain_parts(X: Any) -> bool:
    return (
        X.dtype in LARGEST
        and X.indices.dtype == X.indptr.dtype
        and X.indices.dtype in _INDEX_TYPES
        and len(X.data) == X.indptr[-1]
        and all(_is_packed(part) for part in (X.data, X.indices, X.indptr))
    )


def _is_packed(array: np.ndarray) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned


def _check_structure(X: Any, name: str) -> bool:
    """Refuse indices that point outside X; tell whether they are sorted and unique."""
    valid, canonical = True, False
    if X.format in ("csr", "csc", "bsr"):
        valid, canonical = _inspect_compressed(X)
    elif X.format == "coo":
        valid = all(
            index.shape == X.data.shape and ((index >= 0) & (index < size)).all()
            for index, size in zip((X.row, X.col), X.shape, strict=True)
        )
    elif X.format == "lil":
        lengths = [len(row) for row in X.rows]
        valid = len(lengths) == X.shape[0] and lengths == [len(row) for row in X.data]
    if not valid:
        raise ValueError(
            f"{name} is a malformed {X.format.upper()} matrix: its index arrays do not "
            f"fit its data or its shape {X.shape}. Build it again from valid indices."
        )
    return canonical


def _inspect_compressed(X: Any) -> tuple[bool, bool]:
    n_major, width = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        n_major, width = n_major // X.blocksize[0], width // X.blocksize[1]
    indptr, indices = X.indptr, X.indices
    if not (
        indptr.dtype.kind in "iu"
        and indices.dtype.kind in "iu"
        and indptr.shape == (n_major + 1,)
        and X.data.ndim == (3 if X.format == "bsr" else 1)
        and indices.shape == X.data.shape[:1]
    ):
        return False, False
    if not (
        indptr.dtype == indices.dtype
        and indptr.dtype in _INDEX_TYPES
        and _is_packed(indptr)
        and _is_packed(indices)
    ):
        indptr, indices = indptr.astype(np.int64), indices.astype(np.int64)
    return inspect_compressed(indptr, indices, width)
