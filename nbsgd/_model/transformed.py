"""A model of a table: its columns are encoded and embedded first."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nbsgd._common.arrays import row_blocks
from nbsgd._common.features import Matrix
from nbsgd._data.table.columns import Table
from nbsgd._data.table.encoding import DenseEncoding, Encoding
from nbsgd._io.fields import stored
from nbsgd._model.base import Wrapper
from nbsgd._model.embedding import Embedding
from nbsgd._model.fitted import Fitted


@stored("Transformed")
@dataclass(frozen=True, eq=False)
class Transformed(Wrapper):
    """A table goes through `encoding` and `embedding` to `model`."""

    encoding: Encoding
    embedding: Embedding

    def validate(self) -> None:
        if not self.embedding.accepts(len(self.encoding.sources)):
            raise ValueError("the embedding does not fit the features")
        if self.model.find(Fitted).schema.n_features != len(self.embedding.kept):
            raise ValueError("the kernel model is of another width")

    def read(self, X: Any) -> Table:
        """Read a user's table as the training table was read."""
        return self.encoding.read(X)

    def transform(self, X: Any) -> Matrix:
        """Return the rows as the kernel sees them. Features exist a block at a time."""
        table, encoding = self.read(X), self.encoding
        if not isinstance(encoding, DenseEncoding):
            return self.embedding.apply(encoding.features(table))
        blocks = row_blocks(table.shape[0], len(encoding.sources))
        return np.vstack(
            [self.embedding.apply(encoding.features(table[rows])) for rows in blocks]
        )
