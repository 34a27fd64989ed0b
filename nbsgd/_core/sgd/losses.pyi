from typing import Self

from typing_extensions import disjoint_base

@disjoint_base
class Loss:
    @property
    def is_smooth(self) -> bool: ...
    def __new__(cls, n_outputs: int) -> Self: ...

def make_loss(name: str, n_outputs: int, epsilon: float, quantile: float) -> Loss: ...
