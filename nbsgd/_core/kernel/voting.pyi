import numpy as np
from typing_extensions import disjoint_base

from ..base.rows import Rows
from ..base.thread_pool import ThreadPool
from .panel import Panel

@disjoint_base
class PairScorer:
    def __init__(self, panel: Panel, counts: np.ndarray, coef: np.ndarray) -> None: ...
    def scores(self, rows: Rows, pool: ThreadPool) -> np.ndarray: ...

def count_votes(scores: np.ndarray, n_classes: int, graded: bool) -> np.ndarray: ...
