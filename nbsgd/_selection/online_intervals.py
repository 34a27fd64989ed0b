"""Conformal intervals that follow a stream, from its latest prequential residuals."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._io.constraints import Array, NonNegative
from nbsgd._io.fields import stored
from nbsgd._model.intervals import Residuals, log_sizes
from nbsgd._objective.regression import SquaredError
from nbsgd._solvers.budgeted.learner import RunningStream
from nbsgd._solvers.online.stream import Stream

_WINDOW_ROWS, _TYPICAL_ROWS = 1000, 100
_BUDGET = 100


@stored("OnlineIntervals")
@dataclass(eq=False)
class OnlineIntervals:
    """`learner` predicts the `log_sizes` of residuals, within the `ends` seen so far.

    After a fit, those residuals have been divided by the size that the fit expects.
    `typical` is a running geometric mean of sizes, which one wild target barely moves.
    """

    learner: RunningStream | None
    residuals: Residuals
    typical: NonNegative
    ends: Annotated[np.ndarray, Array(2, finite=False)]

    @classmethod
    def begin(cls, old: Residuals | None) -> Self:
        """Go on from a fit's residuals, which are in a random order."""
        ends = np.array([math.inf, -math.inf])
        if old is None:
            return cls(None, Residuals(np.empty(0), np.empty(0)), 0.0, ends)
        weights = old.weights[:_WINDOW_ROWS] / old.weights.mean()
        return cls(None, Residuals(old.values[:_WINDOW_ROWS], weights), 0.0, ends)

    def sizes(self, rows: np.ndarray, n_threads: int | None) -> np.ndarray:
        """Return the expected size of the residuals of encoded rows."""
        if not self.learner:
            return np.ones(rows.shape[0])
        logs = self.learner.answering(rows).scores(rows, n_threads)[:, 0]
        return np.exp(logs.clip(*self.ends))

    def update(self, block: Dataset, residuals: np.ndarray, like: Stream) -> None:
        """Learn from encoded rows and their `residuals`, with settings `like` these."""
        old, weights = self.residuals, block.all_weights
        # Until a size has been learned, only zeros are in the unit of later residuals.
        if self.learner or not residuals.any():
            values = residuals / self.sizes(block.X, 1)
            self.residuals = Residuals(
                np.concatenate([old.values, values])[-_WINDOW_ROWS:],
                np.concatenate([old.weights, weights / weights.mean()])[-_WINDOW_ROWS:],
            )
        if residuals.any():
            n_earlier = (
                min(self.learner.stream.step, _TYPICAL_ROWS) if self.learner else 0
            )
            memory = n_earlier / (n_earlier + len(residuals))
            latest = float(np.median(np.abs(residuals[residuals != 0])))
            self.typical = self.typical**memory * latest ** (1 - memory)
        if not self.typical:
            return
        logs = log_sizes(residuals, self.typical)
        low, high = min(self.ends[0], logs.min()), max(self.ends[1], logs.max())
        self.ends = np.array([low, high])
        learner = self.learner or RunningStream(_begin(like), block.schema)
        learner.stream.update(block._replace(y=logs), ThreadPool(1))
        self.learner = learner


def _begin(like: Stream) -> Stream:
    settings = replace(like.settings, loss=SquaredError.name, budget=_BUDGET)
    stream = Stream.begin(settings, 1, like.seed)
    stream.first_runs = None
    return stream
