"""Rows that are not numbers, such as strings or graphs, with a kernel function.

As in SVC, the function is called on all training rows at once. To the solver its
result is a precomputed kernel.
"""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from nbsgd._common.memory import require_memory
from nbsgd._io.fields import stored
from nbsgd._kernel.spec import call_kernel


@stored("ObjectRows")
class ObjectRows(NamedTuple):
    """The training rows as the user gave them, and the kernel that reads them."""

    kernel: Any
    rows: Any

    @classmethod
    def of(cls, kernel: Any, X: Any) -> Self | None:
        """Keep X, unless it is a table of numbers or `kernel` is no function."""
        if not callable(kernel) or _is_numeric_table(X):
            return None
        require_memory(
            8 * _count(X) ** 2,
            f"The kernel matrix of {len(X):,} rows that are not numbers",
            "Use fewer rows, or a column of row numbers for the kernel to look up.",
        )
        return cls(kernel, copy(X))

    def kernel_values(self, X: Any) -> np.ndarray:
        """Return the kernel between X and the training rows."""
        return call_kernel(self.kernel, X, self.rows, (_count(X), len(self.rows)))


def _count(X: Any) -> int:
    if isinstance(X, str | bytes) or not hasattr(X, "__len__") or not len(X):
        raise ValueError(f"X must be a sequence of at least one row, got {X!r:.60}.")
    return len(X)


def _is_numeric_table(X: Any) -> bool:
    if sparse.issparse(X):
        return True
    try:
        table = np.asarray(X)
        if table.dtype.kind not in "biufc":
            table.astype(np.float64)
    except (ValueError, TypeError):
        return False
    return table.ndim == 2
