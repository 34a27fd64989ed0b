import numpy as np

from ..kernel.kernels import Kernel
from .losses import Loss

def padded_size(size: int) -> int: ...
def ascend(
    kernel: Kernel,
    loss: Loss,
    gram: np.ndarray,
    targets: np.ndarray,
    bounds: np.ndarray,
    intercept_share: float,
    order: np.ndarray,
    least_gap: float,
    coef: np.ndarray,
    scores: np.ndarray,
    intercept: np.ndarray,
) -> float: ...
