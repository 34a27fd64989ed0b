from typing import Self

import numpy as np
from typing_extensions import disjoint_base

@disjoint_base
class Loss:
    @property
    def is_smooth(self) -> bool: ...
    def __new__(cls, n_outputs: int, *state: object) -> Self: ...

def make_loss(
    name: str,
    n_outputs: int,
    n_targets: int,
    epsilon: float,
    quantile: float,
    pace: np.ndarray | None,
) -> Loss: ...
