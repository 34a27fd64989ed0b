from collections.abc import Callable

import numpy as np
from typing_extensions import disjoint_base

from ..base.rows import Rows
from ..base.thread_pool import ThreadPool
from ..kernel.kernels import Kernel
from .gram import Gram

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
