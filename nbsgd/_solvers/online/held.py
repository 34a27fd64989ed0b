"""Copies of a few rows, which a stream keeps from one chunk to the next."""

from typing import Annotated, Any, Self

import numpy as np

from nbsgd._common.arrays import stack
from nbsgd._common.features import Matrix
from nbsgd._data.dataset import Dataset
from nbsgd._io.constraints import Array, DenseOrSparse, Targets
from nbsgd._io.fields import stored


def part(data: Dataset, first: int, end: int | None = None) -> Dataset:
    """Choose a range of the rows that count, without a copy."""
    return data._replace(chosen=data.rows[first:end])


def copy_rows(data: Dataset, places: Any) -> Dataset:
    """Copy the rows at these places among those that count. All get a weight."""
    rows = places if data.chosen is None else data.chosen[places]
    weights = np.ones(len(rows)) if data.weight is None else data.weight[rows]
    return Dataset(data.X[rows], data.y[rows], weights)


def weights_of(data: Dataset) -> np.ndarray:
    """The weights of rows that were copied."""
    assert data.weight is not None
    return data.weight


@stored("HeldRows")
class HeldRows:
    """Rows of positive weight, in the pieces in which they came. Never changed."""

    def __init__(
        self,
        X: Annotated[Matrix, DenseOrSparse("n_rows", "n_features")] | None = None,
        y: Annotated[np.ndarray, Targets()] | None = None,
        weight: Annotated[np.ndarray, Array("n_rows")] | None = None,
    ) -> None:
        self.pieces: tuple[Dataset, ...] = () if y is None else (Dataset(X, y, weight),)
        self.n_rows = 0 if y is None else len(y)

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Hold rows that are a copy already."""
        return cls(data.X, data.y, data.weight)

    @property
    def X(self) -> Matrix | None:
        return self.data().X if self.pieces else None

    @property
    def y(self) -> np.ndarray | None:
        return self.data().y if self.pieces else None

    @property
    def weight(self) -> np.ndarray | None:
        return self.data().weight if self.pieces else None

    def validate(self) -> None:
        for X, _, weight, *_ in self.pieces:
            if X is None or weight is None or not (weight > 0).all():
                raise ValueError("the held rows of the stream are out of range")

    def require_targets(self, n_outputs: int, n_targets: int) -> None:
        """Refuse stored targets of another width, or that are no index of an output."""
        if not self.pieces:
            return
        y = self.data().columns_of_y
        if y.shape[1] != n_targets:
            raise ValueError("the held rows of the stream have other targets")
        if n_outputs > n_targets and not np.isin(y, range(n_outputs)).all():
            raise ValueError("the held rows of the stream have an unknown class")

    def plus(self, data: Dataset, first: int, end: int) -> Self:
        """Add a range of the rows that count."""
        longer = type(self)()
        longer.pieces = (*self.pieces, copy_rows(data, np.arange(first, end)))
        longer.n_rows = self.n_rows + end - first
        return longer

    def data(self, first: int = 0, end: int | None = None) -> Dataset:
        """Join a range of the rows. There must be a piece, if an empty one."""
        count, start = 1, self.n_rows - self.pieces[-1].n_rows
        while start > first:
            count += 1
            start -= self.pieces[-count].n_rows
        X, y, weight, *_ = zip(*self.pieces[-count:], strict=True)
        rows = slice(first - start, None if end is None else end - start)
        return Dataset(
            stack(list(X))[rows], np.concatenate(y)[rows], np.concatenate(weight)[rows]
        )
