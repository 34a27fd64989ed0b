"""An exact model's scores of pairs of classes, and their votes and probabilities."""

import numpy as np

from nbsgd._model.base import pairs_by_class
from nbsgd._model.calibrated import (
    COUPLING_STEPS,
    MOST_COUPLED_ODDS,
    MOST_LOG_ODDS,
    Calibration,
)
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._onnx.expansion import expansion_scores
from nbsgd._onnx.graph import Graph


def pair_scores(graph: Graph, rows: str, model: OneVsOne) -> str:
    """Mirror `OneVsOne.pair_scores`."""
    op, n_classes = graph.op, len(model.counts)
    if callable(model.kernel.name) or model.kernel.name == "precomputed":
        raise ValueError(
            "The model cannot be converted: a callable or precomputed kernel is "
            "computed outside it. Fit it with one of the built-in kernels."
        )
    if model.centre is not None:
        rows, model = op("Sub", rows, model.centre.toarray()), model.about_centre
    kernel = model.kernel
    if n_classes <= 2:
        sums = expansion_scores(graph, rows, kernel, model.vectors, [model.coef])
        return op("Add", sums, model.intercept)
    coefs = np.split(model.coef, np.cumsum(model.counts)[:-1], axis=1)
    sums = expansion_scores(graph, rows, kernel, model.vectors, coefs)
    # A pair's score is the sum of two columns, one from each of its classes.
    halves = pairs_by_class(n_classes).argsort(axis=None).reshape(-1, 2)
    sums = op("ReduceSum", op("Gather", sums, halves, axis=1), [2], keepdims=0)
    return op("Add", sums, model.intercept)


def votes(graph: Graph, scores: str, n_classes: int) -> tuple[str, str]:
    """Mirror `OneVsOne.votes`, plain and graded."""
    op = graph.op
    own = op("Gather", scores, pairs_by_class(n_classes), axis=1)
    is_first = _is_first(n_classes)
    has_won = op("Xor", op("Less", own, 0.0), is_first)
    wins = op("ReduceSum", graph.double(has_won), [2], keepdims=0)
    sums = op("ReduceSum", op("Mul", own, 2.0 * is_first - 1), [2], keepdims=0)
    grades = op("Div", sums, op("Mul", op("Add", op("Abs", sums), 1.0), 3.0))
    return wins, op("Add", wins, grades)


def log_odds(graph: Graph, scores: str, calibration: Calibration) -> str:
    scaled = graph.op("Mul", scores, calibration.slope)
    return graph.op("Add", scaled, calibration.offset)


def probabilities(
    graph: Graph, scores: str, calibration: Calibration, n_classes: int
) -> str:
    """Mirror `Calibration.probabilities`."""
    op = graph.op
    odds = log_odds(graph, scores, calibration)
    odds = op("Clip", odds, -MOST_LOG_ODDS, MOST_LOG_ODDS)
    if n_classes == 2:
        return op("Softmax", op("Mul", odds, [0.0, 1.0]), axis=1)
    return _couple(graph, odds, n_classes)


def _couple(graph: Graph, odds: str, n_classes: int) -> str:
    """Mirror `calibrated._couple`, with a column for each other class."""
    op, is_first = graph.op, _is_first(n_classes)

    def over_others(terms: str) -> str:
        return op("ReduceSum", terms, [2], keepdims=0)

    odds = op("Clip", odds, -MOST_COUPLED_ODDS, MOST_COUPLED_ODDS)
    own = op("Gather", odds, pairs_by_class(n_classes), axis=1)
    inverse_odds = op("Exp", op("Mul", own, 1 - 2.0 * is_first))
    p = _normalised(graph, op("Div", 1.0, op("Add", over_others(inverse_odds), 1.0)))
    both = op("Add", inverse_odds, 1.0)
    lost = op("Div", inverse_odds, both)
    diagonal, cross = over_others(op("Mul", lost, lost)), op("Div", lost, both)
    others = np.arange(n_classes - 1) + is_first
    for _ in range(COUPLING_STEPS):
        off_diagonal = over_others(op("Mul", cross, op("Gather", p, others, axis=1)))
        terms = op("Mul", p, op("Sub", op("Mul", diagonal, p), off_diagonal))
        squares = op("Max", op("ReduceSum", terms, [1]), 0.0)
        step = _normalised(graph, op("Div", op("Add", off_diagonal, squares), diagonal))
        p = op("Div", op("Add", p, step), 2.0)
    return p


def _normalised(graph: Graph, rows: str) -> str:
    return graph.op("Div", rows, graph.op("ReduceSum", rows, [1]))


def _is_first(n_classes: int) -> np.ndarray:
    """Tell whether a class is the first of each of its pairs."""
    return np.arange(n_classes - 1) >= np.arange(n_classes)[:, None]
