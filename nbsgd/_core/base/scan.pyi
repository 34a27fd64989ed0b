import numpy as np

def all_within(X: np.ndarray, limit: float) -> bool: ...
def inspect_compressed(
    indptr: np.ndarray, indices: np.ndarray, width: int
) -> tuple[bool, bool]: ...
def add_dense_moments(
    X: np.ndarray,
    weight: np.ndarray,
    origin: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None: ...
def add_sparse_moments(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    weight: np.ndarray,
    origin: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    stored: np.ndarray,
) -> float: ...
