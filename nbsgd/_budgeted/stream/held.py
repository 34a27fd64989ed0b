"""Copies of a few rows, which a stream keeps from one chunk to the next."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._common.arrays import stack
from nbsgd._io.persistence import take_array, take_matrix


def part(table: TrainingRows, first: int, end: int | None = None) -> TrainingRows:
    """Choose a range of the rows that count, without a copy."""
    rows = np.arange(table.n_rows) if table.chosen is None else table.chosen
    return table._replace(chosen=rows[first:end])


def copy_rows(table: TrainingRows, places: Any) -> TrainingRows:
    """Copy the rows at these places among those that count. All get a weight."""
    rows = places if table.chosen is None else table.chosen[places]
    weights = np.ones(len(rows)) if table.weights is None else table.weights[rows]
    return TrainingRows(table.X[rows], table.targets[rows], weights, None)


def weights_of(table: TrainingRows) -> np.ndarray:
    """The weights of rows that were copied."""
    assert table.weights is not None
    return table.weights


class HeldRows(NamedTuple):
    """Rows of positive weight, in the pieces in which they came. Never changed."""

    pieces: tuple[TrainingRows, ...] = ()
    n_rows: int = 0

    @classmethod
    def of(cls, table: TrainingRows) -> Self:
        """Hold rows that are a copy already."""
        return cls((table,), table.n_rows)

    def plus(self, table: TrainingRows, first: int, end: int) -> Self:
        """Add a range of the rows that count."""
        piece = copy_rows(table, np.arange(first, end))
        return type(self)((*self.pieces, piece), self.n_rows + end - first)

    def table(self, first: int = 0, end: int | None = None) -> TrainingRows:
        """Join a range of the rows. There must be a piece, if an empty one."""
        count, start = 1, self.n_rows - self.pieces[-1].n_rows
        while start > first:
            count += 1
            start -= self.pieces[-count].n_rows
        X, *columns, _ = zip(*self.pieces[-count:], strict=True)
        rows = slice(first - start, None if end is None else end - start)
        targets, weights = (np.concatenate(column)[rows] for column in columns)
        return TrainingRows(stack(list(X))[rows], targets, weights, None)

    def export(self) -> dict[str, Any]:
        """Return plain data."""
        if not self.pieces:
            return {}
        X, targets, weights, _ = self.table()
        return {"X": X, "targets": targets, "weights": weights}

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_features: int, n_outputs: int) -> Self:
        """Undo `export`, and check the state."""
        if "X" not in state:
            return cls()
        X = take_matrix(state, "X", (None, n_features))
        targets = take_array(state, "targets", (X.shape[0],))
        weights = take_array(state, "weights", (X.shape[0],))
        has_labels = n_outputs == 1 or np.isin(targets, np.arange(n_outputs)).all()
        if not (has_labels and (weights > 0).all()):
            raise ValueError("the held rows of the stream are out of range")
        return cls.of(TrainingRows(X, targets, weights, None))
