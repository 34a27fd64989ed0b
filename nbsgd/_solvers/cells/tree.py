"""Grow the tree of a local model, and find the rows that each cell trains on.

A node that owns too many rows is split, and no part gets more than a fixed share of
them, so the depth is logarithmic. Each node also carries a halo, as in domain
decomposition: the rows of other nodes nearest to its border. A cell's is its overlap.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._common.workers import thread_map
from nbsgd._model.split import INSIDE, Split, blocks
from nbsgd._model.tree import MOST_PARTS, Tree
from nbsgd._solvers.cells.centres import draw_sample, k_means_split, median_split

_FILL = 0.75  # of a cell that parts aim at, since k-means makes them unequal
_LARGEST_SHARE = 0.9  # of a node's rows in one part
# A halo is cut to size from this many times as many rows, as estimated from a sample.
_HALO_RESERVE = 2.0
_SPARE_ROWS = 8  # of that sample, against its noise in a small part


class Members(NamedTuple):
    """A node's rows of X, ascending, and how far beyond its border each one is."""

    rows: np.ndarray
    distance: np.ndarray

    @classmethod
    def owning(cls, rows: np.ndarray) -> Self:
        return cls(rows, np.broadcast_to(INSIDE, len(rows)))

    @property
    def owned(self) -> np.ndarray:
        return self.rows[self.distance == INSIDE]

    @property
    def n_owned(self) -> int:
        return int(np.count_nonzero(self.distance == INSIDE))

    def take(self, indices: Any) -> "Members":
        return Members(self.rows[indices], self.distance[indices])

    def with_halo(self, share: float) -> "Members":
        """Keep the nearest of the halo, up to this share of the rows owned."""
        count = self.n_owned + int(share * self.n_owned)
        if count >= len(self.rows):
            return self
        # Rows at one distance are taken from all over, since X may be sorted by label.
        limit = np.partition(self.distance, count - 1)[count - 1]
        kept, tied = self.distance < limit, np.flatnonzero(self.distance == limit)
        missing = count - np.count_nonzero(kept)
        kept[tied[np.arange(missing) * len(tied) // missing]] = True
        return self.take(kept)


@dataclass(frozen=True)
class Grower:
    """Grows trees on X. Only a cell of identical rows owns more than `cell_size`."""

    X: Matrix
    cell_size: int
    overlap: float
    rng: np.random.Generator
    n_threads: int = 1

    def grow(self, members: Members) -> tuple[Tree, list[np.ndarray]]:
        """Return a tree for these rows, and the rows that each cell trains on."""
        if members.n_owned <= self.cell_size:
            return Tree(), [members.with_halo(self.overlap).rows]
        if (chosen := self._choose(members)) is None:
            return Tree(), [members.owned]  # identical rows need no overlap
        split, overlap_radii, parts = chosen
        children, cells = [], []
        while parts:
            child, own = self.grow(parts.pop(0).with_halo(_HALO_RESERVE * self.overlap))
            children.append(child)
            cells += own
        return Tree(split, tuple(children), overlap_radii), cells

    def _choose(self, node: Members) -> tuple[Split, np.ndarray, list[Members]] | None:
        """Return a split that brings the node nearer to cells, and what it makes."""
        owned = node.owned
        n_parts = min(MOST_PARTS, math.ceil(len(owned) / (_FILL * self.cell_size)))
        by_centres = partial(k_means_split, n_parts=min(n_parts, len(owned)))
        for find, share in ((by_centres, _LARGEST_SHARE), (median_split, 1.0)):
            if (split := find(self.X, owned, rng=self.rng)) is None:
                continue
            overlap_radii = self._overlap_radii(split, node)
            parts = _divide(split, overlap_radii, self.X, node, self.n_threads)
            if all(0 < part.n_owned <= share * len(owned) for part in parts):
                return split, overlap_radii, parts
        return None

    def _overlap_radii(self, split: Split, node: Members) -> np.ndarray:
        """Estimate from a sample the radius at which each part's halo is full."""
        n_parts = len(split.offsets)
        # Drawn in any case, so that the cells do not depend on the overlap.
        seed = self.rng.integers(2**63)
        if not self.overlap:
            return np.full(n_parts, INSIDE)
        indices = draw_sample(
            self.X, len(node.rows), n_parts, np.random.default_rng(seed)
        )
        distances = np.sort(_distances(split, self.X, node.take(indices)), axis=0)
        n_owned = np.count_nonzero(distances == INSIDE, axis=0)
        last = n_owned + _HALO_RESERVE * self.overlap * n_owned + _SPARE_ROWS
        last = np.minimum(last, len(indices) - 1).astype(np.intp)
        return np.maximum(distances[last, np.arange(n_parts)], 0)


def spread(tree: Tree, X: Matrix, members: Members) -> Iterator[Members]:
    """Yield each cell's members among these, with a halo not yet cut to size."""
    if tree.split is None:
        yield members
        return
    parts = _divide(tree.split, tree.overlap_radii, X, members)
    for child, part in zip(tree.children, parts, strict=True):
        yield from spread(child, X, part)


def _distances(split: Split, X: Matrix, members: Members) -> np.ndarray:
    """A row is at least as far from a part as from the node that holds the part."""
    distances = split.distances(X, members.rows)
    return np.maximum(distances, members.distance[:, None], out=distances)


def _divide(
    split: Split,
    overlap_radii: np.ndarray,
    X: Matrix,
    node: Members,
    n_threads: int = 1,
) -> list[Members]:
    """Give each part the node's members that are within its overlap radius."""

    def divide(block: slice) -> list[Members]:
        members = node.take(block)
        distances = _distances(split, X, members)
        parts, indices = (distances <= overlap_radii).T.nonzero()
        near = Members(members.rows[indices], distances[indices, parts])
        ends = parts.searchsorted(np.arange(len(overlap_radii) + 1))
        return [near.take(slice(*bounds)) for bounds in pairwise(ends)]

    jobs = list(blocks(X, len(node.rows))) or [slice(0)]
    with thread_map(divide, jobs, n_threads) as pieces:
        return [
            Members(*map(np.concatenate, zip(*own, strict=True)))
            for own in zip(*pieces, strict=True)
        ]
