"""A duality gap proves nothing unless the kernel is positive semi-definite."""

from collections.abc import Sequence
from math import inf

import numpy as np
from scipy.linalg.lapack import dpotrf

from nbsgd._common.arrays import to_dense
from nbsgd._common.threads import single_threaded_blas
from nbsgd._common.warning import warn_caller
from nbsgd._kernel.spec import KernelSpec, call_kernel
from nbsgd._solvers.dual.problem import DualProblems
from nbsgd._solvers.dual.solutions import Solution, Solutions

_SAMPLE_ROWS = 256  # of the support vectors, and as many of all rows
# Rounding to float32 leaves eigenvalues above minus this share of the largest value.
_ROUNDING = 1e-4


def check_definite(
    kernel: KernelSpec, problems: DualProblems, solutions: Sequence[Solution]
) -> bool:
    """Tell whether the solutions' gaps hold. Warn if the user's kernel fails."""
    if not (callable(kernel.name) or kernel.name == "precomputed"):
        return kernel.is_definite
    support = np.unique(Solutions.of(solutions).support)
    rows = np.union1d(_even_sample(support), _even_sample(problems.present))
    if kernel.function is None:
        lowest = problems.present[problems.X.diagonal()[problems.present].argmin()]
        rows = np.union1d(rows, [lowest])
        block = to_dense(problems.X[np.ix_(rows, rows)])
    else:
        block = call_kernel(kernel.function, problems.X[rows], problems.X[rows])
    ridge = _ROUNDING * (np.abs(block).max() or 1.0) * np.eye(len(rows))
    with single_threaded_blas():
        failed = dpotrf(block + ridge)[1]
    if failed:
        warn_caller(
            "The kernel matrix is indefinite, so the solution may be only a local "
            "optimum and no duality gap bounds its error. Use a positive semi-definite "
            "kernel, or add a constant to the matrix's diagonal."
        )
    return not failed


def without_gaps(solutions: Sequence[Solution]) -> list[Solution]:
    """Replace each gap by infinity, the only bound that is known to hold."""
    return [each._replace(status=each.status._replace(gap=inf)) for each in solutions]


def _even_sample(rows: np.ndarray) -> np.ndarray:
    count = min(len(rows), _SAMPLE_ROWS)
    return rows[np.arange(count) * len(rows) // max(count, 1)]
