"""From Dask arrays and frames to checked partitions."""

from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np

from nbsgd._cluster.partitions import Partitions, identity
from nbsgd._common.validation import TrainingData, check_training_data


def in_whole_rows(X: Any) -> Any:
    """Return a Dask frame as it is, and a Dask array in blocks of whole rows."""
    if not (dask.is_dask_collection(X) and getattr(X, "ndim", None) == 2):
        raise TypeError(
            f"X must be a 2-D Dask array or DataFrame, got {type(X).__name__}. For "
            "data in memory, use the estimator's own methods."
        )
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.numblocks[1] > 1 else X


def in_column_order(block: Any, columns: Any) -> Any:
    """Return a frame's partition with the columns that the whole frame declares.

    Each CSV file, for one, may list them in an order of its own.
    """
    if columns is None or block.columns.equals(columns):
        return block
    if odd := block.columns.symmetric_difference(columns, sort=False).tolist():
        raise ValueError(
            f"The partitions of X differ in their columns: not all have {odd}. Select "
            "the columns that they share."
        )
    if block.columns.has_duplicates or columns.has_duplicates:
        raise ValueError(
            "The partitions of X differ in the order of their columns, and some names "
            "are repeated. Give each column a name of its own."
        )
    return block[columns]


def load(
    X: Any, y: Any, sample_weight: Any, *, numeric_target: bool, tied: bool
) -> Partitions:
    """Hold a checked `TrainingData` for each block of rows."""
    X = in_whole_rows(X)
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    given = [X, _aligned(y, X, "y"), _aligned(sample_weight, X, "sample_weight")]
    check = partial(_check, numeric_target, getattr(X, "columns", None))
    return Partitions.hold(_blocks(given), check, tied=tied)


def _check(numeric_target: bool, columns: Any, blocks: tuple[Any, ...]) -> TrainingData:
    X, y, weight = blocks
    return check_training_data(
        in_column_order(X, columns),
        y,
        weight,
        numeric_target=numeric_target,
        allow_empty=True,
    )


def _blocks(collections: list[Any]) -> list[tuple[Any, ...]]:
    """Return each partition's delayed block of each collection, or scalar.

    Optimised one by one, X, y and the weights would each read a common source again,
    and could end up partitioned differently. So frames are only simplified, together,
    which is what keeps a reader to the columns that are used.
    """
    n_blocks = collections[0].npartitions
    frames = [each for each in collections if _is_frame(each)]
    if frames:
        together = dd.map_partitions(
            _bundle, *frames, meta=(None, object), enforce_metadata=False
        )
        bundles = together.simplify().to_delayed(optimize_graph=False)
        unbundled = ([each[place] for each in bundles] for place in range(len(frames)))

    def blocks_of(values: Any) -> list[Any]:
        if isinstance(values, da.Array):
            return values.to_delayed(optimize_graph=False).ravel().tolist()
        if _is_frame(values):
            return next(unbundled)
        return [dask.delayed(identity)(values)] * n_blocks

    return list(zip(*map(blocks_of, collections), strict=True))


def _is_frame(values: Any) -> bool:
    return isinstance(values, dd.DataFrame | dd.Series)


def _bundle(*blocks: Any) -> tuple[Any, ...]:
    return blocks


def _aligned(values: Any, X: Any, name: str) -> Any:
    """Return one value for each row, cut as X is cut, or else one for all rows."""
    if values is None or np.isscalar(values):
        return values
    if not dask.is_dask_collection(values):
        values = da.from_array(np.asarray(values), chunks=-1)
    if isinstance(values, da.Array) and not np.isnan(values.shape[0]):
        lengths = _lengths(X)
        if values.shape[0] != sum(lengths):
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {sum(lengths)} "
                f"and {values.shape[0]}. Pass one value for each row."
            )
        values = values.rechunk((lengths, *values.shape[1:]))
    if values.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions and {name} has {values.npartitions}. "
            f"Take both from one frame, or pass {name}.to_dask_array(lengths=True)."
        )
    return values


def _lengths(X: Any) -> tuple[int, ...]:
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        return tuple(X.chunks[0])
    shapes = dask.compute(*(block.shape for [block] in _blocks([X])))
    return tuple(shape[0] for shape in shapes)


def check_partitions(data: Partitions) -> TrainingData:
    """Check what no partition can alone, and return the first without its rows."""
    headers, n_rows, n_weighty = zip(*data.gather(_describe), strict=True)
    widths = sorted({header.X.shape[1] for header in headers})
    if len(widths) > 1:
        raise ValueError(f"The partitions of X differ in width: {widths} columns.")
    if not any(n_rows):
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    if not any(n_weighty):
        raise ValueError("Every sample_weight is zero. At least one must be positive.")
    return headers[0]


def _describe(data: TrainingData, number: int) -> tuple[TrainingData, int, int]:
    header = TrainingData(
        data.X[:0].copy(), data.y[:0].copy(), None, data.feature_names
    )
    n_weighty = len(data.y) if data.weight is None else np.count_nonzero(data.weight)
    return header, len(data.y), int(n_weighty)
