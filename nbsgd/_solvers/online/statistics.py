"""What the first rows of a stream decide: the kernel, its centre and y's scale."""

from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.scaler import TargetScaler
from nbsgd._io.constraints import Range
from nbsgd._io.fields import stored
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._kernel.precision import steps_suit_float32
from nbsgd._kernel.spec import sample_rows
from nbsgd._model.expansion import Expansion
from nbsgd._solvers.primal.feature_space import FeatureSpace, Iterate
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import BudgetedFit, to_expansion
from nbsgd._solvers.sgd.run import StepRules

UNKNOWN = -1.0


@stored("StreamStatistics")
class StreamStatistics(NamedTuple):
    """The kernel and the targets' scale, with the statistics that steps rest on."""

    space: FeatureSpace
    scaler: TargetScaler
    n_outputs: Annotated[int, Range(low=1, integer=True, size="n_outputs")]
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
        X, scaler = data.X, TargetScaler()
        gamma = 1.0 if isinstance(settings.gamma, str) else settings.gamma
        if data.n_rows:
            advice: dict[str, Any] = {"warn": warn, "feature_names": feature_names}
            gamma = resolve_gamma(
                settings.gamma, X, data.weight, settings.kernel, **advice
            )
        if settings.normalize_y:
            scaler = settings.target_scaler(*settings.objective.typical_moments(data))
        may_shift = settings.fit_intercept and settings.update == "auto"
        space = FeatureSpace.around(
            settings.kernel_spec(gamma), X, None, may_shift and data.n_rows > 0
        )
        space.allows_float32 &= (
            space.spec.is_radial
            and X.dtype == np.float32
            and steps_suit_float32(data.y_max / scaler.unit + (n_outputs > 1))
        )
        return cls(space, scaler, n_outputs).measured(X)

    @classmethod
    def of_model(cls, fitted: BudgetedFit) -> Self:
        """Keep a model's kernel and scale. Its vectors stand for its rows."""
        model = fitted.model
        space = FeatureSpace.of_vectors(model.kernel, model.vectors)
        return cls(space, fitted.scaler, model.n_outputs).measured(model.vectors)

    def measured(self, X: Matrix) -> Self:
        """Take `diagonal` and `spread` from these rows."""
        if self.space.spec.is_radial or not X.shape[0]:
            return self
        gram = self.space.gram(sample_rows(X), ThreadPool(1))
        own = gram.diagonal()
        spread = np.median((own[:, None] + own) / 2 - gram)
        return self._replace(diagonal=abs(np.median(own)), spread=abs(spread))

    def rules(self, settings: BudgetedSettings) -> StepRules:
        """The rules of the steps, adapted to the kernel's size if `is_normalised`."""
        rules = StepRules.of(settings, self.space, self.n_outputs)
        if not self.is_normalised(settings):
            return rules
        rules = rules._replace(implicit=True)  # or one outlying row would outweigh all
        if settings.objective.is_classification:
            return rules
        return rules._replace(rate=self.normalised_rate(settings.C))

    def normalised_rate(self, C: float) -> float:
        """A step that moves a typical row no further than a radial kernel's would.

        A constant step above 1 / k(x, x) fits each target's noise in full.
        """
        return min(C, max(C, 1) / max(self.spread, 1))

    def is_normalised(self, settings: BudgetedSettings) -> bool:
        """Whether the steps may be adapted to a kernel that has no bound."""
        is_free = settings.update == "auto" and settings.alpha is None
        return is_free and self.spread != UNKNOWN

    def unscale(self, model: Iterate) -> Expansion:
        """Convert a model of the solver's targets to the user's."""
        return to_expansion(self.space.spec, self.space.to_public(model), self.scaler)
