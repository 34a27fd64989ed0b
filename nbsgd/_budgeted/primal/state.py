"""What a fit or a stream has learned, in the caller's units."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nbsgd._budgeted.primal.feature_space import Model
from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._common.features import Matrix, lock_indices
from nbsgd._common.monitor import History
from nbsgd._io import format as layouts
from nbsgd._io.format import Layout, record_fields, store_record
from nbsgd._io.persistence import take_array, take_history, take_matrix, take_number
from nbsgd._kernel.scorer import Scorer
from nbsgd._kernel.spec import KernelSpec

HISTORY_KEYS = ("step", "objective", "n_support", "loss", "stage")
_LARGEST_TARGET = 1e50


class Scaling(NamedTuple):
    """The solver's targets are (y - offset) / scale."""

    offset: float = 0.0
    scale: float = 1.0

    @classmethod
    def choose(cls, settings: BudgetedSettings, mean: float, deviation: float) -> Self:
        """Standardise if the settings say so. Centring needs an intercept."""
        if not settings.normalize_y:
            return cls()
        return cls(mean * settings.fit_intercept, deviation or abs(mean) or 1.0)

    def apply(self, y: np.ndarray) -> np.ndarray:
        """Return the solver's targets."""
        targets = y if self == (0, 1) else (y - self.offset) / self.scale
        if np.count_nonzero(np.abs(targets) > _LARGEST_TARGET):
            raise ValueError(
                f"y reaches {np.abs(y).max():.3g}, which overflows beside the scale of "
                f"{self.scale:.3g} that the model works in. Scale y down."
            )
        return targets

    def to_public(self, model: Model) -> Model:
        """Convert a model of the solver's targets to one of y."""
        intercept = model.intercept * self.scale + self.offset
        return Model(model.vectors, model.coef * self.scale, intercept)

    def publish(self, spec: KernelSpec, model: Model) -> "Predictor":
        """Return the predictor of y, for a model of the solver's targets."""
        return Predictor(spec, self.to_public(model), self.scale)

    def to_solver(self, model: Model) -> Model:
        """Undo `to_public`."""
        intercept = (model.intercept - self.offset) / self.scale
        return Model(model.vectors, model.coef / self.scale, intercept)


@dataclass(frozen=True)
class Predictor:
    """A model with its kernel. Its arrays are read-only: the scorer packs them."""

    spec: KernelSpec
    model: Model
    unit: float = 1.0  # of the scores, beside which rounding must not show

    def __post_init__(self) -> None:
        vectors, *arrays = self.model
        lock_indices(vectors)
        for array in (*arrays, vectors.data if sp.issparse(vectors) else vectors):
            array.flags.writeable = False  # type: ignore[union-attr]

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.spec, self.model.vectors, self.model.coef, self.unit)

    def scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        """Score checked rows: one column for each output."""
        scores = self.scorer.scores(X, n_threads)
        scores += self.model.intercept
        return scores


class Tally(NamedTuple):
    """How far SGD has come, and on which problem: what it takes to go on."""

    n_steps: int
    n_passes: int
    total_weight: float  # over all steps
    lam: float
    y_max: float
    beta: float | None


class FittedState(NamedTuple):
    """All that an estimator keeps, but for the state of a running stream."""

    settings: BudgetedSettings
    predictor: Predictor
    scaling: Scaling
    tally: Tally
    history: History

    @property
    def model(self) -> Model:
        return self.predictor.model

    @property
    def last_step(self) -> int:
        """The step from which the history goes on."""
        return int(self.history["step"].max(initial=0))

    def export(self) -> dict[str, Any]:
        """Return plain data. Numbers go into arrays, whose size in a file is fixed."""
        tally = self.tally._replace(
            beta=-1 if self.tally.beta is None else self.tally.beta
        )
        return {
            "settings": store_record(self.settings, layouts.BUDGETED_SETTINGS),
            "gamma": self.predictor.spec.gamma,
            **store_record(self.predictor.model, layouts.MODEL),
            "scaling": _to_numbers(self.scaling, layouts.SCALING),
            "tally": _to_numbers(tally, layouts.TALLY),
            "history": self.history,
        }

    @classmethod
    def restore(
        cls,
        state: Mapping[str, Any],
        losses: tuple[str, ...],
        n_features: int,
        n_outputs: int,
    ) -> Self:
        """Undo `export`, and check the state."""
        settings = BudgetedSettings.check(
            {
                field: state["settings"][name]
                for name, field in layouts.BUDGETED_SETTINGS.items()
            },
            losses,
        )
        spec = settings.kernel_spec(take_number(state, "gamma", low=0, open_low=True))
        vectors = take_matrix(state, "vectors", (None, n_features))
        coef = take_array(state, "coef", (n_outputs, vectors.shape[0]))
        model = Model(vectors, coef, take_array(state, "intercept", (n_outputs,)))
        scaling = Scaling(**_take_numbers(state, "scaling", layouts.SCALING))
        tally = Tally(**_take_numbers(state, "tally", layouts.TALLY))
        least = min(tally.n_steps, tally.total_weight, tally.lam, tally.y_max)
        if not (scaling.scale > 0 and least >= 0 and tally.n_steps < 2**62):
            raise ValueError("scaling or tally is out of range")
        tally = tally._replace(
            n_steps=int(tally.n_steps),
            n_passes=int(tally.n_passes),
            beta=None if (tally.beta or 0) < 0 else tally.beta,
        )
        history = take_history(state, "history", HISTORY_KEYS)
        predictor = Predictor(spec, model, scaling.scale)
        return cls(settings, predictor, scaling, tally, history)


def _to_numbers(record: Any, layout: Layout) -> np.ndarray:
    return np.array([*store_record(record, layout).values()], np.float64)


def _take_numbers(state: Mapping[str, Any], key: str, layout: Layout) -> dict[str, Any]:
    return record_fields(take_array(state, key, (len(layout),)).tolist(), layout)
