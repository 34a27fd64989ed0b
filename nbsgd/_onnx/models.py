"""One writer for each kind of model node, in ONNX operators."""

from collections.abc import Callable
from functools import partial, singledispatch
from typing import NamedTuple

from nbsgd._model.base import Model
from nbsgd._model.calibrated import Calibrated
from nbsgd._model.expansion import Expansion
from nbsgd._model.fitted import Fitted
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._onnx import pairs
from nbsgd._onnx.expansion import expansion_scores
from nbsgd._onnx.graph import Graph


class Answers(NamedTuple):
    """The tensors of a `Model`'s methods. The functions add their nodes if called."""

    scores: str
    codes: Callable[[], str]
    pair_scores: str = ""
    probabilities: Callable[[], str] | None = None


@singledispatch
def write(model: Model, graph: Graph, rows: str) -> Answers:
    """Add the nodes that take float64 `rows` through a model."""
    raise ValueError(
        f"The model cannot be converted: it holds a {type(model).__name__}."
    )


@write.register
def _fitted(model: Fitted, graph: Graph, rows: str) -> Answers:
    return write(model.model, graph, rows)


@write.register
def _expansion(model: Expansion, graph: Graph, rows: str) -> Answers:
    sums = expansion_scores(graph, rows, model.kernel, model.vectors, [model.coef])
    scores = graph.op("Add", sums, model.intercept)

    def softmax() -> str:
        return graph.op("Softmax", _logits(graph, scores, model), axis=1)

    return Answers(
        scores, partial(_highest, graph, scores, model), probabilities=softmax
    )


@write.register
def _one_vs_one(model: OneVsOne, graph: Graph, rows: str) -> Answers:
    scores = deciding = by_pair = pairs.pair_scores(graph, rows, model)
    if model.n_outputs > 1:
        wins, scores = pairs.votes(graph, by_pair, model.n_outputs)
        deciding = scores if model.breaks_ties else wins
    return Answers(scores, partial(_highest, graph, deciding, model), by_pair)


@write.register
def _calibrated(model: Calibrated, graph: Graph, rows: str) -> Answers:
    answers, n_classes = write(model.model, graph, rows), max(model.n_outputs, 2)
    arguments = graph, answers.pair_scores, model.calibration, n_classes
    return answers._replace(probabilities=partial(pairs.probabilities, *arguments))


def _logits(graph: Graph, scores: str, model: Model) -> str:
    """Give the first of two classes a score of zero."""
    return graph.op("Pad", scores, [0, 1, 0, 0]) if model.n_outputs == 1 else scores


def _highest(graph: Graph, scores: str, model: Model) -> str:
    return graph.op("ArgMax", _logits(graph, scores, model), axis=1, keepdims=0)
