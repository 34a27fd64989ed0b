"""The features of a whole table. A dense table's are dense, a sparse one's sparse."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from nbsgd._common.warning import warn_caller
from nbsgd._data.table.choice import ID, choose_encoders
from nbsgd._data.table.columns import LIST, NONE, NUMBER, Reading, Table
from nbsgd._data.table.encoders import Encoder
from nbsgd._data.table.levels import Evidence
from nbsgd._data.table.reading import read_table
from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored


@stored("DenseEncoding")
@dataclass(frozen=True)
class DenseEncoding:
    """Each column's reading and encoders. `reasons` say why a column has none."""

    readings: list[Reading | None]
    encoders: list[list[Encoder]]
    reasons: list[str]

    def validate(self) -> None:
        if not len(self.readings) == len(self.encoders) == len(self.reasons):
            raise ValueError("the readings of the columns do not fit the features")
        for reading, own, _ in zip(
            self.readings, self.encoders, self.reasons, strict=True
        ):
            if not all(reading and each.accepts(reading) for each in own):
                raise ValueError("a column's encoders do not fit its reading")

    @classmethod
    def fit(cls, table: Table, evidence: Evidence) -> Self:
        chosen = [choose_encoders(column, evidence) for column in table.columns]
        encoders, reasons = map(list, zip(*chosen, strict=True))
        names = [repr(column.name) for column in table.columns]
        if ids := [name for name, why in zip(names, reasons, strict=True) if why == ID]:
            warn_caller(
                f"X's column(s) {', '.join(ids)} look like ids, and are left out: "
                "nearly all their values are distinct, and they do not predict y."
            )
        if not any(encoders):
            warn_caller(
                f"X's column(s) {', '.join(names[:10])} are all constant or left out, "
                "so the model predicts a constant. Pass columns that vary."
            )
        return cls([column.reading for column in table.columns], encoders, reasons)

    def accepts(self, n_columns: int) -> bool:
        return len(self.encoders) == n_columns

    @cached_property
    def sources(self) -> np.ndarray:
        """The column behind each feature. With none to use, one feature is zero."""
        widths = [sum(each.width for each in own) for own in self.encoders]
        widths[0] += not any(widths)
        return np.arange(len(widths)).repeat(widths)

    @property
    def suffixes(self) -> list[str]:
        """What follows its column's name in each feature's."""
        return [
            suffix
            for reading, own in zip(self.readings, self.encoders, strict=True)
            for encoder in own
            if reading
            for suffix in encoder.suffixes(reading)
        ] or [""]

    @property
    def is_numeric(self) -> bool:
        """Whether the features are just the user's numbers."""
        return all(
            reading
            and reading.kind in (NUMBER, LIST)
            and reading.levels == NONE
            and sum(each.width for each in own) == (reading.length or 1)
            for reading, own in zip(self.readings, self.encoders, strict=True)
            if own
        )

    def read(self, X: Any) -> Table:
        """Read a user's table as the training table was read."""
        if isinstance(X, Table):
            return X
        unused = [j for j, own in enumerate(self.encoders) if not own]
        used = [
            r if own else None
            for r, own in zip(self.readings, self.encoders, strict=True)
        ]
        table = read_table(X, used, unused)
        if len(table.columns) == len(used) and (
            unseen := [
                repr(table.columns[j].name)
                for j, encoder, _ in self.parts()
                if encoder.is_mostly_unseen(table.columns[j])
            ]
        ):
            warn_caller(
                f"Most cells of X's column(s) {', '.join(unseen)} hold levels that fit "
                "did not see. Spell them as in the training rows."
            )
        return table

    def features(self, table: Table) -> np.ndarray:
        if table.matrix is not None:
            table = self.read(table.matrix.toarray())
        features = np.zeros((table.shape[0], len(self.sources)), order="F")
        for j, encoder, columns in self.parts():
            encoder.write(table.columns[j], features[:, columns])
        return features

    def cross_fitted(
        self,
        table: Table,
        features: np.ndarray,
        targets: np.ndarray,
        train: np.ndarray,
        *,
        weights: np.ndarray | None = None,
        parts: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the `features` as they are with the targets of `train` alone.

        No row sees the target of a row with its own integer in `parts`.
        """
        result, evidence = features, Evidence.of(targets, weights)
        for j, encoder, columns in self.parts():
            if encoder.n_learned:
                result = features.copy("F") if result is features else result
                learned = encoder.cross_fit(table.columns[j], evidence, train, parts)
                result[:, columns.stop - encoder.n_learned : columns.stop] = learned
        return result

    def parts(self) -> Iterator[tuple[int, Encoder, slice]]:
        """Yield each encoder, after its column's index and before its features'."""
        start = 0
        for j, own in enumerate(self.encoders):
            for encoder in own:
                yield j, encoder, slice(start, start + encoder.width)
                start += encoder.width


@stored("SparseEncoding")
@dataclass(frozen=True)
class SparseEncoding:
    """The columns that had an entry at fit, so that the others cost nothing."""

    sources: Annotated[np.ndarray, Array(None, dtype=np.integer)]

    is_numeric = True

    @classmethod
    def fit(cls, table: Table, evidence: Evidence) -> Self:
        used = np.unique(table.matrix.indices).astype(np.int64)
        return cls(used if len(used) else np.zeros(1, np.int64))

    def accepts(self, n_columns: int) -> bool:
        return bool((np.diff(np.r_[-1, self.sources, n_columns]) > 0).all())

    @property
    def suffixes(self) -> list[str]:
        return [""] * len(self.sources)

    def read(self, X: Any) -> Table:
        return read_numbers(X)

    def features(self, table: Table) -> sparse.csr_array:
        matrix = sparse_matrix(table)
        columns = self.sources[:-1].searchsorted(matrix.indices)
        kept = self.sources[columns] == matrix.indices
        starts = np.r_[0, np.cumsum(kept)][matrix.indptr]
        parts = matrix.data[kept].astype(np.float64), columns[kept], starts
        return sparse.csr_array(parts, (matrix.shape[0], len(self.sources)))

    def cross_fitted(
        self,
        table: Table,
        features: Any,
        targets: np.ndarray,
        train: np.ndarray,
        **_: Any,
    ) -> Any:
        return features


Encoding: TypeAlias = DenseEncoding | SparseEncoding


def fit_encoding(
    table: Table, targets: np.ndarray, *, weights: np.ndarray | None = None
) -> Encoding:
    """Choose and fit the encoders. Whole `weights` act as repeated rows."""
    kind = DenseEncoding if table.matrix is None else SparseEncoding
    return kind.fit(table, Evidence.of(targets, weights))


def read_numbers(X: Any) -> Table:
    """Read rows that follow sparse ones, whose columns are all numbers."""
    is_read = isinstance(X, Table) or sparse.issparse(X)
    shape: Any = () if is_read else np.shape(X)
    return read_table(X, [Reading(NUMBER)] * (shape[1] if len(shape) == 2 else 0))


def sparse_matrix(table: Table) -> Any:
    """Return a table of numbers as a CSR matrix."""
    if table.matrix is not None:
        return table.matrix
    # A missing value is zero, as in a sparse matrix.
    columns = [np.nan_to_num(column.values) for column in table.columns]
    return sparse.csr_array(np.transpose(columns))
