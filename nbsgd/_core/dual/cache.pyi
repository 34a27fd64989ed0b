from collections.abc import Callable

import numpy as np
from typing_extensions import disjoint_base

from .gram import Gram
from .team import Team

@disjoint_base
class CachedGram(Gram):
    def __init__(
        self,
        source: Callable[[np.ndarray, np.ndarray | None], np.ndarray],
        capacity: int,
        positions: np.ndarray,
        team: Team,
        poll: Callable[[], bool],
        shareable: bool,
    ) -> None: ...
