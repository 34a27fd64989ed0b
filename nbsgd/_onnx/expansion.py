"""A kernel expansion in standard ONNX operators, in float64.

ONNX's own SVM operators store float32, lack the Laplacian kernel, and lose the digits
of rows far from zero.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nbsgd._common.arrays import to_dense
from nbsgd._common.features import Matrix
from nbsgd._kernel.matrices import LEAST_SQUARE
from nbsgd._kernel.spec import KernelSpec
from nbsgd._model.scoring import weight_vectors
from nbsgd._onnx.graph import Graph

_BLOCK_VALUES = 1 << 20  # the largest tensor of a block of rows: 8 MB


def expansion_scores(
    graph: Graph,
    rows: str,
    kernel: KernelSpec,
    vectors: Matrix,
    coefs: Sequence[np.ndarray],
    exponent: float = 2.0,
) -> str:
    """Return ``K(rows, vectors) @ block_diag(*coefs).T``, or fail if it overflows."""
    sums = _sums(graph, graph.require_finite(rows), kernel, vectors, coefs, exponent)
    return graph.require_finite(sums)


def _sums(
    graph: Graph,
    rows: str,
    kernel: KernelSpec,
    vectors: Matrix,
    coefs: Sequence[np.ndarray],
    exponent: float,
) -> str:
    sizes = [coef.shape[1] for coef in coefs]
    n_vectors, n_features = vectors.shape
    n_outputs = sum(len(coef) for coef in coefs)
    if kernel.name == "linear" or not n_vectors:
        graph.reserve(n_outputs, n_features)
        ranges = pairwise(np.cumsum([0, *sizes]))
        weights = [
            to_dense(weight_vectors(vectors[start:stop], coef))
            for (start, stop), coef in zip(ranges, coefs, strict=True)
        ]
        return graph.op("MatMul", rows, np.vstack(weights).T)
    graph.reserve(n_vectors, n_features + len(coefs[0]))

    def block_scores(graph: Graph, block: str) -> str:
        values = _kernel_values(graph, block, kernel, to_dense(vectors), exponent)
        parts = graph.ops("Split", len(sizes), values, sizes, axis=1)
        scores = [
            graph.op("MatMul", part, coef.T)
            for part, coef in zip(parts, coefs, strict=True)
        ]
        return graph.op("Concat", *scores, axis=1)

    row_values = n_vectors * (n_features if kernel.name == "laplacian" else 1)
    return graph.in_blocks(
        rows,
        block_scores,
        block_rows=max(1, _BLOCK_VALUES // row_values),
        widths=(n_features, n_outputs),
    )


def _kernel_values(
    graph: Graph, rows: str, kernel: KernelSpec, vectors: np.ndarray, exponent: float
) -> str:
    op, gamma = graph.op, float(kernel.gamma)
    if kernel.name == "laplacian":
        differences = op("Sub", op("Unsqueeze", rows, [1]), vectors)
        distances = op("ReduceSum", op("Abs", differences), [2], keepdims=0)
        return op("Exp", op("Mul", distances, -gamma))
    if kernel.name == "rbf":
        # -|x - z|^2 = 2 x.z - |x|^2 - |z|^2 keeps its digits only near the origin.
        centre = np.median(vectors, axis=0)
        rows, vectors = op("Sub", rows, centre), vectors - centre
        products = op("MatMul", rows, 2 * gamma * vectors.T)
        row_terms = op("Mul", op("ReduceSum", op("Mul", rows, rows), [1]), gamma)
        vector_terms = gamma * np.square(vectors).sum(axis=1)
        logs = op("Sub", op("Sub", products, row_terms), vector_terms)
        if exponent != 2:
            squares = op("Max", op("Neg", logs), LEAST_SQUARE)
            logs = op("Neg", op("Pow", squares, exponent / 2))
        return op("Exp", logs)
    base = op("Add", op("MatMul", rows, gamma * vectors.T), float(kernel.coef0))
    if kernel.name == "poly":
        return op("Pow", base, float(kernel.degree))
    return op({"sigmoid": "Tanh"}[kernel.name], base)
