from typing import Self

import numpy as np

from ..base.rows import Rows
from .losses import Loss

class TableRows:
    def __new__(cls, rows: Rows, slots: np.ndarray | None, n_slots: int) -> Self: ...

def table_scores(
    table: np.ndarray, rows: Rows, slots: np.ndarray | None
) -> np.ndarray: ...
def table_steps(
    table: np.ndarray,
    rows: Rows,
    slots: np.ndarray | None,
    loss: Loss,
    targets: np.ndarray,
    sizes: np.ndarray,
    totals: np.ndarray,
    intercept_share: float,
) -> np.ndarray: ...
