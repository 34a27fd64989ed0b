import numpy as np

from .losses import Loss

def describe_rows(
    loss: Loss, scores: np.ndarray, targets: np.ndarray, smoothing: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def implicit_steps(
    loss: Loss,
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    gram: np.ndarray,
) -> np.ndarray: ...
