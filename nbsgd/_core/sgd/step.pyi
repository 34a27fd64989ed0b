from typing import Self, final

import numpy as np

from ..base.rows import Rows
from .losses import Loss
from .maintenance import Maintenance

@final
class Descent:
    rate: float
    mean_weight: float
    beta: float
    intercept_share: float
    decays: bool
    implicit: bool
    revisits: bool
    budget: int
    cap: int
    seed: int
    step: int
    n_maintained: int
    total_weight: float
    y_max: float
    recent_loss: float
    recent_weight: float
    def __new__(cls, maintenance: Maintenance, loss: Loss, ball: bool) -> Self: ...
    @property
    def maintenance(self) -> Maintenance: ...
    def run(
        self,
        rows: Rows,
        targets: np.ndarray,
        weights: np.ndarray | None,
        order: np.ndarray | None,
        first: int,
        end: int,
    ) -> int: ...
    def settle(self) -> bool: ...
