"""Cut rows into equal regions of near neighbours.

A region is as densely filled as the whole data, which a random sample is not. So a
small problem on a region has the same best kernel width as the whole.
"""

from typing import Any

import numpy as np

from nbsgd._common.cancel import CancelToken

_SAMPLE_ROWS = 128


def split_regions(
    X: Any,
    rows: np.ndarray,
    size: int,
    rng: np.random.Generator,
    most: int | None = None,
) -> list[np.ndarray]:
    """Return regions of about `size` of these rows of X: all, or `most` at random."""
    n_regions = max(1, round(len(rows) / size))
    return _split(X, rows, rng.permutation(n_regions) < (most or n_regions), rng)


def _split(
    X: Any, rows: np.ndarray, is_wanted: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    if len(is_wanted) == 1 or not is_wanted.any():
        return [rows] if is_wanted.any() else []
    CancelToken().check()
    # One step of the power method: a direction of large spread, new each time.
    sample = X[rng.choice(rows, _SAMPLE_ROWS)]
    mix = rng.standard_normal(_SAMPLE_ROWS, np.float32)
    along = sample @ (sample.T @ (mix - mix.mean()))
    direction = sample.T @ (along - along.mean())
    half = len(is_wanted) // 2
    cut = len(rows) * half // len(is_wanted)
    rows = rows[
        np.argpartition(X[rows] @ (direction / (abs(direction).max() or 1)), cut)
    ]
    return _split(X, rows[:cut], is_wanted[:half], rng) + _split(
        X, rows[cut:], is_wanted[half:], rng
    )
