"""What the first rows of a stream decide, and whether later rows bear it out."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nbsgd._budgeted.primal.feature_space import FeatureSpace, Model
from nbsgd._budgeted.primal.settings import CLASSIFICATION_LOSSES, BudgetedSettings
from nbsgd._budgeted.primal.state import FittedState, Predictor, Scaling
from nbsgd._budgeted.primal.targets import typical_moments
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.sgd.run import StepRules
from nbsgd._common.features import Matrix
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._io.persistence import take_array, take_matrix
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._kernel.moments import column_moments
from nbsgd._kernel.precision import steps_suit_single
from nbsgd._kernel.spec import KernelSpec, sample_rows

UNKNOWN = -1.0

# The factors by which the rows' variance, and the targets' deviation, may be off. Rows
# in time order vary less within a short stretch, so narrowness has more room.
_WIDE_ROWS, _NARROW_ROWS = 4, 30
_WIDE_TARGETS, _NARROW_TARGETS = 4, 8
_KEEPING_UP = 0.5  # the residual of steps that do, as a share of the targets' deviation


class Misfit(IntEnum):
    """How later rows differ from the first. The numbers are stored."""

    NONE = 0
    WIDE_ROWS = 1
    WIDE_TARGETS = 2
    NARROW_ROWS = 3
    NARROW_TARGETS = 4

    @property
    def is_wide(self) -> bool:
        return self in (Misfit.WIDE_ROWS, Misfit.WIDE_TARGETS)

    @property
    def is_of_rows(self) -> bool:
        return self in (Misfit.WIDE_ROWS, Misfit.NARROW_ROWS)


class Frame(NamedTuple):
    """The kernel and the targets' scale, with the statistics that they rest on.

    A stream that goes on from a model did not choose them, and is not `own`.
    """

    space: FeatureSpace
    scaling: Scaling
    n_outputs: int
    own: bool = False
    variance: float = UNKNOWN  # of the rows, if gamma follows it
    deviation: float = UNKNOWN  # of the typical targets, if they are scaled
    # For a kernel that is not radial, the medians of k(x, x) and of half the squared
    # distance between two rows in its space.
    diagonal: float = UNKNOWN
    spread: float = UNKNOWN

    @classmethod
    def choose(
        cls,
        settings: BudgetedSettings,
        n_outputs: int,
        table: TrainingRows,
        *,
        warn: bool = False,
        feature_names: np.ndarray | None = None,
    ) -> Self:
        """Decide from copied rows, of which there may be none."""
        X, weights = table.X, table.weights
        gamma = 1.0 if isinstance(settings.gamma, str) else settings.gamma
        if table.n_rows:
            gamma = resolve_gamma(
                settings.gamma,
                X,
                weights,
                settings.kernel,
                warn=warn,
                feature_names=feature_names,
            )
        space = _space_around(settings, settings.kernel_spec(gamma), X)
        frame = cls(space, Scaling(), n_outputs, True).rescaled(settings, table)
        space.allows_single &= (
            space.spec.is_radial
            and X.dtype == np.float32
            and steps_suit_single(table.y_max / frame.scaling.scale + (n_outputs > 1))
        )
        if table.n_rows and _gamma_follows_rows(settings):
            frame = frame._replace(variance=_variance(table))
        return frame.measured(X) if table.n_rows and not frame.is_measured else frame

    @classmethod
    def of_model(cls, fitted: FittedState, space: FeatureSpace | None = None) -> Self:
        """Keep a model's kernel and scale."""
        settings, spec, model = fitted.settings, fitted.predictor.spec, fitted.model
        if space is None:
            centre = spec.centre(sample_rows(model.vectors))
            space = FeatureSpace(spec, centre, sp.issparse(model.vectors))
        return cls(
            space,
            fitted.scaling,
            len(model.intercept),
            variance=1 / spec.gamma if _gamma_follows_rows(settings) else UNKNOWN,
            deviation=fitted.scaling.scale if settings.normalize_y else UNKNOWN,
        )

    def rescaled(self, settings: BudgetedSettings, table: TrainingRows) -> Self:
        """Take the targets' scale from these rows."""
        if not settings.normalize_y:
            return self
        moments = typical_moments(settings.loss, table.X, table.targets, table.weights)
        scaling = Scaling.choose(settings, *moments)
        return self._replace(scaling=scaling, deviation=_robust_moments(table)[1])

    @property
    def is_measured(self) -> bool:
        return self.space.spec.is_radial or self.spread != UNKNOWN

    def measured(self, X: Matrix) -> Self:
        """Take `diagonal` and `spread` from these rows."""
        gram = self.space.gram(sample_rows(X), ThreadPool(1))
        own = gram.diagonal()
        spread = np.median((own[:, None] + own) / 2 - gram)
        return self._replace(diagonal=abs(np.median(own)), spread=abs(spread))

    def centred(self, settings: BudgetedSettings, X: Matrix) -> Self:
        """Centre a linear kernel on these rows, if they are far from zero."""
        if self.space.spec.name != "linear" or self.space.wide:
            return self
        space = _space_around(settings, self.space.spec, X)
        space.allows_single = False
        is_shifted = not space.wide and np.any(space.centre)
        return self._replace(space=space) if is_shifted else self

    def rules(self, settings: BudgetedSettings) -> StepRules:
        """The rules of the steps, which `is_tempered` may shorten."""
        rules = StepRules.of(settings, self.space, self.n_outputs)
        if not self.is_tempered(settings):
            return rules
        rules = rules._replace(implicit=True)  # or one outlying row would outweigh all
        if settings.loss in CLASSIFICATION_LOSSES:
            return rules
        # A constant step above 1 / k(x, x) fits each target's noise in full. So a step
        # moves a typical row no further than it would under a radial kernel.
        rate = min(settings.C, max(settings.C, 1) / max(self.spread, 1))
        return rules._replace(rate=rate)

    def is_tempered(self, settings: BudgetedSettings) -> bool:
        """Whether the steps may be adapted to a kernel that has no bound."""
        is_free = settings.update == "auto" and settings.alpha is None
        return is_free and self.spread != UNKNOWN

    def publish(self, model: Model) -> Predictor:
        """Convert a model of the solver's targets to the caller's."""
        return self.scaling.publish(self.space.spec, self.space.to_public(model))

    def misfit(
        self, settings: BudgetedSettings, table: TrainingRows, loss: float
    ) -> Misfit:
        """Compare copied rows, learned at this mean loss, with the first ones."""
        if self.variance != UNKNOWN:
            if _typical_variance(table.X) > _WIDE_ROWS * self.variance:
                return Misfit.WIDE_ROWS
            if self.own and 0 < _variance(table) < self.variance / _NARROW_ROWS:
                return Misfit.NARROW_ROWS
        if self.deviation == UNKNOWN:
            return Misfit.NONE
        return self._misfit_of_targets(settings, table, loss)

    def _misfit_of_targets(
        self, settings: BudgetedSettings, table: TrainingRows, loss: float
    ) -> Misfit:
        """Targets may wander as they like while the steps keep up with them."""
        offset, scale = self.scaling
        tube = settings.epsilon * (settings.loss == "epsilon_insensitive")
        is_squared = settings.loss == "squared_error"
        residual = scale * (np.sqrt(2 * loss) if is_squared else loss + tube)
        mean, deviation = _robust_moments(table)
        is_far = settings.fit_intercept and abs(mean - offset) > _WIDE_TARGETS * scale
        is_wide = deviation > _WIDE_TARGETS * self.deviation
        if (is_far or is_wide) and residual > _KEEPING_UP * self.deviation:
            return Misfit.WIDE_TARGETS
        is_narrow = 0 < deviation < self.deviation / _NARROW_TARGETS
        if self.own and is_narrow and residual > _KEEPING_UP * deviation:
            return Misfit.NARROW_TARGETS
        return Misfit.NONE

    def export(self) -> dict[str, Any]:
        """Return what the fitted state does not hold."""
        numbers = [self.own, self.variance, self.deviation, self.diagonal, self.spread]
        return {
            "centre": self.space.centre,
            "single": self.space.allows_single,
            "frame": np.array(numbers, np.float64),
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any], fitted: FittedState) -> Self:
        """Undo `export`, and check the state."""
        centre = take_matrix(state, "centre", (1, fitted.model.vectors.shape[1]))
        space = FeatureSpace(
            fitted.predictor.spec, centre, sp.issparse(centre), state["single"] is True
        )
        frame = cls.of_model(fitted, space)
        if "frame" not in state:  # from release 0.1.0
            return frame
        own, *numbers = take_array(state, "frame", (5,)).tolist()
        return cls(*frame[:3], bool(own), *numbers)


def _space_around(
    settings: BudgetedSettings, spec: KernelSpec, X: Matrix
) -> FeatureSpace:
    may_shift = settings.fit_intercept and settings.update == "auto" and X.shape[0] > 0
    return FeatureSpace.around(spec, X, None, may_shift)


def _gamma_follows_rows(settings: BudgetedSettings) -> bool:
    return settings.gamma in ("variance", "scale") and settings.kernel != "linear"


def _variance(table: TrainingRows) -> float:
    return float(column_moments(table.X, table.weights).variance.sum())


def _typical_variance(X: Matrix) -> float:
    """From neighbours' distances, which neither outliers nor a jump in level sway."""
    gaps: Any = X[1:].astype(np.float64) - X[:-1]
    squares = gaps.multiply(gaps) if sp.issparse(gaps) else gaps**2
    return float(np.median(np.asarray(squares.sum(axis=1)))) / 2


def _robust_moments(table: TrainingRows) -> tuple[float, float]:
    return typical_moments("absolute_error", table.X, table.targets, table.weights)
