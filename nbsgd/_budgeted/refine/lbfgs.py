"""L-BFGS directions on top of a given preconditioner.

SciPy's L-BFGS takes none, and owns the loop and the line search.
"""

from collections import deque
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

Preconditioner: TypeAlias = Callable[[np.ndarray], np.ndarray]

_MEMORY = 12


class LBFGS:
    """What the last steps, and the changes in the gradient, say of the Hessian."""

    def __init__(self) -> None:
        self._pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        """Note a step, unless the gradient's change shows no positive curvature."""
        if (product := float(np.vdot(step, change))) > 0:
            self._pairs.append((step, change, product))

    def direction(
        self, gradient: np.ndarray, precondition: Preconditioner
    ) -> np.ndarray:
        """The quasi-Newton step, by the two-loop recursion."""
        rest, shares = -gradient, []
        for step, change, product in reversed(self._pairs):
            shares.append(np.vdot(step, rest) / product)
            rest -= shares[-1] * change
        result = precondition(rest)
        if self._pairs:
            _, change, product = self._pairs[-1]
            result *= product / np.vdot(change, precondition(change))
        for step, change, product in self._pairs:
            result += (shares.pop() - np.vdot(change, result) / product) * step
        return result
