"""The unit in which a solver sees a regression's targets."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nbsgd._core.base.scan import all_within
from nbsgd._io.constraints import Numbers, Scales
from nbsgd._io.fields import stored

_LARGEST_TARGET = 1e50


@stored("TargetScaler")
class TargetScaler(NamedTuple):
    """The solver's targets are ``(y - offset) / scale``.

    For several targets, both are arrays.
    """

    offset: Numbers = 0.0
    scale: Scales = 1.0

    @classmethod
    def standardising(cls, mean: Any, deviation: Any, has_intercept: bool) -> Self:
        """Only a model with an intercept can add the mean back."""
        scale = np.select([deviation > 0, mean != 0], [deviation, abs(mean)], 1.0)
        return cls(mean * has_intercept, scale if scale.ndim else float(scale))

    @property
    def is_per_target(self) -> bool:
        return isinstance(self.scale, np.ndarray)

    @property
    def unit(self) -> float:
        """The least of the scales."""
        return float(self.scale.min()) if self.is_per_target else self.scale

    def spread(self, deviation: Any) -> float:
        """Return the root mean square of the targets' deviations, once scaled."""
        scaled = np.ravel(deviation / self.scale)
        return math.hypot(*scaled) / math.sqrt(len(scaled))

    def apply(self, y: np.ndarray) -> np.ndarray:
        """Return the solver's targets."""
        is_identity = not self.is_per_target and self == (0, 1)
        targets = y if is_identity else (y - self.offset) / self.scale
        if not all_within(targets.reshape(-1, 1), _LARGEST_TARGET):
            raise ValueError(
                f"y reaches {np.abs(y).max():.3g}, which overflows beside the scale of "
                f"{self.unit:.3g} that the model works in. Scale y down."
            )
        return targets

    def unscaled(self, model: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients and intercepts that predict y itself."""
        coef = model.coef * np.reshape(self.scale, (-1, 1))
        return coef, model.intercept * self.scale + self.offset

    def scaled(self, model: Any) -> tuple[np.ndarray, np.ndarray]:
        """Undo `unscaled`."""
        coef = model.coef / np.reshape(self.scale, (-1, 1))
        return coef, (model.intercept - self.offset) / self.scale
