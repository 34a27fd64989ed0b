"""A local model: each row goes to its cell, and a cell without rows is skipped."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from nbsgd._common.arrays import to_dense
from nbsgd._model.base import count_pairs
from nbsgd._model.fitted import UNOPPOSED, Fitted
from nbsgd._model.routed import Routed
from nbsgd._model.tree import Tree
from nbsgd._onnx.answers import Answers
from nbsgd._onnx.graph import Branch, Graph


class _Cell(NamedTuple):
    """A cell's nodes and answers. Of all the classes, it has `seen` some."""

    graph: Branch
    own: Answers
    seen: np.ndarray
    odds: int


class Cells:
    """Mirrors `Routed`. `write` is the writer of a cell's model."""

    def __init__(
        self,
        model: Routed,
        graph: Graph,
        rows: str,
        write: Callable[[Fitted, Graph, str], Answers],
    ) -> None:
        op, rows = graph.op, graph.require_finite(rows)
        self._model, self._graph, self._cells = model, graph, []
        owners, members = _route(graph, rows, model.tree, 0), []
        for number, fitted in enumerate(model.cells):
            found = op("NonZero", op("Equal", owners, number))
            members.append(op("Gather", found, 0))
            branch = Branch(graph, op("Greater", op("Size", found), 0))
            own = write(fitted, branch, branch.op("Gather", rows, members[-1]))
            seen = np.empty(0) if model.classes is None else model._seen[number]
            self._cells.append(_Cell(branch, own, seen, model._odds(number)))
        order = op("Concat", *members, axis=0)
        places = op("Range", 0, op("Size", order), 1)
        self._places = op("ScatterElements", order, order, places)

    def answers(self) -> Answers:
        n_outputs, collect = self._model.n_outputs, self._collect
        answer = self._only_scores if n_outputs == 1 else self._class_scores
        scores = collect(answer, n_outputs)

        def codes() -> str:
            column = self._graph.op("Squeeze", collect(self._codes, 1), [1])
            return self._graph.op("Cast", column, to=TensorProto.INT64)

        def pair_scores() -> str:
            if n_outputs == 1:
                return scores
            return collect(self._pair_scores, count_pairs(n_outputs))

        probabilities = cache(lambda: collect(self._probabilities, max(n_outputs, 2)))
        return Answers(scores, codes, pair_scores, probabilities)

    def _collect(self, answer: Callable[[_Cell], str], width: int) -> str:
        """Put each cell's answer for its own rows back into the rows' order."""
        parts = [cell.graph.export(answer(cell), width) for cell in self._cells]
        op = self._graph.op
        return op("Gather", op("Concat", *parts, axis=0), self._places)

    def _codes(self, cell: _Cell) -> str:
        return cell.graph.op("Gather", 1.0 * cell.seen[:, None], cell.own.codes())

    def _only_scores(self, cell: _Cell) -> str:
        if len(cell.seen) != 1:
            return cell.own.scores
        score = (2 * cell.seen[0] - 1) * math.log(cell.odds)
        return cell.graph.repeat([score], cell.own.scores)

    def _class_scores(self, cell: _Cell) -> str:
        graph, op, own = cell.graph, cell.graph.op, cell.own.scores
        n_classes, n_seen = self._model.n_outputs, len(cell.seen)
        margin = math.log(cell.odds)
        if n_seen == 1:
            own = graph.repeat([margin], own)
        elif n_seen == 2:
            own = op("Mul", own, [-0.5, 0.5])
        if not self._model._cells_vote:
            least = op("GatherElements", own, op("ArgMin", own, axis=1), axis=1)
            lowest = op("Sub", op("Min", least, 0.0), margin)
            return graph.spread(own, cell.seen, op("Mul", lowest, np.ones(n_classes)))
        if n_seen <= 2:
            grades = op("Div", own, op("Add", op("Mul", op("Abs", own), 3.0), 1.5))
            wins = op("Where", op("Greater", own, 0.0), n_seen - 1.0, 0.0)
            own = op("Add", wins, grades)
        own = op("Add", own, float(n_classes - n_seen))
        return graph.spread(own, cell.seen, np.full(n_classes, -1 / 3))

    def _pair_scores(self, cell: _Cell) -> str:
        """Mirror `Fitted.pair_scores_among`, for more than two classes."""
        pairs = np.triu_indices(self._model.n_outputs, 1)
        has_first, has_second = np.isin(pairs, cell.seen)
        own = cell.own.pair_scores()
        own = cell.graph.op("Neg", own) if len(cell.seen) == 2 else own
        others = UNOPPOSED * (has_first * 1.0 - has_second)
        return cell.graph.spread(own, np.flatnonzero(has_first & has_second), others)

    def _probabilities(self, cell: _Cell) -> str:
        own, n_classes = cell.own.probabilities(), max(self._model.n_outputs, 2)
        if not (n_unseen := n_classes - len(cell.seen)):
            return own
        rest = 1 / (cell.odds + 1)
        own = cell.graph.op("Mul", own, 1 - rest)
        return cell.graph.spread(own, cell.seen, np.full(n_classes, rest / n_unseen))


def _route(graph: Graph, rows: str, tree: Tree, first: int) -> str:
    """Return each row's cell in a tree whose cells are numbered from `first`."""
    op = graph.op
    if tree.split is None:
        return op("Expand", first, graph.count_rows(rows))
    graph.reserve(*tree.split.normals.shape)
    products = op("MatMul", rows, to_dense(tree.split.normals).T)
    parts = op("ArgMax", op("Add", products, tree.split.offsets), axis=1, keepdims=0)
    firsts = first + np.cumsum([0, *(child.n_cells for child in tree.children)])
    cells = op("Gather", firsts, parts)
    for part, child in enumerate(tree.children):
        if child.split is not None:
            deeper = _route(graph, rows, child, firsts[part])
            cells = op("Where", op("Equal", parts, part), deeper, cells)
    return cells
