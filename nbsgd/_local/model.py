"""A fitted local model: find each row's cell, and ask that cell's estimator."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor

from nbsgd._common.features import Matrix
from nbsgd._common.threads import resolve_threads
from nbsgd._common.validation import check_fitted, encode_known_labels
from nbsgd._common.workers import side_by_side
from nbsgd._io.persistence import take_array
from nbsgd._local.cells import CONSTANTS, Cell, constant
from nbsgd._local.split import blocks
from nbsgd._local.tree import Tree

_FEWEST_THREADED_ROWS = 1024
_ROUTED_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class LocalModel:
    """The tree, and each cell's estimator and number of training rows."""

    tree: Tree
    estimators: list[Any]
    sizes: np.ndarray
    classes: np.ndarray | None

    def __post_init__(self) -> None:
        if self.classes is not None:  # the cells' labels could not follow a change
            self.classes.flags.writeable = False

    @classmethod
    def assemble(
        cls, tree: Tree, cells: Sequence[Cell], classes: np.ndarray | None
    ) -> Self:
        sizes = np.array([cell.n_rows for cell in cells])
        return cls(tree, [cell.estimator for cell in cells], sizes, classes)

    def export(self) -> dict[str, Any]:
        """A constant is stored as an array of its value."""
        estimators = [
            each.predict([[0]]) if isinstance(each, CONSTANTS) else each
            for each in self.estimators
        ]
        return {
            "tree": self.tree.export(),
            "estimators": estimators,
            "sizes": self.sizes,
            "classes": self.classes,
        }

    @classmethod
    def restore(
        cls, state: Mapping[str, Any], n_features: int, classes: np.ndarray | None
    ) -> Self:
        """Undo `export`, checking that the parts fit together."""
        tree = Tree.restore(state["tree"], n_features)
        sizes = take_array(state, "sizes", (tree.n_cells,), np.integer)
        if len(state["estimators"]) != tree.n_cells or sizes.min() < 1:
            raise ValueError("not every cell has an estimator and training rows")
        estimators = [
            _restore_cell(each, n_features, classes) for each in state["estimators"]
        ]
        return cls(tree, estimators, sizes, classes)

    def apply(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        """Return the cell of each checked row."""
        cells = np.empty(X.shape[0], np.intp)

        def route(start: int) -> None:
            rows = np.arange(start, min(start + _ROUTED_AT_ONCE, len(cells)))
            for cell, own in self.tree.route(X, rows):
                cells[own] = cell

        _run_all(route, range(0, len(cells), _ROUTED_AT_ONCE), X, n_threads)
        return cells

    def predict(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        dtype = np.float64 if self.classes is None else self.classes.dtype
        return self._fill(np.empty(X.shape[0], dtype), self._predict, X, n_threads)

    def scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        """Return one score for two classes, and else one for each class."""
        assert self.classes is not None
        if len(self.classes) == 2:
            return self._fill(
                np.empty(X.shape[0]), self._two_class_scores, X, n_threads
            )
        scores = np.empty((X.shape[0], len(self.classes)))
        return self._fill(scores, self._class_scores, X, n_threads)

    def probabilities(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        assert self.classes is not None
        probabilities = np.empty((X.shape[0], len(self.classes)))
        return self._fill(probabilities, self._probabilities, X, n_threads)

    def _fill(
        self,
        result: np.ndarray,
        answer: Callable[[int, Matrix], Any],
        X: Matrix,
        n_threads: int | None,
    ) -> np.ndarray:
        """Fill in each cell's answer for its own rows, a block at a time."""
        cells = self.apply(X, n_threads)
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

    @cached_property
    def _allows_threads(self) -> bool:
        return not any(map(calls_user_code, self.estimators))

    def _predict(self, cell: int, X: Matrix) -> np.ndarray:
        return self.estimators[cell].predict(X)

    def _seen(self, cell: int) -> np.ndarray:
        """Return the columns of the classes that a cell was trained on."""
        assert self.classes is not None
        return encode_known_labels(self.estimators[cell].classes_, self.classes, None)

    def _odds(self, cell: int) -> int:
        """The odds against a class that a cell never saw, by the rule of succession."""
        return int(self.sizes[cell]) + 1

    def _two_class_scores(self, cell: int, X: Matrix) -> Any:
        if len(seen := self._seen(cell)) == 2:
            return self.estimators[cell].decision_function(X)
        return (2 * seen[0] - 1) * math.log(self._odds(cell))

    def _class_scores(self, cell: int, X: Matrix) -> np.ndarray:
        """Put a cell's scores on the scale that all classes would have given them."""
        assert self.classes is not None
        seen, margin = self._seen(cell), math.log(self._odds(cell))
        own = np.full((X.shape[0], 1), margin)
        if len(seen) > 1:
            own = self.estimators[cell].decision_function(X)
        if own.ndim == 1:
            own = np.column_stack([-own, own]) / 2
        if self._counts_votes:
            if len(seen) <= 2:  # as `OneVsOneModel.votes` grades them
                own = (own > 0) * (len(seen) - 1) + 2 * own / (
                    3 * (2 * np.abs(own) + 1)
                )
            # Each class of the cell wins against each of the others.
            own, lowest = own + (len(self.classes) - len(seen)), -1 / 3
        else:
            lowest = own.min(axis=1, keepdims=True, initial=0) - margin
        scores = np.full((X.shape[0], len(self.classes)), lowest)
        scores[:, seen] = own
        return scores

    @cached_property
    def _counts_votes(self) -> bool:
        return any(hasattr(each, "decision_function_shape") for each in self.estimators)

    def _probabilities(self, cell: int, X: Matrix) -> np.ndarray:
        assert self.classes is not None
        own, seen = self.estimators[cell].predict_proba(X), self._seen(cell)
        if not (n_unseen := len(self.classes) - len(seen)):
            return own
        rest = 1 / (self._odds(cell) + 1)
        probabilities = np.full((X.shape[0], len(self.classes)), rest / n_unseen)
        probabilities[:, seen] = (1 - rest) * own
        return probabilities


def calls_user_code(estimator: Any) -> bool:
    """The caller's kernel function is never called from other threads."""
    return callable(getattr(estimator, "kernel", None))


def _run_all(
    run: Callable[[Any], None], jobs: Sequence[Any], X: Matrix, n_threads: int | None
) -> None:
    is_large = X.shape[0] >= _FEWEST_THREADED_ROWS
    with side_by_side(run, jobs, resolve_threads(n_threads) if is_large else 1) as ends:
        list(ends)


def _restore_cell(stored: Any, n_features: int, classes: np.ndarray | None) -> Any:
    estimator = stored
    if isinstance(stored, np.ndarray):
        dtype = np.floating if classes is None else None
        value = take_array({"constant": stored}, "constant", (1,), dtype)
        estimator = constant(value, classes is not None)
    else:
        check_fitted(estimator)
        is_of_kind = is_regressor if classes is None else is_classifier
        if not is_of_kind(estimator) or estimator.n_features_in_ != n_features:
            raise ValueError("a cell's estimator is of another kind or width")
    if classes is not None:
        encode_known_labels(estimator.classes_, classes, None)
    return estimator
