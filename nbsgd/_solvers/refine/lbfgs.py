"""L-BFGS directions on top of a given preconditioner.

SciPy's L-BFGS takes none, and owns the loop and the line search.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

_MEMORY = 12


class Secant(NamedTuple):
    """A step, and the change that it made to the gradient."""

    step: np.ndarray
    change: np.ndarray
    scaled_change: np.ndarray
    product: float  # step . change


class LBFGS:
    """The inverse-Hessian approximation from the last few secant pairs.

    The preconditioner is linear, so the caller need only apply it once to each
    gradient. `scaled` is a gradient, or its change, after that.
    """

    def __init__(self) -> None:
        self._secants: deque[Secant] = deque(maxlen=_MEMORY)

    def __bool__(self) -> bool:
        return bool(self._secants)

    def update(self, step: np.ndarray, change: np.ndarray, scaled: np.ndarray) -> None:
        """Store a secant pair, unless it violates the curvature condition."""
        product = float(np.vdot(step, change))
        if product > 0 and np.vdot(change, scaled) > 0:
            self._secants.append(Secant(step, change, scaled, product))

    def direction(self, gradient: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        """The quasi-Newton step, by the two-loop recursion."""
        rest, result, shares = -gradient, -scaled, []
        for step, change, scaled_change, product in reversed(self._secants):
            shares.append(np.vdot(step, rest) / product)
            rest -= shares[-1] * change
            result -= shares[-1] * scaled_change
        if self._secants:
            last = self._secants[-1]
            result *= last.product / np.vdot(last.change, last.scaled_change)
        for step, change, _, product in self._secants:
            result += (shares.pop() - np.vdot(change, result) / product) * step
        return result

    def rescale(self, factors: np.ndarray) -> None:
        """Change to the diagonal preconditioner that multiplies by `factors`."""
        for secant in self._secants:
            np.multiply(secant.change, factors, out=secant.scaled_change)
