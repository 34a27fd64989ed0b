"""One writer for each kind of model node, in ONNX operators."""

from functools import cache, partial, singledispatch
from typing import Any

import numpy as np

from nbsgd._estimators.local.adapter import UserModel
from nbsgd._model.bounded import Bounded
from nbsgd._model.calibrated import Calibrated
from nbsgd._model.constant import Constant
from nbsgd._model.ensemble import Ensemble
from nbsgd._model.expansion import Expansion
from nbsgd._model.fitted import UNSEEN_CLASS, Fitted
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._model.recalled import Recalled
from nbsgd._model.routed import Routed
from nbsgd._model.semiparametric import Semiparametric
from nbsgd._model.thresholded import Thresholded
from nbsgd._model.transformed import Embedded, Transformed
from nbsgd._model.trended import Trended
from nbsgd._onnx import pairs
from nbsgd._onnx.answers import Answers, from_scores
from nbsgd._onnx.cells import Cells
from nbsgd._onnx.embedding import embed, interpolate
from nbsgd._onnx.encoding import Rows, encode, encode_stream, with_spellings
from nbsgd._onnx.expansion import expansion_scores
from nbsgd._onnx.graph import Graph
from nbsgd._onnx.lookup import find_rows
from nbsgd._selection.streaming import AutoStream


@singledispatch
def write(model: Any, graph: Graph, rows: Rows) -> Answers:
    """Add the nodes that take `rows` through a model.

    They are a float64 matrix or, down to the node that encodes it, a table's columns.
    """
    raise ValueError(
        f"The model cannot be converted: it holds a {type(model).__name__}."
    )


@write.register
def _user_model(model: UserModel, graph: Graph, rows: str) -> Answers:
    raise ValueError(
        f"The model cannot be converted: its cells hold a "
        f"{type(model.estimator).__name__}, and a subclass may predict in another way "
        "than its base."
    )


@write.register
def _fitted(model: Fitted, graph: Graph, rows: Rows) -> Answers:
    answers = write(model.model, graph, rows)
    if not model.schema.is_multilabel:
        return answers
    return answers._replace(
        codes=partial(graph.op, "Greater", answers.scores, 0.0),
        probabilities=partial(graph.op, "Sigmoid", answers.scores),
    )


@write.register
def _constant(model: Constant, graph: Graph, rows: str) -> Answers:
    answers = from_scores(graph, graph.repeat([model.value], rows), 1)
    return answers._replace(probabilities=lambda: graph.repeat([1.0], rows))


@write.register
def _expansion(model: Expansion, graph: Graph, rows: str) -> Answers:
    sums = expansion_scores(graph, rows, model.kernel, model.vectors, [model.coef])
    return from_scores(graph, graph.op("Add", sums, model.intercept), model.n_outputs)


@write.register
def _one_vs_one(model: OneVsOne, graph: Graph, rows: str) -> Answers:
    scores = deciding = by_pair = pairs.pair_scores(graph, rows, model)
    if model.n_outputs > 1:
        wins, scores = pairs.votes(graph, by_pair, model.n_outputs)
        deciding = scores if model.breaks_ties else wins
    answers = from_scores(graph, deciding, model.n_outputs)
    return answers._replace(scores=scores, pair_scores=lambda: by_pair)


@write.register
def _routed(model: Routed, graph: Graph, rows: str) -> Answers:
    return Cells(model, graph, rows, write).answers()


@write.register
def _calibrated(model: Calibrated, graph: Graph, rows: Rows) -> Answers:
    answers, calibration = write(model.model, graph, rows), model.calibration
    by_pair = cache(answers.pair_scores)

    @cache
    def probabilities() -> str:
        n_classes = max(model.n_outputs, 2)
        return pairs.probabilities(graph, by_pair(), calibration, n_classes)

    if model.decides and model.n_outputs == 1:
        answers = from_scores(graph, pairs.log_odds(graph, by_pair(), calibration), 1)
    elif model.decides:
        answers = from_scores(graph, graph.op("Log", probabilities()), model.n_outputs)
    return answers._replace(pair_scores=by_pair, probabilities=probabilities)


@write.register
def _recalled(model: Recalled, graph: Graph, rows: str) -> Answers:
    op, answers = graph.op, write(model.model, graph, rows)
    points, is_found = find_rows(
        graph, embed(model.embedding, graph, rows), model.points
    )
    share = op("Where", is_found, op("Gather", model.share[:, None], points), 0.0)
    own = answers.probabilities() if model.has_probabilities else answers.scores
    means = op("Mul", share, op("Gather", model.means, points))
    blend = op("Add", op("Mul", op("Sub", 1.0, share), own), means)
    if not model.has_probabilities:
        return from_scores(graph, blend, model.n_outputs)
    logs = _as_scores(graph, op("Log", blend), model.n_outputs)
    scores = op("Where", is_found, logs, answers.scores)
    answers = from_scores(graph, scores, model.n_outputs)
    return answers._replace(probabilities=lambda: blend)


