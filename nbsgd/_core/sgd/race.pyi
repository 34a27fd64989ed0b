import numpy as np

def add_errors(
    sums: np.ndarray,
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    power: int,
    quantile: float,
    discount: float,
) -> None: ...
def weighted_sum(scores: np.ndarray, weights: np.ndarray) -> np.ndarray: ...
def exponential_weights(
    sums: np.ndarray, handicaps: np.ndarray, rate: float, least: float
) -> np.ndarray: ...
def statistic(total: float, squares: float) -> float: ...
