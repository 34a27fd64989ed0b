"""From a table's typed columns to its features, with one writer for each encoder."""

import math
from collections.abc import Callable
from functools import singledispatch
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from nbsgd._data.table.columns import (
    DATE,
    LIST,
    MISSING_LEVEL,
    NONE,
    OTHERS,
    TEXT,
    VERBATIM,
    WORDS,
    Reading,
)
from nbsgd._data.table.encoders import (
    CYCLES,
    FIRST_MONDAY,
    CategoryEncoder,
    Encoder,
    ListEncoder,
    NumberEncoder,
)
from nbsgd._data.table.encoding import DenseEncoding, Encoding, SparseEncoding
from nbsgd._data.table.hashed_levels import LEVEL_WIDTH, MOST_SPELLINGS, HashedLevels
from nbsgd._data.table.levels import LevelIndex
from nbsgd._data.table.online import CLIP, TINY, OnlineEncoding
from nbsgd._onnx.graph import Graph
from nbsgd._onnx.lookup import find_texts


class Input(NamedTuple):
    """The tensors of a column, either of which it may lack, and known `spellings`."""

    name: str
    numbers: str = ""
    text: str = ""
    spellings: tuple[str, ...] = ()


Rows: TypeAlias = str | list[Input]  # a float64 matrix, or a table


def with_spellings(rows: Rows, encoding: Encoding | OnlineEncoding) -> Rows:
    """Add the spellings of an encoding's training rows to a table's columns."""
    if isinstance(rows, str) or isinstance(encoding, SparseEncoding):
        return rows
    if isinstance(encoding, DenseEncoding):
        known = [sum((e.known_texts for e in own), ()) for own in encoding.encoders]
    else:
        known = [each.spellings or () for each in encoding.levels]
    pairs = zip(rows, known or [()] * len(rows), strict=True)
    return [each._replace(spellings=(*own, *each.spellings)) for each, own in pairs]


def encode(encoding: Encoding, graph: Graph, rows: Rows, used: np.ndarray) -> str:
    """Mirror `features`. Those of an encoder that has none among the `used` are 0."""
    if not isinstance(encoding, DenseEncoding):
        return _finite(graph, graph.columns(_matrix(graph, rows), encoding.sources))
    rows, parts = with_spellings(rows, encoding), []
    for j, encoder, own in encoding.parts():
        reading, column = encoding.readings[j], _column(graph, rows, j)
        assert reading is not None
        if ((own.start <= used) & (used < own.stop)).any():
            parts.append(_features(encoder, graph, column, reading))
        elif encoder.width:
            parts.append(_zeros(graph, column, encoder.width))
    parts = parts or [_zeros(graph, _column(graph, rows, 0), 1)]
    return graph.require_finite(graph.op("Concat", *parts, axis=1))


def encode_stream(encoding: OnlineEncoding, graph: Graph, rows: Rows) -> str:
    """Mirror `OnlineEncoding.features`."""
    op = graph.op
    if not encoding.readings:
        rows = _finite(graph, _matrix(graph, rows))
        norms = op("Sqrt", op("ReduceSum", op("Mul", rows, rows), [1]))
        return op("Div", rows, op("Where", op("Equal", norms, 0.0), 1.0, norms))
    rows = with_spellings(rows, encoding)
    layout = zip(encoding.readings, encoding.levels, encoding.widths, strict=True)
    parts = [
        _stream_values(graph, _column(graph, rows, j), *own)
        for j, own in enumerate(layout)
    ]
    means = np.where(encoding.is_level, 0, encoding.scale.mean)
    gaps = _finite(graph, op("Sub", op("Concat", *parts, axis=1), means))
    squares = op("Div", op("Mul", gaps, gaps), CLIP**2)
    sizes = op("Sqrt", op("Add", squares, encoding.scale.deviation**2))
    scaled = op("Div", gaps, op("Max", sizes, TINY))  # onnxruntime drops a tiny Add
    return op("Where", encoding.is_level, gaps, scaled)


def _stream_values(
    graph: Graph,
    column: Input,
    reading: Reading | None,
    levels: HashedLevels,
    width: int,
) -> str:
    """Return a column's features before scaling, with NaN for those that it lacks."""
    missing, parts, size = np.full(width, np.nan), [], 0
    if reading is None:
        return graph.repeat(missing, column.numbers)
    if reading.kind == LIST:
        parts, size = [column.numbers], reading.length
    elif reading.has_numbers:
        encoder = NumberEncoder(reading.kind, math.nan, flags_missing=False)
        parts, size = [_features(encoder, graph, column, reading)], encoder.width
    if reading.levels != NONE:
        parts.append(_hashed(levels, graph, column, reading))
        size += LEVEL_WIDTH
    values = graph.op("Concat", *parts, axis=1)
    if size == width:
        return values
    return graph.spread(values, np.arange(min(size, width)), missing)