@write.register
def _semiparametric(model: Semiparametric, graph: Graph, rows: str) -> Answers:
    op, vectors, exponent = graph.op, model.vectors, model.exponent
    terms = [
        expansion_scores(graph, rows, model.kernel, vectors, [model.coef], exponent),
        op("Add", op("MatMul", rows, model.slopes.T), model.intercept),
    ]
    if len(model.columns):
        x = graph.columns(rows, model.columns)
        curves = interpolate(graph, x, model.knots, model.values)
        terms.append(op("Concat", *(op("ReduceSum", c, [1]) for c in curves), axis=1))
    return from_scores(graph, op("Sum", *terms), model.n_outputs)


@write.register
def _ensemble(model: Ensemble, graph: Graph, rows: str) -> Answers:
    terms = [
        graph.op("Mul", write(member, graph, rows).scores, weight)
        for member, weight in zip(model.members, model.weights, strict=True)
    ]
    return _pooled(graph, [*terms, model.offset], model.n_outputs)


def _pooled(graph: Graph, terms: list[Any], n_outputs: int) -> Answers:
    scores = graph.op("Sum", *terms)
    scores = graph.op("LogSoftmax", scores, axis=1) if n_outputs > 1 else scores
    return from_scores(graph, scores, n_outputs)


@write.register
def _embedded(model: Embedded, graph: Graph, rows: str) -> Answers:
    return write(model.model, graph, embed(model.embedding, graph, rows))


@write.register
def _transformed(model: Transformed, graph: Graph, rows: Rows) -> Answers:
    used = np.flatnonzero(np.isin(model.encoding.sources, model.used_columns))
    return write(model.model, graph, encode(model.encoding, graph, rows, used))


@write.register
def _trended(model: Trended, graph: Graph, rows: str) -> Answers:
    op, trend, rest = graph.op, model.trend, write(model.model, graph, rows).scores
    time = op("Sub", graph.columns(rows, [trend.feature]), float(trend.centre))
    return from_scores(graph, op("Add", rest, op("Mul", time, float(trend.slope))), 1)


@write.register
def _bounded(model: Bounded, graph: Graph, rows: str) -> Answers:
    scores = write(model.model, graph, rows).scores
    return from_scores(graph, graph.clip(scores, model.bounds), 1)


@write.register
def _thresholded(model: Thresholded, graph: Graph, rows: str) -> Answers:
    return _shifted(graph, write(model.model, graph, rows), model.thresholds)


def _shifted(graph: Graph, answers: Answers, thresholds: np.ndarray) -> Answers:
    scores = graph.op("Sub", answers.scores, thresholds)
    shifted = from_scores(graph, scores, len(thresholds))
    return shifted._replace(probabilities=answers.probabilities)


@write.register
def _stream(model: AutoStream, graph: Graph, rows: Rows) -> Answers:
    op, weights, rows = graph.op, model.weights(), stream_rows(model, rows)
    features, terms = encode_stream(model.encoding, graph, rows), []
    for stream, weight in zip(model.streams, weights, strict=False):
        if weight:
            scores = write(stream.fitted, graph, features).scores
            terms.append(op("Mul", scores, weight * model._factor))
    if model.tuned and weights[-1]:
        terms.append(op("Mul", _tuned_scores(model, graph, rows), weights[-1]))
    answers = _pooled(graph, terms, model.schema.n_outputs)
    if not model.schema.n_classes:
        return from_scores(graph, graph.clip(answers.scores, model.bounds), 1)
    thresholds = model.thresholds
    return answers if thresholds is None else _shifted(graph, answers, thresholds)


def stream_rows(model: AutoStream, rows: Rows) -> Rows:
    """Each member must know the spellings that only the other saw."""
    if not model.tuned:
        return rows
    rows = with_spellings(rows, model.tuned.model.encoding)
    return with_spellings(rows, model.encoding)


def _tuned_scores(model: AutoStream, graph: Graph, rows: Rows) -> str:
    """Score the stream's classes by its fitted member, which may lack the latest."""
    tuned, schema = model.fitted, model.schema
    answers = write(tuned, graph, rows)
    if not schema.n_classes:
        return answers.scores
    shares = graph.op("Max", answers.probabilities(), np.finfo(float).tiny)
    unseen = np.full(schema.n_classes, UNSEEN_CLASS)
    codes = tuned.codes_among(schema.labels)
    return _as_scores(
        graph, graph.spread(graph.op("Log", shares), codes, unseen), schema.n_outputs
    )


def _as_scores(graph: Graph, logs: str, n_outputs: int) -> str:
    if n_outputs > 1:
        return logs
    # onnxruntime 1.20 fails to fuse a Gather of each column.
    return graph.op("MatMul", logs, np.array([[-1.0], [1.0]]))
