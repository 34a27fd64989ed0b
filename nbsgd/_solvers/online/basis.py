"""The vectors on which a stream's average is published, kept over several refreshes.

New vectors cost a factorisation and a product with every snapshot. On the same ones, a
refresh costs a product with the newest snapshot alone.
"""

from collections import ChainMap
from typing import Any

import numpy as np

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._kernel.precision import kernel_suits_float32, sum_suits_float32
from nbsgd._solvers.primal.feature_space import FeatureSpace, Iterate
from nbsgd._solvers.sgd.averaging import Snapshots, window_shares

# The vectors are renewed within so many steps for each of them. Several outputs share
# that number: they make the steps dearer, and leave fewer vectors to spare.
_RENEWAL_STEPS = 32
# Under a growing budget, up to this share of retired vectors makes up the number.
_SPARE_SHARE = 1 / 8


def choose_anchor(
    groups: list[Snapshots], start: float, origin: int, grows: bool
) -> Snapshots:
    """The snapshots on whose vectors to put the average that begins at `start`.

    They are the first to end at or after the last multiple of a power of two. That
    power is at most the average's length, so the choice holds for many refreshes.
    """
    last = groups[-1]
    end, size, n_outputs = int(last.windows[-1, 1]), last.n_alive, last.coef.shape[1]
    reach = max(int(min(end - start, _RENEWAL_STEPS * size / n_outputs)), 1)
    mark = end - (end - origin) % (1 << reach.bit_length() - 1)
    return next(
        group
        for group in groups
        if group.windows[-1, 1] >= mark and group.n_alive <= size <= _room(group, grows)
    )


def _room(group: Snapshots, grows: bool) -> int:
    n_spare = int(_SPARE_SHARE * group.n_alive) if grows else 0
    return min(group.n_alive + n_spare, group.coef.shape[2])


class Basis:
    """Projects on an anchor's first vectors. No result depends on earlier calls."""

    def __init__(
        self, anchor: Snapshots, space: FeatureSpace, float32: bool, grows: bool
    ) -> None:
        self._source, self._space = anchor.vectors, space
        self._vectors = anchor.vectors[: _room(anchor, grows)]
        self._factor = space.factorise(self._vectors, ThreadPool(1))
        self._float32 = float32 and self._bears_rounding()
        # Each mean is held with its values, so that its vectors' id stays taken.
        self._known: dict[float, dict[Any, tuple[Iterate, np.ndarray]]] = {}

    def is_of(self, anchor: Snapshots) -> bool:
        """Whether these are that anchor's vectors."""
        return anchor.vectors is self._source

    def mean_model(self, groups: list[Snapshots], start: float, name: float) -> Iterate:
        """Average over the steps after `start`, on as many vectors as now live.

        The products of the last call under each `name` are kept for reuse.
        """
        old, known, values, intercepts = ChainMap(*self._known.values()), {}, [], []
        for group, shares in window_shares(groups, start):
            share = shares.sum()
            weights = shares / share
            key = id(group.vectors), weights.tobytes()
            known[key] = old.get(key) or self._evaluate(group.weighted(weights))
            mean, at_vectors = known[key]
            values.append(share * at_vectors)
            intercepts.append(share * mean.intercept)
        self._known[name] = known
        # The factor's leading block is that of the leading vectors.
        size = groups[-1].n_alive
        whitened = self._factor.divide(np.sum(values, axis=0).T)
        whitened[:, size:] = 0
        coef = self._factor.divide(whitened, transposed=True)[:, :size].copy()
        return Iterate(self._vectors[:size].copy(), coef, np.sum(intercepts, axis=0))

    def _bears_rounding(self) -> bool:
        """Whether values may be float32. Their errors e move a score by |L^-1 e|."""
        errors = np.random.default_rng(0).standard_normal((1, self._vectors.shape[0]))
        gain = float(np.linalg.norm(self._factor.divide(errors)))
        is_radial = self._space.spec.is_radial
        return kernel_suits_float32(is_radial) and sum_suits_float32(gain, 1.0)

    def _evaluate(self, mean: Iterate) -> tuple[Iterate, np.ndarray]:
        values = self._space.product(
            self._vectors, mean.vectors, mean.coef, ThreadPool(1), self._float32
        )
        return mean, values
