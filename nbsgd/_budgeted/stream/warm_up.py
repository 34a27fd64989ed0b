"""The first rows of a stream, which decide gamma, the centre and the targets' scale.

They are held back until there are enough, so that a tiny first chunk spoils nothing.
Until then the model is learned anew from them whenever it is asked for.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nbsgd._budgeted.primal.feature_space import FeatureSpace, stack
from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.primal.state import FittedState, Predictor, Scaling, target_moments
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.stream.online import Stream
from nbsgd._common.features import Matrix
from nbsgd._io.persistence import take_array, take_matrix
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._kernel.precision import steps_suit_single

WARM_UP_ROWS = 1000


@dataclass
class WarmUp:
    """Holds copies of the rows of positive weight, as (X, targets, weights) pieces."""

    settings: BudgetedSettings
    n_outputs: int
    seed: int
    feature_names: np.ndarray | None = None
    pieces: tuple[tuple[Matrix, np.ndarray, np.ndarray], ...] = ()
    n_rows: int = 0

    def retune(self, settings: BudgetedSettings) -> Self:
        """Go on under other settings, which then hold for the rows so far too."""
        return replace(self, settings=settings)

    def feed(self, table: TrainingRows) -> Self | Stream:
        """Return what takes this one's place. This one stays as it is."""
        if table.n_rows == 0 and self.pieces:
            return self
        rows = np.arange(table.n_rows) if table.chosen is None else table.chosen
        head, tail = np.split(rows, [WARM_UP_ROWS - self.n_rows])
        weights = np.ones(len(head)) if table.weights is None else table.weights[head]
        piece = table.X[head], table.targets[head], weights
        longer = replace(
            self, pieces=(*self.pieces, piece), n_rows=self.n_rows + len(head)
        )
        if longer.n_rows == WARM_UP_ROWS:
            return longer._start(warn=True).feed(table._replace(chosen=tail))
        if not (self.pieces and _is_tame(self.settings, piece)):
            longer.trial  # noqa: B018  (so that any error comes now)
        return longer

    @cached_property
    def trial(self) -> Stream:
        """The stream as it would be if it began with these rows alone."""
        return self._start(warn=False)

    @property
    def predictor(self) -> Predictor:
        return self.trial.predictor

    @predictor.setter
    def predictor(self, predictor: Predictor) -> None:
        self.trial.predictor = predictor

    @property
    def fitted(self) -> FittedState:
        return self.trial.fitted

    def export(self) -> dict[str, Any]:
        """Return what it takes to go on, beside the fitted state."""
        X, targets, weights, _ = self._table()
        return {"X": X, "targets": targets, "weights": weights, "seed": self.seed}

    @classmethod
    def restore(cls, state: Mapping[str, Any], fitted: FittedState) -> Self:
        """Undo `export`, and check the state."""
        model, settings = fitted.predictor.model, fitted.settings
        X = take_matrix(state, "X", (None, model.vectors.shape[1]))
        n_rows, n_outputs = X.shape[0], len(model.intercept)
        targets = take_array(state, "targets", (n_rows,))
        weights = take_array(state, "weights", (n_rows,))
        has_labels = n_outputs == 1 or np.isin(targets, np.arange(n_outputs)).all()
        if not (n_rows < WARM_UP_ROWS and has_labels and (weights > 0).all()):
            raise ValueError("the first rows of the stream are out of range")
        warm_up = cls(
            settings, n_outputs, state["seed"], None, ((X, targets, weights),), n_rows
        )
        warm_up.predictor, warm_up.trial.history = fitted.predictor, fitted.history
        return warm_up

    def _table(self) -> TrainingRows:
        X, targets, weights = map(list, zip(*self.pieces, strict=True))
        return TrainingRows(
            stack(X), np.concatenate(targets), np.concatenate(weights), None
        )

    def _start(self, warn: bool) -> Stream:
        settings, table = self.settings, self._table()
        gamma = 1.0 if isinstance(settings.gamma, str) else settings.gamma
        if self.n_rows:
            gamma = resolve_gamma(
                settings.gamma,
                table.X,
                table.weights,
                settings.kernel,
                warn=warn,
                feature_names=self.feature_names,
            )
        space = FeatureSpace.around(settings.kernel_spec(gamma), table.X)
        scaling = Scaling.choose(
            settings, *target_moments(table.targets, table.weights)
        )
        space.allows_single &= (
            space.spec.is_radial
            and table.X.dtype == np.float32
            and steps_suit_single(table.y_max / scaling.scale + (self.n_outputs > 1))
        )
        stream = Stream(settings, space, self.n_outputs, scaling, settings.beta)
        stream.learner.descent.restore(seed=self.seed)
        return stream.feed(table)


def _is_tame(
    settings: BudgetedSettings, piece: tuple[Matrix, np.ndarray, np.ndarray]
) -> bool:
    """Whether these rows cannot make the stream overflow."""
    _, targets, weights = piece
    largest = max(np.abs(targets).max(), settings.C * weights.max())
    return settings.kernel_spec(1.0).is_radial and bool(largest < 1e15)
