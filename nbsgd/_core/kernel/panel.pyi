import numpy as np
from typing_extensions import disjoint_base

from ..base.rows import Rows
from .kernels import Kernel

@disjoint_base
class Panel:
    @property
    def kernel(self) -> Kernel: ...
    @property
    def size(self) -> int: ...

def make_panel(
    kernel: Kernel, rows: Rows | None = None, chosen: np.ndarray | None = None
) -> Panel: ...