def _hashed(levels: HashedLevels, graph: Graph, column: Input, reading: Reading) -> str:
    if reading.format == WORDS:
        raise _words_error(column)
    if levels.spellings is None:
        raise ValueError(
            f"The model cannot be converted: its column {column.name!r} has had over "
            f"{MOST_SPELLINGS:,} spellings of levels, which a stream does not keep. "
            "Use fit, or leave that column out."
        )
    return _by_level(graph, column, reading, levels.vectors, np.zeros(LEVEL_WIDTH))


def _words_error(column: Input) -> ValueError:
    return ValueError(
        f"The model cannot be converted: it uses the words of the column "
        f"{column.name!r}, which ONNX cannot split as Python does. Fit it without "
        "that column."
    )


@singledispatch
def _features(encoder: Encoder, graph: Graph, column: Input, reading: Reading) -> str:
    """Mirror an encoder's `write`. Only that of words has no writer."""
    raise _words_error(column)


@_features.register
def _numbers(
    encoder: NumberEncoder, graph: Graph, column: Input, reading: Reading
) -> str:
    op, values = graph.op, column.numbers
    if reading.kind == TEXT:
        ranks = np.r_[np.arange(len(reading.order)), np.nan][:, None]
        index = LevelIndex(reading.order, False)
        column = column._replace(spellings=(*reading.order, *column.spellings))
        values = _by_level(
            graph, column, reading, lambda texts: ranks[index.find(texts)], ranks[-1]
        )
    is_missing = op("IsNaN", values)
    parts = [op("Where", is_missing, float(encoder.fill), values)]
    if encoder.kind == DATE:
        periods = [*CYCLES.values()]
        rest = op("Mod", op("Sub", parts[0], FIRST_MONDAY), periods, fmod=1)
        parts.append(op("Where", op("Less", rest, 0.0), op("Add", rest, periods), rest))
    if encoder.flags_missing:
        parts.append(graph.double(is_missing))
    return op("Concat", *parts, axis=1)


@_features.register
def _lists(encoder: ListEncoder, graph: Graph, column: Input, reading: Reading) -> str:
    op = graph.op
    is_missing = op("IsNaN", column.numbers)
    filled = op("Where", is_missing, encoder.fills, column.numbers)
    if not encoder.flags_missing:
        return filled
    flag = op("Min", op("ReduceSum", graph.double(is_missing), [1]), 1.0)
    return op("Concat", filled, flag, axis=1)


@_features.register
def _levels(
    encoder: CategoryEncoder, graph: Graph, column: Input, reading: Reading
) -> str:
    index = LevelIndex(encoder.levels, reading.format == VERBATIM)
    indicators = np.eye(len(encoder.statistics), encoder.n_indicators)
    table = np.c_[indicators, encoder.statistics]
    return _by_level(
        graph, column, reading, lambda texts: table[index.find(texts)], table[-1]
    )


def _by_level(
    graph: Graph,
    column: Input,
    reading: Reading,
    features: Callable[[list[str]], np.ndarray],
    unseen: np.ndarray,
) -> str:
    """Give each known spelling its row of `features`, and any other text `unseen`."""
    op, texts = graph.op, [*dict.fromkeys((MISSING_LEVEL, *column.spellings))]
    table = features(texts)
    # The sample's unseen texts stay out of the graph.
    is_kept = ~np.isclose(table, unseen, 0, 0, equal_nan=True).all(axis=1)
    is_kept[0] = True
    codes = find_texts(graph, column.text, [*compress(texts, is_kept)])
    found = op("Gather", np.vstack([table[is_kept], unseen]), codes)
    if reading.levels == OTHERS:  # a cell that is a number has the missing level
        return op("Where", op("IsNaN", column.numbers), found, table[0])
    return found


def _matrix(graph: Graph, rows: Rows) -> str:
    if isinstance(rows, str):
        return rows
    return graph.join_columns([each.numbers for each in rows])


def _column(graph: Graph, rows: Rows, j: int) -> Input:
    return (
        Input(f"x{j}", graph.columns(rows, [j])) if isinstance(rows, str) else rows[j]
    )


def _zeros(graph: Graph, column: Input, width: int) -> str:
    return graph.repeat(np.zeros(width), column.numbers or column.text)


def _finite(graph: Graph, values: str) -> str:
    """Take NaN for zero, and fail on infinity."""
    return graph.require_finite(
        graph.op("Where", graph.op("IsNaN", values), 0.0, values)
    )
