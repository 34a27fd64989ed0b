"""What the first rows of a stream decide, and whether later rows bear it out."""

from enum import IntEnum
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nbsgd._common.features import Matrix
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.scaler import TargetScaler
from nbsgd._io.constraints import Range
from nbsgd._io.fields import stored
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._kernel.moments import column_moments
from nbsgd._kernel.precision import steps_suit_float32
from nbsgd._kernel.spec import KernelSpec, sample_rows
from nbsgd._model.expansion import Expansion
from nbsgd._objective.regression import AbsoluteError
from nbsgd._solvers.primal.feature_space import FeatureSpace, Iterate
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import BudgetedFit, to_expansion
from nbsgd._solvers.sgd.run import StepRules

UNKNOWN = -1.0

# The factors by which the rows' variance, and the targets' deviation, may be off. Rows
# in time order vary less within a short stretch, so narrowness has more room.
_WIDE_ROWS, _NARROW_ROWS = 4, 30
_WIDE_TARGETS, _NARROW_TARGETS = 4, 8
_KEEPING_UP = 0.5  # the residual of steps that do, as a share of the targets' deviation


class Shift(IntEnum):
    """How later rows differ from the first. The numbers are stored."""

    NONE = 0
    WIDE_ROWS = 1
    WIDE_TARGETS = 2
    NARROW_ROWS = 3
    NARROW_TARGETS = 4

    @property
    def is_wide(self) -> bool:
        return self in (Shift.WIDE_ROWS, Shift.WIDE_TARGETS)

    @property
    def is_of_rows(self) -> bool:
        return self in (Shift.WIDE_ROWS, Shift.NARROW_ROWS)


@stored("StreamStatistics")
class StreamStatistics(NamedTuple):
    """The kernel and the targets' scale, with the statistics that they rest on.

    A stream that goes on from a model did not choose them, and is not `own`.
    """

    space: FeatureSpace
    scaler: TargetScaler
    n_outputs: Annotated[int, Range(low=1, integer=True, size="n_outputs")]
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
        data: Dataset,
        *,
        warn: bool = False,
        feature_names: np.ndarray | None = None,
    ) -> Self:
        """Decide from copied rows, of which there may be none."""
        X, weights = data.X, data.weight
        gamma = 1.0 if isinstance(settings.gamma, str) else settings.gamma
        if data.n_rows:
            gamma = resolve_gamma(
                settings.gamma,
                X,
                weights,
                settings.kernel,
                warn=warn,
                feature_names=feature_names,
            )
        space = _space_around(settings, settings.kernel_spec(gamma), X)
        statistics = cls(space, TargetScaler(), n_outputs, True).rescaled(
            settings, data
        )
        space.allows_float32 &= (
            space.spec.is_radial
            and X.dtype == np.float32
            and steps_suit_float32(
                data.y_max / statistics.scaler.scale + (n_outputs > 1)
            )
        )
        if data.n_rows and _gamma_follows_rows(settings):
            statistics = statistics._replace(variance=_variance(data))
        return (
            statistics.measured(X)
            if data.n_rows and not statistics.is_measured
            else statistics
        )

    @classmethod
    def of_model(cls, fitted: BudgetedFit) -> Self:
        """Keep a model's kernel and scale."""
        settings, model = fitted.settings, fitted.model
        return cls(
            FeatureSpace.of_vectors(model.kernel, model.vectors),
            fitted.scaler,
            model.n_outputs,
            variance=1 / model.kernel.gamma
            if _gamma_follows_rows(settings)
            else UNKNOWN,
            deviation=fitted.scaler.scale if settings.normalize_y else UNKNOWN,
        )

    def rescaled(self, settings: BudgetedSettings, data: Dataset) -> Self:
        """Take the targets' scale from these rows."""
        if not settings.normalize_y:
            return self
        moments = settings.objective.typical_moments(data)
        scaler = settings.target_scaler(*moments)
        return self._replace(scaler=scaler, deviation=_robust_moments(data)[1])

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
        space.allows_float32 = False
        is_shifted = not space.wide and np.any(space.centre)
        return self._replace(space=space) if is_shifted else self

    def rules(self, settings: BudgetedSettings) -> StepRules:
        """The rules of the steps, which `is_tempered` may shorten."""
        rules = StepRules.of(settings, self.space, self.n_outputs)
        if not self.is_tempered(settings):
            return rules
        rules = rules._replace(implicit=True)  # or one outlying row would outweigh all
        if settings.objective.is_classification:
            return rules
        # A constant step above 1 / k(x, x) fits each target's noise in full. So a step
        # moves a typical row no further than it would under a radial kernel.
        rate = min(settings.C, max(settings.C, 1) / max(self.spread, 1))
        return rules._replace(rate=rate)

    def is_tempered(self, settings: BudgetedSettings) -> bool:
        """Whether the steps may be adapted to a kernel that has no bound."""
        is_free = settings.update == "auto" and settings.alpha is None
        return is_free and self.spread != UNKNOWN

    def unscale(self, model: Iterate) -> Expansion:
        """Convert a model of the solver's targets to the caller's."""
        return to_expansion(self.space.spec, self.space.to_public(model), self.scaler)

    def shift(self, settings: BudgetedSettings, data: Dataset, loss: float) -> Shift:
        """Compare copied rows, learned at this mean loss, with the first ones."""
        if self.variance != UNKNOWN:
            if _typical_variance(data.X) > _WIDE_ROWS * self.variance:
                return Shift.WIDE_ROWS
            if self.own and 0 < _variance(data) < self.variance / _NARROW_ROWS:
                return Shift.NARROW_ROWS
        if self.deviation == UNKNOWN:
            return Shift.NONE
        return self._shift_of_targets(settings, data, loss)

    def _shift_of_targets(
        self, settings: BudgetedSettings, data: Dataset, loss: float
    ) -> Shift:
        """Targets may wander as they like while the steps keep up with them."""
        offset, scale = self.scaler
        residual = scale * settings.objective.residual_at(loss)
        mean, deviation = _robust_moments(data)
        is_far = settings.fit_intercept and abs(mean - offset) > _WIDE_TARGETS * scale
        is_wide = deviation > _WIDE_TARGETS * self.deviation
        if (is_far or is_wide) and residual > _KEEPING_UP * self.deviation:
            return Shift.WIDE_TARGETS
        is_narrow = 0 < deviation < self.deviation / _NARROW_TARGETS
        if self.own and is_narrow and residual > _KEEPING_UP * deviation:
            return Shift.NARROW_TARGETS
        return Shift.NONE


def _space_around(
    settings: BudgetedSettings, spec: KernelSpec, X: Matrix
) -> FeatureSpace:
    may_shift = settings.fit_intercept and settings.update == "auto" and X.shape[0] > 0
    return FeatureSpace.around(spec, X, None, may_shift)


def _gamma_follows_rows(settings: BudgetedSettings) -> bool:
    return settings.gamma in ("variance", "scale") and settings.kernel != "linear"


def _variance(data: Dataset) -> float:
    return float(column_moments(data.X, data.weight).variance.sum())


def _typical_variance(X: Matrix) -> float:
    """From neighbours' distances, which neither outliers nor a jump in level sway."""
    gaps: Any = X[1:].astype(np.float64) - X[:-1]
    squares = gaps.multiply(gaps) if sp.issparse(gaps) else gaps**2
    return float(np.median(np.asarray(squares.sum(axis=1)))) / 2


def _robust_moments(data: Dataset) -> tuple[float, float]:
    return AbsoluteError().typical_moments(data)
