from typing import Self, final

import numpy as np

from ..base.thread_pool import ThreadPool
from .losses import Loss
from .value_cache import ValueCache

@final
class LossSweep:
    def __new__(
        cls,
        cache: ValueCache,
        loss: Loss,
        targets: np.ndarray,
        weights: np.ndarray | None,
        mean_weight: float,
        pool: ThreadPool,
    ) -> Self: ...
    def sum(
        self,
        coef: np.ndarray,
        intercept: np.ndarray,
        smoothing: float,
        chosen: np.ndarray | None,
        positions: bool,
    ) -> tuple[float, float, np.ndarray, np.ndarray]: ...
