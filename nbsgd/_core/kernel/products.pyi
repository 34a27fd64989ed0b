import numpy as np

from ..base.rows import Rows
from ..base.thread_pool import ThreadPool
from .kernels import Kernel
from .panel import Panel

def pad_coefficients(panel: Panel, coef: np.ndarray) -> np.ndarray: ...
def kernel_product(
    panel: Panel,
    rows: Rows,
    padded_coef: np.ndarray,
    pool: ThreadPool,
    chosen: np.ndarray | None = None,
) -> np.ndarray: ...
def kernel_matrix(
    panel: Panel, rows: Rows, pool: ThreadPool, chosen: np.ndarray | None = None
) -> np.ndarray: ...
def row_terms(
    kernel: Kernel,
    rows: Rows,
    chosen: np.ndarray | None = None,
    as_diagonal: bool = False,
) -> np.ndarray: ...
