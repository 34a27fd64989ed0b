import numpy as np

from ..base.rows import Rows
from .losses import Loss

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
