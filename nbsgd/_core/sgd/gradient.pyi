from typing import Self, final

import numpy as np

from ..base.rows import Rows
from ..base.thread_pool import ThreadPool
from ..kernel.panel import Panel
from .losses import Loss

@final
class LossSweep:
    def __new__(
        cls,
        panel: Panel,
        rows: Rows,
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
