"""What the search asks of an estimator, beside scikit-learn's interface."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from nbsgd._common.cancel import CancelToken
from nbsgd._common.validation import TrainingData


class PathPoint(NamedTuple):
    """One fit on a path. `shortfall` is its duality gap if it missed `tol`."""

    seconds: float
    n_support: int
    shortfall: float | None


class PathEstimator(Protocol):
    """An estimator with `C`, `gamma`, `max_time`, `n_threads` and `verbose`."""

    def _row_weights(self, data: TrainingData) -> np.ndarray:
        """Return each row's weight, its class's included, or refuse the data."""

    def _fit_path(
        self, data: TrainingData, Cs: np.ndarray, token: CancelToken
    ) -> Iterator[PathPoint]:
        """Become the fitted model at each of the ascending `Cs` in turn."""
