"""One writer for each kind of embedding: from features to the kernel's rows."""

from functools import singledispatch
from typing import Any

import numpy as np
from onnx import TensorProto

from nbsgd._model.embedding import _CLIP, Scales, Warps
from nbsgd._onnx.graph import Graph
from nbsgd._onnx.lookup import last_not_above


@singledispatch
def embed(embedding: Any, graph: Graph, features: str) -> str:
    """Mirror an embedding's `apply`."""
    raise ValueError(
        f"The model cannot be converted: it holds a {type(embedding).__name__}."
    )


@embed.register
def _warps(warps: Warps, graph: Graph, features: str) -> str:
    """Take the steps of `numpy.interp`, so that a recalled row is the same row."""
    op, knots, values = graph.op, warps.knots, warps.values
    gaps, rises = (np.diff(each, append=each[:, -1:]) for each in (knots, values))
    slopes = np.divide(rises, gaps, out=np.zeros(gaps.shape), where=gaps > 0)
    x = graph.columns(features, warps.kept)
    pieces = last_not_above(graph, x, knots)
    knot, value, slope = (
        op("Gather", each.ravel(), pieces) for each in (knots, values, slopes)
    )
    warped = op("Add", op("Mul", slope, op("Sub", x, knot)), value)
    is_before = op("Less", x, knots[:, 0])
    return rounded(graph, op("Where", is_before, values[:, 0], warped))


@embed.register
def _scales(scales: Scales, graph: Graph, features: str) -> str:
    scaled = graph.op("Mul", graph.op("Sub", features, scales.centre), scales.factors)
    return rounded(graph, graph.op("Clip", scaled, -_CLIP, _CLIP))


def rounded(graph: Graph, rows: str) -> str:
    """Round float64 rows to the nearest float32."""
    return graph.double(graph.op("Cast", rows, to=TensorProto.FLOAT))
