from collections.abc import Callable
from typing import final

import numpy as np
from typing_extensions import disjoint_base

from ..base.thread_pool import ThreadPool
from .computed import ComputedGram
from .stored import StoredGram

@final
class ClassColumns:
    def __init__(
        self, gram: ComputedGram, members: np.ndarray, n_bytes: int
    ) -> None: ...

@disjoint_base
class PairGram(ComputedGram):
    def __init__(
        self,
        first: ClassColumns,
        second: ClassColumns,
        pool: ThreadPool,
        poll: Callable[[], bool],
    ) -> None: ...

@disjoint_base
class PairMatrix(StoredGram):
    def __init__(
        self,
        source: ComputedGram,
        classes: list[ClassColumns | None],
        labels: np.ndarray,
        n_rows: int,
    ) -> None: ...
