"""Give each row of X its own label and weight.

Partitions of one frame are paired as they come, from one evaluation. Otherwise a
unique index pairs the rows, or else their position, if Dask has not changed the order
and gives the same one each time.
"""

from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dask_expr.io import FromPandas
from dask.utils import key_split

from nbsgd._cluster.partitions import identity
from nbsgd._common.validation import to_array

# Tasks of the shuffles that hand rows on in the order of their arrival.
_SHUFFLES = ("zpartd", "shuffle-transfer", "hash-join-transfer")

_SHUFFLED = "a shuffle, merge or sort may give another order each time it is computed"
_SORTED = "dd.from_pandas sorts rows by their index, and it made only one of the two"
_REPEATED = "their indexes differ in order, and repeat some labels"


def pair(X: Any, given: dict[str, Any], *, fetch: bool) -> list[tuple[Any, ...]]:
    """Return each partition's delayed block of X and of each of the given values.

    With `fetch`, a Dask Series is not expected to be partitioned as a frame X is.
    """
    return _blocks(
        [X, *(_partition(each, X, name, fetch) for name, each in given.items())]
    )


def in_row_order(block: Any, values: Any) -> Any:
    """Return values in the order of a block of X, if they have the same index."""
    if is_paired(block, values) or not _is_permutation(block.index, values.index):
        return values
    return values.reindex(block.index)


def is_paired(block: Any, values: Any) -> bool:
    """Tell whether pairing by position agrees with the indexes, if both have one."""
    return not (_has_index(block) and _has_index(values)) or block.index.equals(
        values.index
    )


def _partition(values: Any, X: Any, name: str, fetch: bool) -> Any:
    """Return one value for each row, partitioned like X, or a scalar for all rows."""
    if values is None or np.isscalar(values):
        return values
    if _has_index(X) and _has_index(values):
        if _is_frame(values) and not fetch and _are_copartitioned(X, values):
            return values
        return _partition_by_index(values, X, name)
    shuffles = _shuffles(X), _shuffles(values)
    # A frame's shuffles are planned anew each time; an array's graph is fixed.
    if any(shuffles) and (
        _is_frame(X) or _is_frame(values) or shuffles[0] != shuffles[1]
    ):
        raise _pairing_error(name, _SHUFFLED)
    if _is_one_sorted(X, values):
        raise _pairing_error(name, _SORTED)
    if not dask.is_dask_collection(values):
        values = da.from_array(to_array(values, name), chunks=-1)
    if isinstance(values, da.Array) and not np.isnan(values.shape[0]):
        lengths = _lengths(X)
        _check_length(sum(lengths), values.shape[0], name)
        values = values.rechunk((lengths, *values.shape[1:]))
    if values.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions and {name} has {values.npartitions}. "
            f"Take both from one frame, or pass {name}.to_dask_array(lengths=True)."
        )
    return values


def _partition_by_index(values: Any, X: Any, name: str) -> list[Any]:
    """Bring the values and X's index to this process, and split them by block."""
    indexes = dask.compute(*(block.index for [block] in _blocks([X])))
    column = values.compute() if _is_frame(values) else values
    index, lengths = indexes[0].append(list(indexes[1:])), list(map(len, indexes))
    _check_length(len(index), len(column), name)
    if _is_permutation(index, column.index):
        return [column.reindex(own) for own in indexes]
    if _shuffles(X) or _shuffles(values):
        raise _pairing_error(name, _SHUFFLED)
    if not index.equals(column.index):
        if _is_permutation(index.unique(), column.index.unique()):
            raise _pairing_error(name, _REPEATED)
        if _is_one_sorted(X, values):
            raise _pairing_error(name, _SORTED)
    return np.split(np.asarray(column), np.cumsum(lengths[:-1], dtype=np.intp))


