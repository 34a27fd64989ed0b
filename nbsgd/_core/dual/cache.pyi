from collections.abc import Callable

import numpy as np
from typing_extensions import disjoint_base

from ..base.thread_pool import ThreadPool
from .gram import Gram

@disjoint_base
class CachedGram(Gram):
    def __init__(
        self,
        source: Callable[[np.ndarray, np.ndarray | None], np.ndarray],
        capacity: int,
        positions: np.ndarray,
        pool: ThreadPool,
        poll: Callable[[], bool],
        shareable: bool,
    ) -> None: ...
