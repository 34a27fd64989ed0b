"""The unit in which a solver sees a regression's targets."""

from typing import Any, NamedTuple, Self

import numpy as np

from nbsgd._core.base.scan import all_within
from nbsgd._io.constraints import Positive
from nbsgd._io.fields import stored

_LARGEST_TARGET = 1e50


@stored("TargetScaler")
class TargetScaler(NamedTuple):
    """The solver's targets are ``(y - offset) / scale``."""

    offset: float = 0.0
    scale: Positive = 1.0

    @classmethod
    def standardising(cls, mean: float, deviation: float, has_intercept: bool) -> Self:
        """Only a model with an intercept can add the mean back."""
        return cls(mean * has_intercept, deviation or abs(mean) or 1.0)

    def apply(self, y: np.ndarray) -> np.ndarray:
        """Return the solver's targets."""
        targets = y if self == (0, 1) else (y - self.offset) / self.scale
        if not all_within(targets[:, None], _LARGEST_TARGET):
            raise ValueError(
                f"y reaches {np.abs(y).max():.3g}, which overflows beside the scale of "
                f"{self.scale:.3g} that the model works in. Scale y down."
            )
        return targets

    def unscaled(self, model: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients and intercepts that predict y itself."""
        return model.coef * self.scale, model.intercept * self.scale + self.offset

    def scaled(self, model: Any) -> tuple[np.ndarray, np.ndarray]:
        """Undo `unscaled`."""
        return model.coef / self.scale, (model.intercept - self.offset) / self.scale
