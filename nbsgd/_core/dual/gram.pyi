from collections.abc import Callable

import numpy as np
from typing_extensions import disjoint_base

from ..base.thread_pool import Job, ThreadPool

@disjoint_base
class Gram(Job):
    def __init__(
        self,
        positions: np.ndarray,
        pool: ThreadPool,
        poll: Callable[[], bool],
        entry_cost: int,
    ) -> None: ...
    @property
    def work_done(self) -> float: ...
    @property
    def entry_cost(self) -> int: ...
    def products(
        self, rows: np.ndarray, pieces: list[np.ndarray], coef: np.ndarray
    ) -> np.ndarray: ...
    def matrix(self) -> np.ndarray: ...
    def product(
        self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray
    ) -> np.ndarray: ...
