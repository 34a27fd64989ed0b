from typing import Any, Self, final

import numpy as np

from ..base.rows import Rows
from ..base.thread_pool import ThreadPool
from .losses import Loss
from .maintenance import Maintenance

@final
class Descent:
    def __new__(
        cls, maintenance: Maintenance, loss: Loss, rules: dict[str, Any]
    ) -> Self: ...
    @property
    def budget(self) -> int: ...
    @property
    def cap(self) -> int: ...
    @property
    def step(self) -> int: ...
    @property
    def n_maintained(self) -> int: ...
    def limit(self, budget: int, cap: int, beta: float) -> None: ...
    def export_state(self) -> dict[str, Any]: ...
    def restore(self, **fields: float) -> None: ...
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
        pool: ThreadPool | None = None,
    ) -> int: ...
    def settle(self) -> bool: ...
