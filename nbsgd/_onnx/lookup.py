"""Find numbers, rows and texts in tables that the graph holds."""

import numpy as np

from nbsgd._onnx.graph import Graph


def last_not_above(graph: Graph, values: str, table: np.ndarray) -> str:
    """Search each column of `values` in its own sorted row of `table`, by bisection.

    Return the flat index of the last entry that is not above the value, or else of the
    row's first.
    """
    op, (n_columns, size) = graph.op, table.shape
    entries, starts = graph.constant(table.ravel()), size * np.arange(n_columns)
    found = op("Expand", starts, op("Shape", values))
    while size > 1:
        further = op("Add", found, size // 2)
        is_before = op("Less", values, op("Gather", entries, further))
        found, size = op("Where", is_before, found, further), size - size // 2
    return found


def find_rows(graph: Graph, rows: str, points: np.ndarray) -> tuple[str, str]:
    """Match float32 `points`. Return each row's index, and a column of which match.

    A row's key is a random projection. Its products are exact in float64, and a
    cumulative sum fixes their order, so NumPy and the graph round it alike.
    """
    op = graph.op
    graph.reserve(*points.shape)
    drawn = np.random.default_rng(0).random(points.shape[1], np.float32)
    weights = np.asarray(1 + drawn, np.float64)
    keys = np.cumsum(points * weights, axis=1)[:, -1]
    order = keys.argsort()
    own = graph.columns(op("CumSum", op("Mul", rows, weights), 1), [len(weights) - 1])
    places = op("Squeeze", last_not_above(graph, own, keys[None, order]), [1])
    indices = op("Gather", order, places)
    gaps = op("Abs", op("Sub", rows, graph.double(op("Gather", points, indices))))
    return indices, op("Equal", op("ReduceSum", gaps, [1]), 0.0)


def find_texts(graph: Graph, texts: str, known: list[str]) -> str:
    """Return each string's index among the `known`, or else the number of those."""
    found = graph.op(
        "LabelEncoder",
        texts,
        domain="ai.onnx.ml",
        keys_strings=[text.encode(errors="surrogatepass") for text in known],
        values_int64s=[*range(len(known))],
        default_int64=len(known),
    )
    return graph.op("Squeeze", found, [1])
