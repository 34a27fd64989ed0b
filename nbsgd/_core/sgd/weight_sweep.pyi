import numpy as np

from ..base.rows import Rows
from .losses import Loss

def lay_out(rows: Rows, coef: np.ndarray) -> np.ndarray: ...
def sweep_weights(
    rows: Rows,
    centre: Rows | None,
    loss: Loss,
    targets: np.ndarray,
    weights: np.ndarray | None,
    coef: np.ndarray,
    intercept: np.ndarray,
    smoothing: float,
    notes: np.ndarray,
    chosen: np.ndarray,
) -> tuple[float, float, np.ndarray, np.ndarray]: ...
