"""A budgeted fit, which is SGD passes and then refinement, and a stream's updates."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._common.parameters import ParameterError
from nbsgd._common.run import Run
from nbsgd._common.threads import resolve_threads
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema
from nbsgd._io.fields import stored
from nbsgd._model.expansion import KnownScores
from nbsgd._model.fitted import Fitted
from nbsgd._solvers.budgeted.fit import fit_source
from nbsgd._solvers.budgeted.source import LocalSource, Source
from nbsgd._solvers.learner import Learner
from nbsgd._solvers.online.stream import Stream
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import BudgetedFit

# A chunk gets threads if it has this many entries, in rows wide enough to be shared.
_THREADED_ENTRIES, _THREADED_COLUMNS = 1 << 18, 128
# These shape the stored vectors and coefficients, so a stream cannot change them.
_FIXED_IN_A_STREAM = (
    *("kernel", "gamma", "degree", "coef0"),
    *("normalize_y", "fit_intercept"),
)
_FEW_ROWS = 32
_SEED_LIMIT = 2**63
_OVERFLOW = (
    "The model overflowed. Scale X and y, lower C or the weights, or use "
    "update='implicit'. A 'poly' kernel may need coef0 >= 0."
)


@stored("RunningStream", own_sizes=True)
class RunningStream(NamedTuple):
    """A stream, which learns in place, with the schema of its chunks."""

    stream: Stream
    schema: Schema

    def validate(self) -> None:
        self.fitted.validate()

    @property
    def fitted(self) -> BudgetedFit:
        """The model as of now."""
        return self.stream.fitted(self.schema)

    def answering(self, X: Matrix) -> Fitted:
        """Return a model that scores these rows as the model of now does.

        For a few rows, scoring them costs less than copying the last iterate.
        """
        if X.shape[0] <= _FEW_ROWS and (scores := self.stream.scores(X)) is not None:
            return Fitted(KnownScores(scores), self.schema)
        return self.fitted


@dataclass(frozen=True, eq=False)
class BudgetedLearner(Learner):
    """Kernel SGD under a budget (Le et al. 2016), for one of the `losses`."""

    losses: tuple[str, ...]

    def check(self) -> None:
        _ = self.settings

    @cached_property
    def settings(self) -> BudgetedSettings:
        return BudgetedSettings.check(self.parameters, self.losses)

    def fit(self, data: Dataset, run: Run, start: Fitted | None = None) -> BudgetedFit:
        source = LocalSource(self.settings.objective.encode(data), not run.is_nested)
        return self.fit_source(source, run, start)

    def fit_source(
        self, source: Source, run: Run, start: Fitted | None = None
    ) -> BudgetedFit:
        """Fit rows that may be spread over a cluster."""
        rng = np.random.default_rng(self.draw_seed(_SEED_LIMIT))
        previous = start if isinstance(start, BudgetedFit) else None
        settings = self.settings.for_targets(source.schema.n_targets)
        try:
            return fit_source(settings, source, run, rng, previous)
        except OverflowError:
            raise ValueError(_OVERFLOW) from None

    def update(
        self, chunk: Dataset, state: BudgetedFit | RunningStream | None
    ) -> BudgetedFit | RunningStream:
        """Take a step on each row of a chunk, whose classes may extend the state's."""
        schema, X = chunk.schema, chunk.X
        is_large = X.size >= _THREADED_ENTRIES and X.shape[1] >= _THREADED_COLUMNS
        n_threads = resolve_threads(self.parameters["n_threads"]) if is_large else 1
        has_new_classes = state and state.schema.n_classes < schema.n_classes
        if state and not (chunk.n_rows or has_new_classes):
            return state
        try:
            stream = self._resume(state) if state else self._begin(schema)
            if state and has_new_classes:
                stream = stream.with_classes(state.schema, schema)
            with ThreadPool(n_threads) as pool:
                stream.update(self.settings.objective.encode(chunk), pool)
        except OverflowError:
            raise ValueError(_OVERFLOW) from None
        return RunningStream(stream, schema)

    def _begin(self, schema: Schema) -> Stream:
        self._check_stream_start(None)
        seed = self.draw_seed(_SEED_LIMIT)
        settings = self.settings.for_targets(schema.n_targets)
        return Stream.begin(settings, schema.n_outputs, seed)

    def _resume(self, state: BudgetedFit | RunningStream) -> Stream:
        settings = self.settings.for_targets(state.schema.n_targets)
        if isinstance(state, BudgetedFit):
            self._check_stream_start(state)
            return Stream.after(state, settings, self.draw_seed(_SEED_LIMIT))
        if state.stream.settings is settings:
            return state.stream
        if state.stream.settings != settings:
            self._check_stream_start(state.fitted)
        return state.stream.retuned(settings, state.schema)

    def _check_stream_start(self, fitted: BudgetedFit | None) -> None:
        if self.settings.beta_fraction is not None and (
            fitted is None or fitted.counters.beta is None
        ):
            raise ParameterError(
                "beta_fraction is a share of fit's steps, and a stream has no known "
                "length. Set beta, in steps, for partial_fit."
            )
        if fitted is None:
            return
        for name in _FIXED_IN_A_STREAM:
            old, new = getattr(fitted.settings, name), getattr(self.settings, name)
            if old != new:
                raise ParameterError(
                    f"partial_fit cannot change {name} from {old!r} to {new!r}, on "
                    "which the model so far rests. Set it back, or start anew with a "
                    "clone."
                )
