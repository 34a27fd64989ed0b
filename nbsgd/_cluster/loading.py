"""From Dask arrays and frames to checked partitions."""

from functools import partial
from typing import Any

import dask
import dask.array as da

from nbsgd._cluster.pairing import in_row_order, is_paired, pair
from nbsgd._cluster.partitions import Partitions
from nbsgd._common.column_names import read_names
from nbsgd._common.features import check_features
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema


def in_whole_rows(X: Any) -> Any:
    """Return a Dask frame as it is, and a Dask array in blocks of whole rows."""
    if not (dask.is_dask_collection(X) and getattr(X, "ndim", None) == 2):
        raise TypeError(
            f"X must be a 2-D Dask array or DataFrame, got {type(X).__name__}. For "
            "data in memory, use the estimator's own methods."
        )
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.numblocks[1] > 1 else X


def in_column_order(block: Any, columns: Any, name: str = "X") -> Any:
    """Return a frame's partition with the columns that the whole frame declares.

    Each CSV file, for one, may list them in an order of its own.
    """
    if columns is None or block.columns.equals(columns):
        return block
    if extra := block.columns.symmetric_difference(columns, sort=False).tolist():
        raise ValueError(
            f"The partitions of {name} differ in their columns: not all have {extra}. "
            "Select the columns that they share."
        )
    if block.columns.has_duplicates or columns.has_duplicates:
        raise ValueError(
            f"The partitions of {name} differ in the order of their columns, and some "
            "names are repeated. Give each column a name of its own."
        )
    return block[columns]


def load(
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    numeric_target: bool,
    pinned: bool,
    allow_2d: bool = False,
) -> Partitions:
    """Hold a checked `Dataset` for each block of rows."""
    X = in_whole_rows(X)
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    given = {"y": y, "sample_weight": sample_weight}
    columns = [getattr(each, "columns", None) for each in (X, y)]
    check = partial(_check, numeric_target, allow_2d, columns)
    # Assume that X and y are partitioned alike; if not, fetch the indexes.
    for fetch in (False, True):
        data = Partitions.hold(pair(X, given, fetch=fetch), check, pinned=pinned)
        if not any(data.gather(_is_missing)):
            return data
    raise ValueError(
        "The partitions of X hold other rows each time they are computed. Pass "
        "X.persist(), or take X, y and sample_weight from one frame."
    )


def _check(
    numeric_target: bool, allow_2d: bool, columns: list[Any], blocks: tuple[Any, ...]
) -> Dataset | None:
    """Return None if the labels or weights are those of other rows."""
    X = blocks[0]
    y, weight = (in_row_order(X, values) for values in blocks[1:])
    if not (is_paired(X, y) and is_paired(X, weight)):
        return None
    X = in_column_order(X, columns[0])
    if hasattr(y, "columns"):
        y = in_column_order(y, columns[1], "y")
    rows = check_features(X, allow_empty=True)
    schema = Schema(rows.shape[1], read_names(X))
    return Dataset.check(
        rows,
        y,
        weight,
        schema,
        numeric=numeric_target,
        allow_empty=True,
        allow_2d=allow_2d,
    )


def _is_missing(data: Dataset | None, number: int) -> bool:
    return data is None


def check_partitions(data: Partitions) -> Schema:
    """Check the partitions against each other, and return their common schema."""
    schemas, n_rows, n_weighted = zip(*data.gather(_describe), strict=True)
    widths = sorted({schema.n_features for schema in schemas})
    if len(widths) > 1:
        raise ValueError(f"The partitions of X differ in width: {widths} columns.")
    if len(widths := sorted({schema.n_targets for schema in schemas})) > 1:
        raise ValueError(f"The partitions of y differ in width: {widths} columns.")
    if not any(n_rows):
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    if not any(n_weighted):
        raise ValueError("Every sample_weight is zero. At least one must be positive.")
    return schemas[0]


def _describe(data: Dataset, number: int) -> tuple[Schema, int, int]:
    return data.schema, len(data.y), data.n_rows
