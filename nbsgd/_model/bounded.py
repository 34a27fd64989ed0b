"""A regression that keeps to the sign of its targets."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np

from nbsgd._io.constraints import Array
from nbsgd._io.fields import stored
from nbsgd._model.base import Wrapper

Bounds: TypeAlias = Annotated[np.ndarray, Array(2, finite=False)]


@stored("Bounded")
@dataclass(frozen=True, eq=False)
class Bounded(Wrapper):
    """Clips the predictions of `model` to the `bounds`."""

    bounds: Bounds

    def validate(self) -> None:
        if not self.bounds[0] <= 0 <= self.bounds[1]:
            raise ValueError("the bounds of the predictions do not hold zero")

    def scores(self, X: Any, n_threads: int | None) -> np.ndarray:
        return self.model.scores(X, n_threads).clip(*self.bounds)


def sign_bounds(y: np.ndarray, earlier: Any = (0.0, 0.0)) -> np.ndarray:
    """Return bounds that are zero on each side that no target has lain on so far."""
    return np.where([(y < 0).any(), (y > 0).any()], [-np.inf, np.inf], earlier)
