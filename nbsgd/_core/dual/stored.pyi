from collections.abc import Callable

import numpy as np
from typing_extensions import disjoint_base

from ..base.thread_pool import ThreadPool
from .gram import Gram

@disjoint_base
class ColumnGram(Gram):
    def __init__(
        self, positions: np.ndarray, pool: ThreadPool, poll: Callable[[], bool]
    ) -> None: ...

@disjoint_base
class StoredGram(ColumnGram):
    def __init__(
        self,
        matrix: np.ndarray,
        positions: np.ndarray,
        pool: ThreadPool,
        poll: Callable[[], bool],
    ) -> None: ...
