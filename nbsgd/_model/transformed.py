"""A model of a table: its columns become features, and those a kernel's rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nbsgd._common.arrays import row_blocks, stack
from nbsgd._common.features import Matrix
from nbsgd._data.table.columns import Table
from nbsgd._data.table.encoding import DenseEncoding, Encoding
from nbsgd._io.fields import stored
from nbsgd._model.base import Wrapper
from nbsgd._model.embedding import Embedding
from nbsgd._model.fitted import Fitted
from nbsgd._model.trended import Trended


@stored("Transformed")
@dataclass(frozen=True, eq=False)
class Transformed(Wrapper):
    """A table goes through `encoding` to `model`."""

    encoding: Encoding

    def validate(self) -> None:
        if not self.model.accepts(len(self.encoding.sources)):
            raise ValueError("the model does not fit the features")

    @cached_property
    def used_columns(self) -> np.ndarray:
        """The table's columns that the scores depend on."""
        kept = [each.embedding.kept for each in self.find_all(Embedded)]
        kept += [np.array([each.trend.feature]) for each in self.find_all(Trended)]
        return np.unique(self.encoding.sources[np.concatenate(kept)])

    def read(self, X: Any) -> Table:
        """Read a user's table as the training table was read."""
        return self.encoding.read(X)

    def apply(self, method: Callable[..., Any], X: Any, *arguments: Any) -> Any:
        """Dense features exist only a block at a time."""
        table, encoding = self.read(X), self.encoding
        blocks = list(row_blocks(table.shape[0], len(encoding.sources)))
        if len(blocks) == 1 or not isinstance(encoding, DenseEncoding):
            return method(encoding.features(table), *arguments)
        return stack([method(encoding.features(table[b]), *arguments) for b in blocks])


@stored("Embedded")
@dataclass(frozen=True, eq=False)
class Embedded(Wrapper):
    """Features go through `embedding` to `model`."""

    embedding: Embedding

    def validate(self) -> None:
        if self.model.find(Fitted).schema.n_features != len(self.embedding.kept):
            raise ValueError("the kernel model is of another width")

    def accepts(self, width: int) -> bool:
        return self.embedding.accepts(width)

    def apply(self, method: Callable[..., Any], X: Matrix, *arguments: Any) -> Any:
        return method(self.embedding.apply(X), *arguments)
