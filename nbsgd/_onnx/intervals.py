"""A self-tuning regressor's conformal intervals."""

import numpy as np

from nbsgd._onnx.embedding import embed
from nbsgd._onnx.encoding import Rows, encode, encode_stream
from nbsgd._onnx.graph import Graph
from nbsgd._onnx.models import stream_rows, write
from nbsgd._selection.search_fit import TunedFit
from nbsgd._selection.streaming import AutoStream


def write_intervals(
    state: TunedFit | AutoStream,
    graph: Graph,
    rows: Rows,
    predictions: str,
    coverage: float,
) -> str:
    """Mirror `AutoSVR.predict_interval`, given the tensor of `predict`."""
    assert state.residuals is not None
    if isinstance(state, TunedFit):
        sizes = _fitted_sizes(state, graph, rows, predictions)
    else:
        sizes = _stream_sizes(state, graph, stream_rows(state, rows))
    gaps = graph.op("Mul", sizes, state.residuals.limits(coverage))
    return graph.clip(graph.op("Add", predictions, gaps), state.bounds)


def _fitted_sizes(
    fit: TunedFit, graph: Graph, rows: Rows, predictions: str
) -> str | float:
    if fit.intervals is None:
        return 1.0
    size = fit.intervals.size
    inputs = graph.op("Mul", graph.op("Sub", predictions, size.centre), size.factor)
    if size.embedding:
        features = encode(fit.model.encoding, graph, rows, size.embedding.kept)
        embedded = embed(size.embedding, graph, features)
        inputs = graph.op("Concat", embedded, inputs, axis=1)
    return _exponential(graph, write(size.model, graph, inputs).scores, size.ends)


def _stream_sizes(stream: AutoStream, graph: Graph, rows: Rows) -> str | float:
    sizes: str | float = 1.0
    if stream.tuned:
        predictions = write(stream.tuned, graph, rows).scores
        sizes = _fitted_sizes(stream.tuned, graph, rows, predictions)
    if not (stream.intervals and stream.intervals.learner):
        return sizes
    features = encode_stream(stream.encoding, graph, rows)
    logs = write(stream.intervals.learner.fitted, graph, features).scores
    return graph.op("Mul", sizes, _exponential(graph, logs, stream.intervals.ends))


def _exponential(graph: Graph, logs: str, ends: np.ndarray) -> str:
    return graph.op("Exp", graph.clip(logs, ends))
