from collections.abc import Callable

import numpy as np
from typing_extensions import disjoint_base

from ..base.rows import Rows
from ..base.thread_pool import Job, ThreadPool
from ..kernel.kernels import Kernel

@disjoint_base
class Gram(Job):
    def __init__(
        self,
        positions: np.ndarray,
        pool: ThreadPool,
        poll: Callable[[], bool],
        entry_cost: int,
    ) -> None: ...
    def product(
        self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray
    ) -> np.ndarray: ...

@disjoint_base
class ComputedGram(Gram):
    def __init__(
        self,
        kernel: Kernel,
        rows: Rows,
        positions: np.ndarray,
        pool: ThreadPool,
        poll: Callable[[], bool],
        entry_cost: int,
    ) -> None: ...
