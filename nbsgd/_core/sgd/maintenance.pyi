from typing import Any, Self

import numpy as np
from typing_extensions import disjoint_base

from .expansion import Expansion

@disjoint_base
class Maintenance:
    def __new__(cls, expansion: Expansion) -> Self: ...
    def export_state(self) -> dict[str, Any]: ...
    def restore(self, inverse: np.ndarray, totals: np.ndarray) -> None: ...

def make_maintenance(name: str, expansion: Expansion) -> Maintenance: ...
