import numpy as np

def interpolate(
    X: np.ndarray, columns: np.ndarray, knots: np.ndarray, values: np.ndarray
) -> np.ndarray: ...
