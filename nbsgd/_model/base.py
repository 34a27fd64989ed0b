"""The methods of every node of a model, and how the tree is walked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
from scipy.special import log_softmax

from nbsgd._io.fields import read_record, write_record

_Node = TypeVar("_Node", bound="Model")


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """A function of checked rows. Classes are known to it by their indices.

    A node supplies `scores` and `n_outputs`. A classifier's other methods derive from
    those, unless the node overrides them.
    """

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The columns of `scores`: one for two classes or a regression."""

    @abstractmethod
    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        """Return predictions, the second of two classes' scores, or each class's."""

    def classify(self, X: Any, n_threads: int | None) -> np.ndarray:
        """Return each row's class."""
        return highest(self.scores(X, n_threads))

    def pair_scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        """Score each pair of classes, with SVC's signs.

        A positive score means the second of two classes, but the first of a pair
        among more.
        """
        scores = self.scores(X, n_threads)
        if self.n_outputs == 1:
            return scores
        first, second = np.triu_indices(self.n_outputs, 1)
        return scores[:, first] - scores[:, second]

    def probabilities(self, X: Any, n_threads: int | None) -> np.ndarray:
        """Return a column for each class, if the model `has_probabilities`."""
        return np.exp(self.log_probabilities(X, n_threads))

    def log_probabilities(self, X: Any, n_threads: int | None) -> np.ndarray:
        """Return their logarithms, which are finite."""
        probabilities = self.probabilities(X, n_threads)
        return np.log(np.maximum(probabilities, np.finfo(float).tiny))

    @property
    def has_probabilities(self) -> bool:
        return any(part.has_probabilities for part in self.parts)

    @property
    def counts_votes(self) -> bool:
        """Whether the scores of several classes are one-against-one votes."""
        return False

    @property
    def calls_user_code(self) -> bool:
        """Whether it calls the user's kernel, which must stay on one thread."""
        return any(part.calls_user_code for part in self.parts)

    @property
    def n_vectors(self) -> float:
        """About how many support vectors a row is scored against."""
        return float(np.mean([part.n_vectors for part in self.parts] or 0))

    @property
    def parts(self) -> tuple["Model", ...]:
        """The nodes that this one holds."""
        return ()

    def with_parts(self, parts: tuple["Model", ...]) -> Self:
        """Return this node around other `parts`."""
        return self

    def find(self, kind: type[_Node]) -> _Node:
        """Return the first node of a kind, going down through the first parts."""
        return self if isinstance(self, kind) else self.parts[0].find(kind)

    def find_all(self, kind: type[_Node]) -> Iterator[_Node]:
        """Yield the nodes of a kind, but none that another of them holds."""
        if isinstance(self, kind):
            yield self
        else:
            for part in self.parts:
                yield from part.find_all(kind)

    def accepts(self, width: int) -> bool:
        """Whether the nodes that read a table's features can take so many."""
        return all(part.accepts(width) for part in self.parts)

    def substitute(self, old: "Model", new: "Model") -> Any:
        """Return the tree with one node replaced, or itself if it lacks that node."""
        if self is old:
            return new
        parts = tuple(part.substitute(old, new) for part in self.parts)
        return self if parts == self.parts else self.with_parts(parts)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the declared fields only, without the cached packed vectors."""
        return read_record, (write_record(self),)


@dataclass(frozen=True, eq=False)
class Wrapper(Model):
    """A node that delegates to the `model` that it holds."""

    model: Model

    @property
    def n_outputs(self) -> int:
        return self.model.n_outputs

    @property
    def counts_votes(self) -> bool:
        return self.model.counts_votes

    @property
    def parts(self) -> tuple[Model, ...]:
        return (self.model,)

    def with_parts(self, parts: tuple[Model, ...]) -> Self:
        return replace(self, model=parts[0])

    def apply(self, method: Callable[..., Any], X: Any, *arguments: Any) -> Any:
        """Call a function of the rows as `model` takes them."""
        return method(X, *arguments)

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        return self.apply(self.model.scores, X, n_threads)

    def classify(self, X: Any, n_threads: int | None) -> np.ndarray:
        return self.apply(self.model.classify, X, n_threads)

    def pair_scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        return self.apply(self.model.pair_scores, X, n_threads)

    def probabilities(self, X: Any, n_threads: int | None) -> np.ndarray:
        return self.apply(self.model.probabilities, X, n_threads)


@dataclass(frozen=True, eq=False)
class LogitModel(Model):
    """A node whose probabilities are the softmax of its scores."""

    def log_probabilities(self, X: Any, n_threads: int | None) -> np.ndarray:
        return log_probabilities(self.scores(X, n_threads))


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    """Return the log softmax. Of two classes, the first has a score of zero."""
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    return log_softmax(scores, axis=1)


def as_scores(logs: np.ndarray) -> np.ndarray:
    """Undo `log_probabilities`."""
    return np.diff(logs) if logs.shape[1] == 2 else logs


def count_pairs(n_outputs: int) -> int:
    """Return the columns of `pair_scores`, for a model of so many outputs."""
    return max(1, n_outputs * (n_outputs - 1) // 2)


def pairs_by_class(n_classes: int) -> np.ndarray:
    """Return the columns of `pair_scores` that each class is in, by the other class."""
    first, second = np.triu_indices(n_classes, 1)
    pairs = np.zeros((n_classes, n_classes - 1), np.intp)
    pairs[first, second - 1] = pairs[second, first] = np.arange(len(first))
    return pairs


def highest(scores: np.ndarray) -> np.ndarray:
    """Return the class of each row's highest score. Two classes share one score."""
    if scores.shape[1] == 1:
        return (scores[:, 0] > 0).astype(np.intp)
    return scores.argmax(axis=1)
