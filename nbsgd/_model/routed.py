"""A local model: find each row's cell, and predict with that cell's model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self, TypeAlias

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._common.threads import resolve_threads
from nbsgd._common.workers import thread_map
from nbsgd._data.schema import Labels, count_outputs
from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._model.base import Model, count_pairs
from nbsgd._model.fitted import Fitted
from nbsgd._model.split import blocks
from nbsgd._model.tree import Tree

_FEWEST_THREADED_ROWS = 1024
_ROUTED_AT_ONCE = 1 << 15

_Answer: TypeAlias = Callable[[int, Matrix], Any]


@stored("Routed")
@dataclass(frozen=True, eq=False)
class Routed(Model):
    """The tree, and each cell's fit and number of training rows.

    A cell may have seen only some of the `classes`.
    """

    tree: Tree
    cells: tuple[Fitted, ...]
    sizes: Annotated[np.ndarray, Array(None, dtype=np.integer)]
    classes: Labels | None

    def validate(self) -> None:
        n_cells = self.tree.n_cells
        if not (len(self.cells) == len(self.sizes) == n_cells and self.sizes.min() > 0):
            raise ValueError("not every cell has a model and training rows")
        for cell in self.cells:
            if (cell.schema.classes is None) != (self.classes is None):
                raise ValueError("a cell's model is of another kind")
            if self.classes is not None:
                cell.codes_among(self.classes)

    @property
    def n_outputs(self) -> int:
        return count_outputs(self.classes)

    @property
    def parts(self) -> tuple[Model, ...]:
        return self.cells

    def with_parts(self, parts: Any) -> Self:
        return replace(self, cells=parts)

    def apply(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        """Return the cell of each row."""
        cells = np.empty(X.shape[0], np.intp)

        def route(start: int) -> None:
            rows = np.arange(start, min(start + _ROUTED_AT_ONCE, len(cells)))
            for cell, own in self.tree.route(X, rows):
                cells[own] = cell

        _run_all(route, range(0, len(cells), _ROUTED_AT_ONCE), X, n_threads)
        return cells

    def scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        answer = self._only_scores if self.n_outputs == 1 else self._class_scores
        return self._fill(self.n_outputs, answer, X, n_threads)

    def classify(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        def answer(cell: int, X: Matrix) -> np.ndarray:
            return self._seen[cell][self.cells[cell].classify(X, 1), None]

        return self._fill(1, answer, X, n_threads)[:, 0].astype(np.intp)

    def pair_scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        if self.n_outputs == 1:
            return self.scores(X, n_threads)

        def answer(cell: int, X: Matrix) -> np.ndarray:
            return self.cells[cell].pair_scores_among(self._labels, X, 1)

        return self._fill(count_pairs(self.n_outputs), answer, X, n_threads)

    def probabilities(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        return self._fill(len(self._labels), self._probabilities, X, n_threads)

    def _fill(
        self, width: int, answer: _Answer, X: Matrix, n_threads: int | None
    ) -> np.ndarray:
        """Collect each cell's answer for its own rows, a block at a time."""
        cells, result = self.apply(X, n_threads), np.empty((X.shape[0], width))
        # NumPy sorts small integers by radix.
        order = cells.astype(np.min_scalar_type(len(self.sizes))).argsort(kind="stable")
        used, counts = np.unique(cells, return_counts=True)
        jobs = [
            (cell, rows[block])
            for cell, rows in zip(used, np.split(order, counts.cumsum()), strict=False)
            for block in blocks(X, len(rows))
        ]

        def run(job: tuple[int, np.ndarray]) -> None:
            cell, rows = job
            result[rows] = answer(cell, X[rows])

        _run_all(run, jobs, X, n_threads if self._allows_threads else 1)
        return result

    @property
    def _labels(self) -> np.ndarray:
        assert self.classes is not None
        return self.classes

    @cached_property
    def _allows_threads(self) -> bool:
        return not self.calls_user_code

    @cached_property
    def _cells_vote(self) -> bool:
        return any(cell.counts_votes for cell in self.cells)

    @cached_property
    def _seen(self) -> list[np.ndarray]:
        """The indices of the classes that each cell was trained on."""
        return [cell.codes_among(self._labels) for cell in self.cells]

    def _odds(self, cell: int) -> int:
        """The odds against a class that a cell never saw, by Laplace's rule."""
        return int(self.sizes[cell]) + 1

    def _only_scores(self, cell: int, X: Matrix) -> Any:
        if self.classes is None or len(seen := self._seen[cell]) == 2:
            return self.cells[cell].scores(X, 1)
        return (2 * seen[0] - 1) * math.log(self._odds(cell))

    def _class_scores(self, cell: int, X: Matrix) -> np.ndarray:
        """Put a cell's scores on the scale that all classes would have given them."""
        seen, margin = self._seen[cell], math.log(self._odds(cell))
        own = np.full((X.shape[0], 1), margin)
        if len(seen) > 1:
            own = self.cells[cell].scores(X, 1)
        if len(seen) == 2:
            own = np.hstack([-own, own]) / 2
        if self._cells_vote:
            if len(seen) <= 2:  # as `count_votes` grades them
                grades = 2 * own / (3 * (2 * np.abs(own) + 1))
                own = (own > 0) * (len(seen) - 1) + grades
            # Each class of the cell wins against each of the others.
            own, lowest = own + (self.n_outputs - len(seen)), -1 / 3
        else:
            lowest = own.min(axis=1, keepdims=True, initial=0) - margin
        scores = np.full((X.shape[0], self.n_outputs), lowest)
        scores[:, seen] = own
        return scores

    def _probabilities(self, cell: int, X: Matrix) -> np.ndarray:
        own, seen = self.cells[cell].probabilities(X, 1), self._seen[cell]
        if not (n_unseen := len(self._labels) - len(seen)):
            return own
        rest = 1 / (self._odds(cell) + 1)
        probabilities = np.full((X.shape[0], len(self._labels)), rest / n_unseen)
        probabilities[:, seen] = (1 - rest) * own
        return probabilities


def _run_all(
    run: Callable[[Any], None], jobs: Sequence[Any], X: Matrix, n_threads: int | None
) -> None:
    is_large = X.shape[0] >= _FEWEST_THREADED_ROWS
    with thread_map(run, jobs, resolve_threads(n_threads) if is_large else 1) as ends:
        list(ends)