def _are_copartitioned(X: Any, values: Any) -> bool:
    """Tell whether two frames have as many partitions, and the very same shuffles."""
    if values.npartitions != X.npartitions:
        return False
    return len({len(_shuffles(each)) for each in (X, values, _zip([X, values]))}) == 1


def _shuffles(values: Any) -> set[Any]:
    """Name the shuffles in a collection's graph."""
    keys = values.__dask_graph__() if dask.is_dask_collection(values) else ()
    names = {key[0] if isinstance(key, tuple) else key for key in keys}
    return {name for name in names if key_split(name) in _SHUFFLES}


def _is_one_sorted(X: Any, values: Any) -> bool:
    """Tell whether `dd.from_pandas` moved the rows of one and not of the other."""
    moved = _was_sorted(X), _was_sorted(values)
    if moved[0] is None and isinstance(values, pd.DataFrame | pd.Series):
        return not values.index.is_monotonic_increasing
    return set(moved) == {True, False}


def _was_sorted(values: Any) -> bool | None:
    """Tell whether `dd.from_pandas` moved rows. An array made of them cannot tell."""
    if _is_frame(values):
        return any(
            source.sort and not source.operand("frame").index.is_monotonic_increasing
            for source in values.expr.find_operations(FromPandas)
        )
    keys = values.__dask_graph__() if isinstance(values, da.Array) else ()
    return None if "frompandas" in map(key_split, keys) else False


def _blocks(collections: list[Any]) -> list[tuple[Any, ...]]:
    """Return each partition's delayed block of each collection, list or scalar.

    Optimised one by one, X, y and the weights would each read a common source again,
    and could end up partitioned differently. So frames are only simplified, together,
    which is what keeps a reader to the columns that are used.
    """
    n_blocks = collections[0].npartitions
    frames = [each for each in collections if _is_frame(each)]
    if frames:
        together = _zip(frames)
        simplified = together.simplify()
        # Simplifying may give each frame a shuffle, and so an order, of its own.
        if len(_shuffles(simplified)) == len(_shuffles(together)):
            together = simplified
        bundles = together.to_delayed(optimize_graph=False)
        unbundled = ([each[index] for each in bundles] for index in range(len(frames)))

    def blocks_of(values: Any) -> list[Any]:
        if isinstance(values, da.Array):
            return values.to_delayed(optimize_graph=False).ravel().tolist()
        if _is_frame(values):
            return next(unbundled)
        if isinstance(values, list):
            return list(map(dask.delayed(identity), values))
        return [dask.delayed(identity)(values)] * n_blocks

    return list(zip(*map(blocks_of, collections), strict=True))


def _zip(frames: list[Any]) -> Any:
    return dd.map_partitions(
        _bundle, *frames, meta=(None, object), enforce_metadata=False
    )


def _bundle(*blocks: Any) -> tuple[Any, ...]:
    return blocks


def _is_frame(values: Any) -> bool:
    return isinstance(values, dd.DataFrame | dd.Series)


def _has_index(values: Any) -> bool:
    return _is_frame(values) or isinstance(values, pd.DataFrame | pd.Series)


def _is_permutation(index: pd.Index, other: pd.Index) -> bool:
    """Tell whether two indexes have the same labels, each of them once."""
    return (
        (len(index), index.nlevels) == (len(other), other.nlevels)
        and index.is_unique
        and bool(index.isin(other).all())
    )


def _lengths(X: Any) -> tuple[int, ...]:
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        return tuple(X.chunks[0])
    shapes = dask.compute(*(block.shape for [block] in _blocks([X])))
    return tuple(shape[0] for shape in shapes)


def _check_length(n_rows: int, n_values: int, name: str) -> None:
    if n_values != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and "
            f"{n_values}. Pass one value for each row."
        )


def _pairing_error(name: str, reason: str) -> ValueError:
    return ValueError(
        f"The rows of X cannot be paired with {name}: {reason}. Pass both as columns "
        "of one Dask frame, without .values, or as a frame and a Series with the same "
        "unique index."
    )
