from typing import Self, final

import numpy as np

from .losses import Loss
from .panel import Panel
from .rows import Rows
from .team import Team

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
        team: Team,
    ) -> Self: ...
    def sum(
        self,
        coef: np.ndarray,
        intercept: np.ndarray,
        width: float,
        chosen: np.ndarray | None,
        positions: bool,
    ) -> tuple[float, float, np.ndarray, np.ndarray]: ...
