from collections.abc import Sequence

import numpy as np
from typing_extensions import disjoint_base

from ..base.thread_pool import Job, ThreadPool
from .gram import Gram

MEASURES: np.dtype

@disjoint_base
class PairBatch(Job):
    def __init__(
        self,
        grams: Sequence[Gram],
        pool: ThreadPool,
        Cs: Sequence[float],
        tol: float,
        has_intercept: bool,
        nu: float,
    ) -> None: ...
    def solve(
        self,
        starts: np.ndarray,
        positions: np.ndarray,
        bounds: np.ndarray,
        start_coef: np.ndarray,
        start_Cs: np.ndarray,
        max_steps: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
