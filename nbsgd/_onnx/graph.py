"""Write ONNX nodes as nested calls."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

# The first in which each operator has the form used here.
OLDEST_OPSET = 14


class Graph:
    """A list of nodes. A tensor is known by its name, which `new_name` makes unique."""

    def __init__(self, new_name: Callable[[str], str]) -> None:
        self.nodes: list[NodeProto] = []
        self._new_name = new_name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and name its output. Inputs other than names are constants."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node that has `count` outputs."""
        names = [
            each if isinstance(each, str) else self._constant(each) for each in inputs
        ]
        outputs = [self._new_name(kind) for _ in range(count)]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def double(self, tensor: str) -> str:
        return self.op("Cast", tensor, to=TensorProto.DOUBLE)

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
        n_rows = op("Gather", op("Shape", rows), [0])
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
        inner, block = Graph(self._new_name), self._new_name("block")
        source, result = (
            helper.make_tensor_value_info(name, TensorProto.DOUBLE, [None, width])
            for name, width in zip((block, function(inner, block)), widths, strict=True)
        )
        return helper.make_graph(inner.nodes, block, [source], [result])

    def _divide_up(self, count: str, divisor: Any) -> str:
        raised = self.op("Sub", self.op("Add", count, divisor), [1])
        return self.op("Div", raised, divisor)

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind in "iu":
            array = array.astype(np.int64)
        return self.op("Constant", value=numpy_helper.from_array(array))
