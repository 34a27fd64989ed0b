"""The tree of splits whose leaves are the cells of a local model."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._model.split import Split

MOST_PARTS = 16


@stored("Tree")
@dataclass(frozen=True)
class Tree:
    """A split and a tree for each part, or a cell. Cells are numbered depth first.

    `overlap_radii` is how far each part's overlap may extend. Only a new tree has it.
    """

    split: Split | None = None
    children: tuple["Tree", ...] = ()
    overlap_radii: Annotated[np.ndarray, Array(None)] = field(
        default_factory=lambda: np.empty(0)
    )

    def validate(self) -> None:
        n_parts = len(self.split.offsets) if self.split else 0
        if len(self.children) != n_parts or (
            self.split and not 2 <= n_parts <= MOST_PARTS
        ):
            raise ValueError(f"a split has {len(self.children)} parts")

    @cached_property
    def n_cells(self) -> int:
        return sum(child.n_cells for child in self.children) or 1

    def route(
        self, X: Matrix, rows: np.ndarray, first: int = 0
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each cell that owns any of these rows, and the rows that it owns."""
        if self.split is None:
            yield first, rows
            return
        parts = self.split.parts(X, rows)
        counts = np.bincount(parts, minlength=len(self.children))
        for part, child in enumerate(self.children):
            if counts[part]:
                yield from child.route(X, rows[parts == part], first)
            first += child.n_cells

    def graft(self, trees: Iterator["Tree"]) -> "Tree":
        """Return this tree with the next of `trees` in each cell's place."""
        if self.split is None:
            return next(trees)
        return Tree(self.split, tuple(child.graft(trees) for child in self.children))
