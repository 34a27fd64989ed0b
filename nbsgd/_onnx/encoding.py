"""From a table's typed columns to its features, with one writer for each encoder."""

import math
from functools import singledispatch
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
from nbsgd._data.table.encoding import DenseEncoding, Encoding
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


def encode(encoding: Encoding, graph: Graph, rows: Rows, used: np.ndarray) -> str:
    """Mirror `features`. Those of an encoder that has none among the `used` are 0."""
    if not isinstance(encoding, DenseEncoding):
        assert isinstance(rows, str)
        return _finite(graph, graph.columns(rows, encoding.sources))
    parts = []
    for j, encoder, own in encoding.parts():
        reading, column = encoding.readings[j], _column(graph, rows, j)
        assert reading is not None
        if ((own.start <= used) & (used < own.stop)).any():
            known = (s for each in encoding.encoders[j] for s in each.known_texts)
            column = column._replace(spellings=(*known, *column.spellings))
            parts.append(_features(encoder, graph, column, reading))
        elif encoder.width:
            parts.append(_zeros(graph, column, encoder.width))
    parts = parts or [_zeros(graph, _column(graph, rows, 0), 1)]
    return graph.require_finite(graph.op("Concat", *parts, axis=1))


def encode_stream(encoding: OnlineEncoding, graph: Graph, rows: Rows) -> str:
    """Mirror `OnlineEncoding.features`."""
    op = graph.op
    if not encoding.readings:
        assert isinstance(rows, str)
        rows = _finite(graph, rows)
        norms = op("Sqrt", op("ReduceSum", op("Mul", rows, rows), [1]))
        return op("Div", rows, op("Where", op("Equal", norms, 0.0), 1.0, norms))
    pairs = enumerate(zip(encoding.readings, encoding.widths, strict=True))
    parts = [_stream_values(graph, _column(graph, rows, j), *own) for j, own in pairs]
    gaps = _finite(graph, op("Sub", op("Concat", *parts, axis=1), encoding.scale.mean))
    squares = op("Div", op("Mul", gaps, gaps), CLIP**2)
    sizes = op("Sqrt", op("Add", squares, encoding.scale.deviation**2))
    return op("Div", gaps, op("Max", sizes, TINY))  # onnxruntime drops a tiny Add


def _stream_values(
    graph: Graph, column: Input, reading: Reading | None, width: int
) -> str:
    """Return a column's features before scaling, with NaN for those that it lacks."""
    missing = np.full(width, np.nan)
    if reading is None:
        return graph.repeat(missing, column.numbers)
    if reading.levels != NONE:
        raise ValueError(
            f"The model cannot be converted: after partial_fit it hashes the "
            f"{'words' if reading.format == WORDS else 'levels'} of the column "
            f"{column.name!r}, which ONNX cannot do. Use fit, or make that column "
            "numbers."
        )
    values, size = column.numbers, reading.length
    if reading.kind != LIST:
        encoder = NumberEncoder(reading.kind, math.nan, flags_missing=False)
        values, size = _features(encoder, graph, column, reading), encoder.width
    if size == width:
        return values
    return graph.spread(values, np.arange(min(size, width)), missing)


@singledispatch
def _features(encoder: Encoder, graph: Graph, column: Input, reading: Reading) -> str:
    """Mirror an encoder's `write`. Only that of words has no writer."""
    raise ValueError(
        f"The model cannot be converted: it uses the words of the column "
        f"{column.name!r}, which ONNX cannot split as Python does. Fit it without "
        "that column."
    )


@_features.register
def _numbers(
    encoder: NumberEncoder, graph: Graph, column: Input, reading: Reading
) -> str:
    op, values = graph.op, column.numbers
    if reading.kind == TEXT:
        codes = _codes(graph, column, reading.order, False)
        ranks = np.r_[np.arange(len(reading.order)), np.nan]
        values = op("Gather", ranks[:, None], codes)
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
    op, is_verbatim = graph.op, reading.format == VERBATIM
    codes = _codes(graph, column, encoder.levels, is_verbatim)
    if reading.levels == OTHERS:  # a cell that is a number has no level
        [missing] = LevelIndex(encoder.levels, is_verbatim).find([MISSING_LEVEL])
        is_text = op("Squeeze", op("IsNaN", column.numbers), [1])
        codes = op("Where", is_text, codes, missing)
    indicators = np.eye(len(encoder.statistics), encoder.n_indicators)
    return op("Gather", np.c_[indicators, encoder.statistics], codes)


def _codes(
    graph: Graph, column: Input, levels: tuple[str, ...], is_verbatim: bool
) -> str:
    """Find the known spellings as Python does, and take any other for unseen."""
    texts = [*dict.fromkeys((MISSING_LEVEL, *levels, *column.spellings))]
    codes = LevelIndex(levels, is_verbatim).find(texts).tolist()
    # The sample's unseen texts stay out of the graph.
    pairs = zip(texts, codes, strict=True)
    known = {text: code for text, code in pairs if code < len(levels) or not text}
    return find_texts(graph, column.text, known, len(levels))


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
