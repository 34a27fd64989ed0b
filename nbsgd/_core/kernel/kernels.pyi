from typing import Any, Self, final

import numpy as np

@final
class Kernel:
    def __new__(
        cls,
        name: str,
        gamma: float,
        degree: int,
        coef0: float,
        centre: Any,
        float32: bool,
        wide: bool,
    ) -> Self: ...
    @property
    def n_features(self) -> int: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def float32(self) -> bool: ...
    @property
    def wide(self) -> bool: ...
    @property
    def scale(self) -> float: ...
    @property
    def dtype(self) -> np.dtype: ...

@final
class Batch:
    def __new__(cls, kernel: Kernel) -> Self: ...
