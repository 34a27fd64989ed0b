"""Write ONNX nodes as nested calls."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import (
    GraphProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)
from onnx.checker import MAXIMUM_PROTOBUF

# The first in which each operator has the form used here.
OLDEST_OPSET = 14


class Graph:
    """A list of nodes. A tensor is known by its name, which `new_name` makes unique."""

    def __init__(
        self, new_name: Callable[[str], str], outer: "Graph | None" = None
    ) -> None:
        self.nodes: list[NodeProto] = []
        self._new_name, self._n_bytes = new_name, 0
        self._root: Graph = outer._root if outer else self

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and name its output. Inputs other than names are constants."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node that has `count` outputs."""
        names = [
            each if isinstance(each, str) else self.constant(each) for each in inputs
        ]
        outputs = [self._new_name(kind) for _ in range(count)]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def double(self, tensor: str) -> str:
        return self.op("Cast", tensor, to=TensorProto.DOUBLE)

    def count_rows(self, tensor: str) -> str:
        """Return a vector of one entry."""
        return self.op("Gather", self.op("Shape", tensor), [0])

    def columns(self, matrix: str, indices: Any) -> str:
        return self.op("Gather", matrix, indices, axis=1)

    def clip(self, tensor: str, bounds: np.ndarray) -> str:
        """Clip to a lower and an upper bound, which may be infinite."""
        return self.op("Min", self.op("Max", tensor, bounds[0]), bounds[1])

    def repeat(self, row: Any, like: str) -> str:
        """Return a matrix that has this row for each of those of `like`."""
        shape = self.op("Concat", self.count_rows(like), [len(row)], axis=0)
        return self.op("Expand", np.array([row], np.float64), shape)

    def spread(self, matrix: str, places: np.ndarray, others: str | np.ndarray) -> str:
        """Put a matrix's first columns at these `places` of `others`, or of a row."""
        if not isinstance(others, str):
            others = self.repeat(others, matrix)
        if not len(places):
            return others
        own = self.columns(matrix, np.arange(len(places)))
        indices = self.op("Expand", places, self.op("Shape", own))
        return self.op("ScatterElements", others, indices, own, axis=1)

    def reserve(self, n_rows: int, n_columns: int) -> None:
        """Count a large float64 constant, before it is made."""
        self._root._n_bytes += 8 * n_rows * n_columns
        if (n_bytes := self._root._n_bytes) > MAXIMUM_PROTOBUF:
            raise ValueError(
                f"The model cannot be converted: ONNX needs it as dense matrices of at "
                f"least {n_bytes / 1e9:,.1f} GB, such as {n_rows:,} by {n_columns:,}, "
                "and holds 2 GB. Use fewer columns or a smaller budget."
            )

    def join_columns(self, matrices: list[str]) -> str:
        """Put matrices of any numbers side by side, in float64."""
        return self.op("Concat", *map(self.double, matrices), axis=1)

    def require_finite(self, tensor: str, checked: str | None = None) -> str:
        """Pass a matrix on, but fail the run if it, or `checked`, has NaN or infinity.

        ONNX cannot assert, so a Reshape gets an impossible shape. Runtimes report the
        name of the node that failed.
        """
        op, checked = self.op, checked or tensor
        is_bad = op("IsNaN", op("ReduceSum", op("Sub", checked, checked), keepdims=0))
        shape = op("Add", op("Shape", tensor), op("Cast", is_bad, to=TensorProto.INT64))
        return op("Reshape", tensor, shape, name=self._new_name("NaN_or_infinity"))

    def cast_into(self, name: str, tensor: str, element_type: int) -> None:
        """Give a tensor the name and the type of an output."""
        self.nodes.append(helper.make_node("Cast", [tensor], [name], to=element_type))

    def in_blocks(
        self,
        rows: str,
        function: Callable[["Graph", str], str],
        *,
        block_rows: int,
        widths: tuple[int, int],
    ) -> str:
        """Apply a function of float64 rows to at most `block_rows` of them at a time.

        `widths` are those of its input and output. Scan needs blocks of one size, so
        the rows are shared out evenly and the last block is padded.
        """
        op = self.op
        n_rows = self.count_rows(rows)
        n_blocks = op("Max", self._divide_up(n_rows, [block_rows]), [1])
        size = op("Max", self._divide_up(n_rows, n_blocks), [1])
        missing = op("Sub", op("Mul", n_blocks, size), n_rows)
        padded = op("Pad", rows, op("Concat", [0, 0], missing, [0], axis=0))
        shape = op("Concat", n_blocks, size, [widths[0]], axis=0)
        body = self._subgraph(function, widths)
        results = op("Scan", op("Reshape", padded, shape), body=body, num_scan_inputs=1)
        return op("Slice", op("Reshape", results, [-1, widths[1]]), [0], n_rows)

    def _subgraph(
        self, function: Callable[["Graph", str], str], widths: tuple[int, int]
    ) -> GraphProto:
        inner, block = Graph(self._new_name, self), self._new_name("block")
        source, result = (
            _matrix(name, width)
            for name, width in zip((block, function(inner, block)), widths, strict=True)
        )
        return helper.make_graph(inner.nodes, block, [source], [result])

    def _divide_up(self, count: str, divisor: Any) -> str:
        raised = self.op("Sub", self.op("Add", count, divisor), [1])
        return self.op("Div", raised, divisor)

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind in "iu":
            array = array.astype(np.int64)
        return self.op("Constant", value=numpy_helper.from_array(array))


class Branch(Graph):
    """Nodes that run only if a condition holds. They may read earlier outer ones."""

    def __init__(self, outer: Graph, condition: str) -> None:
        super().__init__(outer._new_name, outer)
        branches: dict[str, Any] = {
            key: helper.make_graph([], self._new_name(key), [], [])
            for key in ("else_branch", "then_branch")
        }
        name = self._new_name("If")
        self._node = helper.make_node("If", [condition], [], name, **branches)
        outer.nodes.append(self._node)

    def export(self, matrix: str, width: int) -> str:
        """Hand a float64 matrix to the outer graph. If skipped, it has no rows."""
        skipped = Graph(self._new_name)
        results = {
            "then_branch": (self, self.op("Identity", matrix)),
            "else_branch": (skipped, skipped.constant(np.empty((0, width)))),
        }
        for attribute in self._node.attribute:
            graph, result = results[attribute.name]
            attribute.g.node.extend(graph.nodes)
            attribute.g.output.append(_matrix(result, width))
        self.nodes.clear()
        self._node.output.append(name := self._new_name("exported"))
        return name


def _matrix(name: str, width: int) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.DOUBLE, [None, width])
