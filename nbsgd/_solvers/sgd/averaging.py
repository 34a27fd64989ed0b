"""Polyak (suffix) averaging of the iterates, as a model within the budget.

Maintenance changes the vectors, so coefficients cannot simply be averaged. The run is
cut into windows, each with a snapshot: the exact mean of its iterates or, if
maintenance ran, of its last ones, on all the vectors that those had. The snapshots'
mean is then projected on the vectors that are alive at the end.
"""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nbsgd._common.features import Matrix
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._io.constraints import Array, Count, Vectors
from nbsgd._io.fields import stored
from nbsgd._solvers.primal.feature_space import FeatureSpace, Iterate

# Snapshots keep their own vectors up to this size, and are then projected early.
_SNAPSHOT_BYTES = 1 << 26
# A stream cannot keep all its windows, so the first thousandth may be dropped.
_LARGEST_SHARE = 0.999


@stored("Snapshots")
class Snapshots(NamedTuple):
    """Functions on the same vectors, each for the steps in (start, end]."""

    vectors: Vectors
    n_alive: Count  # at the end; they come first
    coef: Annotated[np.ndarray, Array("n_snapshots", "n_outputs", "n_vectors")]
    intercept: Annotated[np.ndarray, Array("n_snapshots", "n_outputs")]
    windows: Annotated[np.ndarray, Array("n_snapshots", 2)]  # (start, end)

    @classmethod
    def of(cls, model: Iterate, n_alive: int, start: int, end: int) -> Self:
        """One snapshot."""
        windows = np.array([[start, end]], np.float64)
        return cls(
            model.vectors, n_alive, model.coef[None], model.intercept[None], windows
        )

    def validate(self) -> None:
        is_ordered = (
            len(self.windows) and (self.windows[:, 0] <= self.windows[:, 1]).all()
        )
        if not (is_ordered and self.n_alive <= self.vectors.shape[0]):
            raise ValueError("the snapshots of the stream are out of range")

    def ending_after(self, step: float) -> Self:
        """Drop the windows that end by that step."""
        first = self.windows[:, 1].searchsorted(step, side="right")
        return type(self)(*self[:2], *(array[first:] for array in self[2:]))

    def living_vectors(self) -> Matrix:
        """Copy the vectors that are alive at the end."""
        return self.vectors[: self.n_alive].copy()

    def weighted(self, weights: np.ndarray) -> Iterate:
        """A weighted sum of the snapshots."""
        coef = np.einsum("s,sov->ov", weights, self.coef)
        return Iterate(
            self.vectors, coef, np.einsum("s,so->o", weights, self.intercept)
        )

    @property
    def n_bytes(self) -> int:
        stored: Any = self.vectors
        return int(2 * stored.data.nbytes if sp.issparse(stored) else stored.nbytes)


def trim(groups: list[Snapshots], share: float, origin: int) -> list[Snapshots]:
    """Drop the snapshots that will never be averaged again."""
    # The margin keeps rounding from deciding on a window that ends at the start.
    age = groups[-1].windows[-1, 1] - origin
    start = origin + 1.001 * (1 - min(share, _LARGEST_SHARE)) * age
    start = min(start, groups[-1].windows[-1, 0])
    return [
        group.ending_after(start) for group in groups if group.windows[-1, 1] > start
    ]


def is_bulky(groups: list[Snapshots]) -> bool:
    """Whether the snapshots exceed their memory limit, and need `fold`."""
    return sum(group.n_bytes for group in groups) > _SNAPSHOT_BYTES


def fold(
    groups: list[Snapshots], space: FeatureSpace, nested: bool, pool: ThreadPool
) -> Snapshots:
    """Put all snapshots on the living vectors of the last.

    `nested` says that no maintenance has run, so that the older vectors are the first
    of those. Otherwise the snapshots are projected.
    """
    vectors = groups[-1].living_vectors()
    flat = [(group.vectors, np.concatenate(group.coef)) for group in groups]
    if nested:
        coef = np.concatenate([_pad(coef, vectors.shape[0]) for _, coef in flat])
    else:
        values = [space.product(vectors, *function, pool) for function in flat]
        coef = space.interpolate(vectors, np.hstack(values), pool)
    intercept = np.concatenate([group.intercept for group in groups])
    windows = np.concatenate([group.windows for group in groups])
    coef = coef.reshape(*intercept.shape, vectors.shape[0])
    return Snapshots(vectors, vectors.shape[0], coef, intercept, windows)


def window_shares(
    groups: list[Snapshots], start: float
) -> Iterator[tuple[Snapshots, np.ndarray]]:
    """The groups with steps after `start`, and each snapshot's share of those steps."""
    windows = np.maximum(np.concatenate([group.windows for group in groups]), start)
    shares = windows[:, 1] - windows[:, 0]
    shares /= shares.sum()
    for group in groups:
        own, shares = shares[: len(group.windows)], shares[len(group.windows) :]
        if np.count_nonzero(own):
            yield group, own


def mean_model(
    groups: list[Snapshots],
    start: float,
    space: FeatureSpace,
    nested: bool,
    pool: ThreadPool,
) -> Iterate:
    """Average over the steps after `start`, on the living vectors of the last."""
    vectors = groups[-1].living_vectors()
    parts = [group.weighted(shares) for group, shares in window_shares(groups, start)]
    if nested:
        coef = np.sum([_pad(part.coef, vectors.shape[0]) for part in parts], axis=0)
    else:
        values = [
            space.product(vectors, part.vectors, part.coef, pool)
            for part in (parts if space.wide else _without_repeats(parts))
        ]
        coef = space.interpolate(vectors, np.sum(values, axis=0), pool)
    return Iterate(vectors, coef, np.sum([part.intercept for part in parts], axis=0))


def _without_repeats(parts: list[Iterate]) -> Iterator[Iterate]:
    """Merge the coefficients of dense vectors that consecutive parts share."""
    last = parts[0]
    for part in parts[1:]:
        size = min(last.size, part.size)
        same = np.flatnonzero((last.vectors[:size] == part.vectors[:size]).all(axis=1))
        coef, gone = part.coef.copy(), np.delete(np.arange(last.size), same)
        coef[:, same] += last.coef[:, same]
        yield Iterate(last.vectors[gone], last.coef[:, gone], last.intercept)
        last = part._replace(coef=coef)
    yield last


def _pad(coef: np.ndarray, size: int) -> np.ndarray:
    padded = np.zeros((len(coef), size))
    padded[:, : coef.shape[1]] = coef
    return padded
