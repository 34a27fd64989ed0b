import numpy as np
from typing_extensions import disjoint_base

from .computed import ComputedGram
from .stored import StoredGram

@disjoint_base
class PairMatrix(StoredGram):
    def __init__(
        self,
        source: ComputedGram,
        edges: np.ndarray,
        blocks: np.ndarray,
        starts: np.ndarray,
        n_rows: int,
    ) -> None: ...
