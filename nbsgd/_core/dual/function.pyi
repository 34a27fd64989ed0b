from collections.abc import Callable

import numpy as np
from typing_extensions import disjoint_base

from ..base.thread_pool import ThreadPool
from .gram import Gram

@disjoint_base
class FunctionGram(Gram):
    def __init__(
        self,
        function: Callable[[np.ndarray, np.ndarray | None], np.ndarray],
        positions: np.ndarray,
        pool: ThreadPool,
        poll: Callable[[], bool],
    ) -> None: ...
