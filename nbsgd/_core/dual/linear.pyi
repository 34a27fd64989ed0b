from typing_extensions import disjoint_base

from .active_set import ActiveSet
from .computed import ComputedGram

@disjoint_base
class LinearGram(ComputedGram): ...

@disjoint_base
class LinearActiveSet(ActiveSet): ...
