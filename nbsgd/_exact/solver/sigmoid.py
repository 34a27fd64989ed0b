"""The sigmoid kernel, which the solver sees as a kernel function."""

from dataclasses import dataclass

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.products import kernel_matrix
from nbsgd._kernel.spec import KernelSpec


@dataclass(frozen=True)
class Sigmoid:
    """``tanh(gamma x.z + coef0)``, the tanh of a polynomial kernel of degree one."""

    gamma: float
    coef0: float

    def __call__(self, first: Matrix, second: Matrix) -> np.ndarray:
        affine = KernelSpec("poly", self.gamma, 1, self.coef0)
        panel = make_panel(affine.build(second, single=False), Rows(second))
        return np.tanh(kernel_matrix(panel, Rows(first), ThreadPool(1)))
