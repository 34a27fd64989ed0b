"""The arguments that every exact fit shares, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, Self

from nbsgd._common.memory import affordable, require_memory
from nbsgd._common.parameters import (
    ParameterError,
    check_flag,
    check_number,
    check_option,
    check_shared_parameters,
)
from nbsgd._kernel.spec import KernelSpec, check_kernel

RULES = ("auto", "gap", "ball", "intersection", "dome", None)

# What C=inf is solved as. Where no row reaches this bound, the solutions are the same.
HARD_MARGIN_C = 1e10

_MEGABYTE, _DEFAULT_CACHE = 1 << 20, 500
# The solver's arguments that some estimators do not offer.
_UNOFFERED = {"fit_intercept": True, "screening": None}


@dataclass(frozen=True)
class SolverSettings:
    """How to solve, apart from C and gamma."""

    kernel: Any
    degree: int
    coef0: float
    fit_intercept: bool
    screening: str | None
    shrinking: bool
    tol: float
    cache_bytes: int
    max_iter: int

    @classmethod
    def check(cls, params: Mapping[str, Any]) -> Self:
        """Check an estimator's parameters, and keep those of the solver."""
        params = {**_UNOFFERED, **params}
        # Only the exact solvers take C=inf and gamma=0, so the shared check skips them.
        for name, limit in (("C", inf), ("gamma", 0)):
            if _equals(params.get(name), limit):
                del params[name]
        check_shared_parameters(params)
        return cls(
            kernel=check_kernel(params["kernel"]),
            degree=int(params["degree"]),
            coef0=float(params["coef0"]),
            fit_intercept=bool(params["fit_intercept"]),
            screening=_check_screening(params),
            shrinking=check_flag("shrinking", params["shrinking"]),
            tol=check_number("tol", params["tol"], low=0, open_low=True),
            cache_bytes=_check_cache(params["cache_size"]),
            max_iter=check_number("max_iter", params["max_iter"], low=-1, integer=True),
        )

    def step_limit(self, n_rows: int) -> int:
        """The most steps for one problem at one C."""
        return self.max_iter if self.max_iter >= 0 else max(10_000_000, 1000 * n_rows)


def _equals(value: Any, number: float) -> bool:
    """Tell whether an unchecked argument is this number."""
    return isinstance(value, Real) and not isinstance(value, bool) and value == number


def _check_screening(params: Mapping[str, Any]) -> str | None:
    rule = check_option("screening", params["screening"], RULES)
    kernel = KernelSpec(params["kernel"], 1.0, params["degree"], params["coef0"])
    if kernel.is_definite:
        return rule
    if rule in ("auto", "gap", None):
        return None
    raise ParameterError(
        f"screening={rule!r} is not safe for kernel={kernel.name!r} with "
        f"coef0={kernel.coef0:g}, which is not positive semi-definite. Use "
        "screening='auto'."
    )


def _check_cache(cache_size: Any) -> int:
    """Reduce a size up to the default to fit in memory; refuse a larger one."""
    n_bytes = check_number("cache_size", cache_size, low=0, open_low=True) * _MEGABYTE
    if cache_size <= _DEFAULT_CACHE:
        return affordable(n_bytes)
    require_memory(n_bytes, f"cache_size={cache_size!r}", "Lower cache_size.")
    return int(n_bytes)
