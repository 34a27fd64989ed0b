"""What the writer of a model returns, and the answers that follow from its scores."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from nbsgd._onnx.graph import Graph


class Answers(NamedTuple):
    """The tensors of a `Model`'s methods. The functions add their nodes if called.

    `codes` is the vector of `classify`. The others are float64 matrices.
    """

    scores: str
    codes: Callable[[], str]
    pair_scores: Callable[[], str]
    probabilities: Callable[[], str]


def from_scores(graph: Graph, scores: str, n_outputs: int) -> Answers:
    """Take the highest score's class, the scores' differences, and their softmax."""

    @cache
    def logits() -> str:
        """Give the first of two classes a score of zero."""
        return graph.op("Pad", scores, [0, 1, 0, 0]) if n_outputs == 1 else scores

    def pair_scores() -> str:
        if n_outputs == 1:
            return scores
        sides = np.triu_indices(n_outputs, 1)
        return graph.op("Sub", *(graph.columns(scores, each) for each in sides))

    return Answers(
        scores,
        lambda: graph.op("ArgMax", logits(), axis=1, keepdims=0),
        pair_scores,
        lambda: graph.op("Softmax", logits(), axis=1),
    )
