"""The self-tuning stream: budgeted streams with differing gammas, in a race.

A fitted model is a member too, which takes no steps. A classifier's members give log
odds, so that their weighted sum is a logarithmic pool.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from scipy.special import log_softmax

from nbsgd._common.arrays import row_blocks
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema
from nbsgd._data.table.choice import EMPTY
from nbsgd._data.table.columns import Reading
from nbsgd._data.table.online import OnlineEncoding
from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._model.bounded import Bounds, sign_bounds
from nbsgd._model.intervals import Residuals
from nbsgd._objective.base import Objective
from nbsgd._objective.classification import class_codes
from nbsgd._selection.online_intervals import OnlineIntervals
from nbsgd._selection.search_fit import TunedFit
from nbsgd._solvers.budgeted.learner import BudgetedLearner, RunningStream
from nbsgd._solvers.online.detector import BLOCK_STEPS
from nbsgd._solvers.online.learner import FITTED
from nbsgd._solvers.online.race import Race
from nbsgd._solvers.online.stream import Stream
from nbsgd._solvers.online.targets import FirstRuns, shuffled_if_sorted

_GAMMA_FACTORS = (1.0, 0.25, 4.0)  # times 1 / columns
_FITTED_LEAD = 1.0  # in the race's t statistic
# A margin becomes log odds by the factor that has lately had the least log loss. The
# prior, in nats, favours the middle ones.
_FACTORS = np.geomspace(0.25, 16, 25)
_FACTOR_PRIOR = np.log(_FACTORS / 2) ** 2
_CALIBRATION_ROWS = 1000


@stored("AutoStream", own_sizes=True)
@dataclass(eq=False)
class AutoStream:
    """Learns in place. `log_losses` are the discounted ones of each of `_FACTORS`.

    A regression has `intervals`, and its predictions are clipped to the `bounds`.
    """

    schema: Schema
    encoding: OnlineEncoding
    streams: list[RunningStream]
    race: Race
    log_losses: Annotated[np.ndarray, Array(len(_FACTORS))]
    tuned: TunedFit | None
    first_runs: FirstRuns | None
    bounds: Bounds
    intervals: OnlineIntervals | None

    def validate(self) -> None:
        n_classes = {each.schema.n_classes for each in self.streams}
        if not (
            len(self.streams) == len(_GAMMA_FACTORS)
            and self.race.n_members == len(self._handicaps)
            and n_classes == {self.schema.n_classes}
            and (self.intervals is None) == bool(self.schema.n_classes)
            and len(self.encoding.readings) in (0, self.schema.n_features)
        ):
            raise ValueError("the members of the stream do not fit together")

    @classmethod
    def begin(
        cls, chunk: Dataset, learner: BudgetedLearner, seed: int, tuned: TunedFit | None
    ) -> Self:
        """Set up the members for the columns of a first chunk, without learning it."""
        encoding = OnlineEncoding.begin(
            chunk.X, tuned.model.encoding if tuned else None
        )
        schema = chunk.schema
        own = schema.of_array(sum(encoding.widths))
        streams, intervals = [], None
        for factor in _GAMMA_FACTORS:
            settings = learner.replace(gamma=factor / encoding.spread).settings
            stream = Stream.begin(settings, schema.n_outputs, seed)
            stream.first_runs = None  # it sees the chunks only after their shuffle
            streams.append(RunningStream(stream, own))
        if not schema.n_classes:
            intervals = OnlineIntervals.begin(tuned.residuals if tuned else None)
        bounds = tuned.bounds if tuned else np.zeros(2)
        race = Race.of(len(streams) + bool(tuned))
        losses, runs = np.zeros(len(_FACTORS)), FirstRuns.of(learner.settings.objective)
        return cls(
            schema, encoding, streams, race, losses, tuned, runs, bounds, intervals
        )

    @property
    def fitted(self) -> TunedFit:
        """The result of the search, which only `fit` runs."""
        if self.tuned is None:
            raise AttributeError(
                "This attribute needs fit. partial_fit runs no search."
            )
        return self.tuned

    @property
    def names(self) -> list[str]:
        gammas = (each.stream.settings.gamma for each in self.streams)
        return [
            *(f"gamma={gamma:.3g}" for gamma in gammas),
            *[FITTED][: bool(self.tuned)],
        ]

    @property
    def objective(self) -> Objective:
        return self.streams[0].stream.settings.objective

    @property
    def thresholds(self) -> np.ndarray | None:
        """The fitted member's, as long as the classes are the same."""
        is_same = self.tuned and self.tuned.schema.n_classes == self.schema.n_classes
        return self.fitted.thresholds if is_same else None

    @property
    def residuals(self) -> Residuals | None:
        return self.intervals.residuals if self.intervals else None

    def residual_sizes(self, X: Any, n_threads: int | None) -> np.ndarray:
        """Return the unit of each row's residual, in a column."""
        assert self.intervals is not None
        blocks = row_blocks(X.shape[0], sum(self.encoding.widths) + 1)
        rows = (self.encoding.features(X[block]) for block in blocks)
        own = np.concatenate([self.intervals.sizes(each, n_threads) for each in rows])
        return own[:, None] * self._fitted_sizes(X, n_threads)

    def _fitted_sizes(self, X: Any, n_threads: int | None) -> np.ndarray | float:
        return self.tuned.residual_sizes(X, n_threads) if self.tuned else 1.0

    @property
    def _handicaps(self) -> np.ndarray:
        return np.array([0, 0, 0, -_FITTED_LEAD])[: 3 + bool(self.tuned)]

    def weights(self) -> np.ndarray:
        """Under a budget the heaviest member predicts alone, since it may fill it."""
        weights = self.race.weights(self._handicaps)
        if isinstance(self.streams[0].stream.settings.budget, int):
            return np.eye(len(weights))[weights.argmax()]
        return weights

    def columns(self) -> list[tuple[int, Reading | None, str]]:
        """Return each column's index and reading, and why it is left out."""
        readings = enumerate(self.encoding.readings)
        return [(j, each, "" if each else EMPTY) for j, each in readings]

    def features(self) -> list[tuple[int, str]]:
        """Return the column and the suffix of each feature that `transform` gives."""
        if self.tuned:
            return self.tuned.features()
        return self.encoding.suffixes or [
            (j, "") for j in range(self.schema.n_features)
        ]

    def read(self, X: Any) -> Any:
        """Check the values of a user's rows."""
        return self.encoding.read(X)

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        """Return predictions, the log odds of two classes, or log probabilities."""
        weights = self.weights()
        blocks = row_blocks(X.shape[0], sum(self.encoding.widths) + 1)
        members = np.flatnonzero(weights)
        scores = np.concatenate(
            [
                weights[members]
                @ self._member_scores(X[rows], members, self._factor, n_threads)
                for rows in blocks
            ]
        )
        if not self.schema.n_classes:
            return scores.clip(*self.bounds)
        return log_softmax(scores, axis=1) if scores.shape[1] > 1 else scores

    @property
    def _factor(self) -> float:
        if not self.schema.n_classes:
            return 1.0
        return float(_FACTORS[np.argmin(self.log_losses + _FACTOR_PRIOR)])

    def _member_scores(
        self, X: Any, members: Any, factor: float, n_threads: int | None
    ) -> np.ndarray:
        """Return rows x members x outputs."""
        rows, scores = self.encoding.features(X), []
        for i in members:
            if i < len(self.streams):
                scores.append(
                    factor * self.streams[i].answering(rows).scores(rows, n_threads)
                )
            else:
                scores.append(self._tuned_scores(X, n_threads))
        return np.stack(scores, axis=1)

    def _tuned_scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        if self.schema.classes is None:
            return self.fitted.scores(X, n_threads)
        return self.fitted.logits_among(self.schema.classes, X, n_threads)

    def update(self, chunk: Dataset, budget: int | str, n_threads: int | None) -> None:
        """Learn a chunk, whose classes may extend the stream's."""
        encoding = self.encoding.updated(chunk.X, chunk.rows)
        first, schema = self.streams[0].stream, chunk.schema
        if self.intervals and first.step:  # targets that overflow must change nothing
            first.learners.sgd.statistics.scaler.apply(chunk.select(chunk.y))
        own = schema.of_array(self.streams[0].schema.n_features)
        self.streams = [self._adapted(each, own, budget) for each in self.streams]
        self.schema, objective = schema, first.settings.objective
        data = objective.encode(chunk)
        data = shuffled_if_sorted(
            data, objective.is_classification, (first.seed, first.step)
        )
        horizon = min(data.n_rows, BLOCK_STEPS)
        for start in range(0, data.n_rows, BLOCK_STEPS):
            block = data
            if horizon < len(data.y) or data.chosen is not None:
                block = data.take(data.rows[start : start + BLOCK_STEPS])
            if self.streams[0].stream.step:
                self._judge(block, block.n_rows / horizon, n_threads)
            self.encoding = encoding
            if self.intervals:
                self.bounds = sign_bounds(block.y, self.bounds)
            block = block._replace(X=encoding.features(block.X), schema=own)
            for each in self.streams:
                each.stream.update(block, ThreadPool(1))
        if self.first_runs and not self.first_runs.watch(chunk.select(chunk.y)):
            self.first_runs = None

    @staticmethod
    def _adapted(
        old: RunningStream, schema: Schema, budget: int | str
    ) -> RunningStream:
        stream = old.stream
        if stream.settings.budget != budget:
            stream = stream.retuned(replace(stream.settings, budget=budget), old.schema)
        if schema.n_classes > old.schema.n_classes:
            return RunningStream(stream.with_classes(old.schema, schema), schema)
        return old if stream is old.stream else old._replace(stream=stream)

    def _judge(
        self, block: Dataset, share_of_chunk: float, n_threads: int | None
    ) -> None:
        scores = self._member_scores(
            block.X, range(self.race.n_members), 1.0, n_threads
        )
        if self.intervals:
            predictions = (self.weights() @ scores).clip(*self.bounds)
            residuals = block.y[:, None] - predictions
            residuals /= self._fitted_sizes(block.X, n_threads)
            stream, schema = self.streams[0]
            encoded = block._replace(X=self.encoding.features(block.X), schema=schema)
            self.intervals.update(encoded, residuals[:, 0], stream)
        else:
            weights = self.race.weights(np.zeros(len(self.streams)))
            self._calibrate(weights @ scores[:, : len(weights)], block)
        self.race.record(self.objective, scores, block, share_of_chunk)

    def _calibrate(self, margins: np.ndarray, block: Dataset) -> None:
        """Add each factor's log loss on rows that have not been learned."""
        if margins.shape[1] == 1:
            losses = np.logaddexp(0, -_FACTORS[:, None] * (block.y * margins[:, 0]))
        else:
            own = margins[np.arange(len(margins)), class_codes(block.y)]
            gaps = _FACTORS[:, None, None] * (margins - own[:, None])
            losses = np.logaddexp.reduce(gaps, axis=2)
        self.log_losses *= math.exp(-block.n_rows / _CALIBRATION_ROWS)
        self.log_losses += losses @ block.all_weights
