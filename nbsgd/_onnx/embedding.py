"""One writer for each kind of embedding: from features to the kernel's rows."""

from collections.abc import Iterable
from functools import singledispatch
from typing import Any

import numpy as np
from onnx import TensorProto

from nbsgd._model.embedding import LARGEST_COORDINATE, Mixed, Scales, Warps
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
    x = graph.columns(features, warps.kept)
    return rounded(graph, interpolate(graph, x, warps.knots, [warps.values])[0])


@embed.register
def _mixed(mixed: Mixed, graph: Graph, features: str) -> str:
    warped = embed(mixed.warps, graph, features)
    return rounded(graph, graph.op("MatMul", warped, mixed.matrix.T))


@embed.register
def _scales(scales: Scales, graph: Graph, features: str) -> str:
    scaled = graph.op("Mul", graph.op("Sub", features, scales.centre), scales.factors)
    clipped = graph.op("Clip", scaled, -LARGEST_COORDINATE, LARGEST_COORDINATE)
    return rounded(graph, clipped)


def interpolate(
    graph: Graph, x: str, knots: np.ndarray, tables: Iterable[np.ndarray]
) -> list[str]:
    """Interpolate each column of x in each table of values at its `knots`.

    These are the core's steps, so that a recalled row is the same row.
    """
    op, pieces, results = graph.op, last_not_above(graph, x, knots), []
    along = op("Sub", x, op("Gather", knots.ravel(), pieces))
    is_before = op("Less", x, knots[:, 0])
    for values in tables:
        gaps, rises = (np.diff(each, append=each[:, -1:]) for each in (knots, values))
        slopes = np.divide(rises, gaps, out=np.zeros(gaps.shape), where=gaps > 0)
        value, slope = (op("Gather", each.ravel(), pieces) for each in (values, slopes))
        between = op("Add", op("Mul", slope, along), value)
        results.append(op("Where", is_before, values[:, 0], between))
    return results


def rounded(graph: Graph, rows: str) -> str:
    """Round float64 rows to the nearest float32."""
    return graph.double(graph.op("Cast", rows, to=TensorProto.FLOAT))
