from typing import Self, final

import numpy as np

from ..base.rows import Rows
from ..kernel.panel import Panel

@final
class ValueCache:
    def __new__(cls, panel: Panel, rows: Rows, store: np.ndarray) -> Self: ...

def row_bytes(panel: Panel) -> int: ...
