"""The features of a whole table. A dense table's are dense, a sparse one's sparse."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from nbsgd._common.warning import warn_caller
from nbsgd._data.table.columns import NUMBER, TEXT, Column, Table, read_table
from nbsgd._data.table.encoders import (
    CategoryEncoder,
    NumberEncoder,
    is_constant,
    is_identifier,
)
from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored

Encoder: TypeAlias = NumberEncoder | CategoryEncoder


@stored("DenseEncoding")
@dataclass(frozen=True)
class DenseEncoding:
    """An encoder for each column, or None for one that is left out."""

    encoders: list[Encoder | None]

    @classmethod
    def fit(cls, table: Table, targets: np.ndarray) -> Self:
        encoders: list[Encoder | None] = []
        ids = []
        for column in table.columns:
            if is_constant(column):
                encoders.append(None)
            elif is_identifier(column):
                encoders.append(None)
                ids.append(repr(column.name))
            elif column.kind == TEXT:
                encoders.append(CategoryEncoder.fit(column, targets))
            else:
                encoders.append(NumberEncoder.fit(column))
        if ids:
            warn_caller(
                f"X's column(s) {', '.join(ids)} look like ids or free text, since "
                "nearly all their values are distinct, and are left out. Drop them, or "
                "turn them into features first, such as numbers or word counts."
            )
        if not any(encoders):
            names = ", ".join(repr(column.name) for column in table.columns[:10])
            warn_caller(
                f"X's column(s) {names} are all constant or left out, so the model "
                "predicts a constant. Pass columns that vary."
            )
        return cls(encoders)

    def accepts(self, n_columns: int) -> bool:
        return len(self.encoders) == n_columns

    @cached_property
    def sources(self) -> np.ndarray:
        """The column behind each feature. With none to use, one feature is zero."""
        widths = [each.width if each else 0 for each in self.encoders]
        widths[0] += not any(widths)
        return np.arange(len(widths)).repeat(widths)

    @property
    def text_columns(self) -> list[int]:
        return [j for j, encoder, _ in self._parts() if encoder.kind == TEXT]

    @property
    def is_numeric(self) -> bool:
        """Whether the features are just the user's numbers."""
        return all(
            each.kind == NUMBER and each.width == 1 for _, each, _ in self._parts()
        )

    def features(self, table: Table) -> np.ndarray:
        if table.matrix is not None:
            table = read_table(table.matrix.toarray(), self.text_columns)
        features = np.zeros((table.shape[0], len(self.sources)), order="F")
        for j, encoder, columns in self._parts():
            encoder.write(table.columns[j], features[:, columns])
        return features

    def cross_fitted(
        self, table: Table, features: np.ndarray, targets: np.ndarray, train: np.ndarray
    ) -> np.ndarray:
        """Return the `features` as they are with the targets of `train` alone."""
        result = features
        for j, encoder, columns in self._parts():
            if isinstance(encoder, CategoryEncoder) and encoder.uses_target:
                result = features.copy("F") if result is features else result
                encoder.cross_fit(table.columns[j], targets, train, result[:, columns])
        return result

    def _parts(self) -> Iterator[tuple[int, Encoder, slice]]:
        start = 0
        for j, encoder in enumerate(self.encoders):
            if encoder is not None:
                yield j, encoder, slice(start, start + encoder.width)
                start += encoder.width


@stored("SparseEncoding")
@dataclass(frozen=True)
class SparseEncoding:
    """The columns that had an entry at fit, so that the others cost nothing."""

    sources: Annotated[np.ndarray, Array(None, dtype=np.integer)]

    text_columns = ()
    is_numeric = True

    @classmethod
    def fit(cls, table: Table, targets: np.ndarray) -> Self:
        used = np.unique(table.matrix.indices).astype(np.int64)
        return cls(used if len(used) else np.zeros(1, np.int64))

    def accepts(self, n_columns: int) -> bool:
        return bool((np.diff(np.r_[-1, self.sources, n_columns]) > 0).all())

    def features(self, table: Table) -> sparse.csr_array:
        matrix = sparse_matrix(table)
        columns = self.sources[:-1].searchsorted(matrix.indices)
        kept = self.sources[columns] == matrix.indices
        starts = np.r_[0, np.cumsum(kept)][matrix.indptr]
        parts = matrix.data[kept].astype(np.float64), columns[kept], starts
        return sparse.csr_array(parts, (matrix.shape[0], len(self.sources)))

    def cross_fitted(
        self, table: Table, features: Any, targets: np.ndarray, train: np.ndarray
    ) -> Any:
        return features


Encoding: TypeAlias = DenseEncoding | SparseEncoding


def fit_encoding(table: Table, targets: np.ndarray) -> Encoding:
    kind = DenseEncoding if table.matrix is None else SparseEncoding
    return kind.fit(table, targets)


def sparse_matrix(table: Table) -> Any:
    """Return a table of numbers as a CSR matrix."""
    if table.matrix is not None:
        return table.matrix
    return sparse.csr_array(np.transpose([*map(_numbers, table.columns)]))


def _numbers(column: Column) -> np.ndarray:
    """Return a column's numbers. A missing value is zero, as in a sparse matrix."""
    if column.kind != NUMBER:
        raise ValueError(
            f"X's column {column.name!r} held numbers at fit, but now holds "
            f"{column.kind}. Convert it."
        )
    return np.nan_to_num(column.values)
