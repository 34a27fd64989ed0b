import numpy as np

from .kkt import Box

def ball_bounds(
    centre: np.ndarray | float, norms: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]: ...
def dome_bounds(
    along: np.ndarray, norms: np.ndarray, radius: float, height: float
) -> tuple[np.ndarray, np.ndarray]: ...
def intersection_bounds(
    first: np.ndarray,
    second: np.ndarray,
    norms: np.ndarray,
    first_radius: float,
    second_radius: float,
    distance: float,
) -> tuple[np.ndarray, np.ndarray]: ...
def feasible_share(
    box: Box, near: np.ndarray, far: np.ndarray, wanted: float
) -> float: ...
def proven_rows(
    box: Box, coef: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray: ...
