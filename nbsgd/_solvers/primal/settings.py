"""A budgeted learner's arguments, checked, with the "auto" choices that they imply."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

from nbsgd._common.memory import affordable
from nbsgd._common.parameters import (
    ParameterError,
    check_flag,
    check_number,
    check_option,
    check_shared_parameters,
)
from nbsgd._data.scaler import TargetScaler
from nbsgd._io.fields import stored
from nbsgd._kernel.spec import KERNELS, KernelSpec
from nbsgd._objective.base import Objective
from nbsgd._objective.names import LOSSES, make_objective

MAINTENANCE = ("auto", "remove", "project", "project_nearest", "merge")
UPDATES = ("auto", "explicit", "implicit")

# Up to this size the exact projection's O(size^2) is worth its cost.
_EXACT_PROJECTION_SIZE = 512
_LEAST_AUTO_SIZE = 256
_AUTO_SHARE = 0.5  # of the steps, in the longest average
_DEFAULT_MAX_BUDGET = 4096
# A move holds eight matrices of vectors x vectors at once, in float64.
REFINEMENT_BYTES = 8 * 8


@stored("BudgetedSettings")
@dataclass(frozen=True, kw_only=True)
class BudgetedSettings:
    """The arguments that shape a model, as plain Python values."""

    loss: str
    epsilon: float = 0.0
    quantile: float = 0.5
    normalize_y: bool = False
    C: float
    alpha: float | None
    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    budget: int | str | None
    max_budget: int
    beta: float | None
    beta_fraction: float | None
    maintenance: str
    update: str
    average: float
    auto_average: bool = False  # whether a stream races its averages and its iterate
    refine: bool
    fit_intercept: bool
    max_iter: int | None
    shuffle: bool
    n_targets: int = 1  # the columns of y

    @classmethod
    def check(cls, params: Mapping[str, Any], losses: tuple[str, ...]) -> Self:
        """Check all of an estimator's arguments, and keep those that belong here."""
        check_shared_parameters(params)
        check_option("loss", params["loss"], losses)
        for name, check in _CHECKS.items():
            if name in params:
                check(name, params[name])
        names = [field.name for field in fields(cls) if field.name in params]
        values = {name: _plain(params[name]) for name in names}
        if isinstance(values["average"], str):
            values |= {"average": _AUTO_SHARE, "auto_average": True}
        settings = cls(**values)
        settings._check_combinations()
        return replace(settings, max_budget=settings._affordable_cap())

    def _affordable_cap(self) -> int:
        """A cap up to the default shrinks to fit. A larger one was asked for."""
        if self.max_budget > _DEFAULT_MAX_BUDGET:
            return self.max_budget
        n_bytes = affordable(REFINEMENT_BYTES * self.max_budget**2)
        asked = self.budget if isinstance(self.budget, int) else 1
        return min(self.max_budget, max(asked, math.isqrt(n_bytes // REFINEMENT_BYTES)))

    def validate(self) -> None:
        self.check(
            {field.name: getattr(self, field.name) for field in fields(self)}, LOSSES
        )

    @cached_property
    def objective(self) -> Objective:
        objective = make_objective(self.loss, self.epsilon, self.quantile)
        return replace(objective, n_targets=self.n_targets)

    def for_targets(self, n_targets: int) -> Self:
        """Return the settings for a y of so many columns."""
        is_same = n_targets == self.n_targets
        return self if is_same else replace(self, n_targets=n_targets)

    def _check_combinations(self) -> None:
        if self.beta is not None and self.beta_fraction is not None:
            raise ParameterError("Set beta or beta_fraction, not both.")
        if self.is_nonparametric:
            if not isinstance(self.budget, int):
                raise ParameterError(
                    "beta and beta_fraction soften an integer budget, but budget is "
                    f"{self.budget!r}. Set budget to a number of vectors."
                )
            if self.budget > self.max_budget:
                raise ParameterError(
                    f"budget={self.budget} exceeds max_budget={self.max_budget}, which "
                    "caps the growth that beta allows. Raise max_budget."
                )
        if self.maintenance == "merge" and self.kernel != "rbf":
            raise ParameterError(
                f"maintenance='merge' needs kernel='rbf', not {self.kernel!r}. "
                "Use maintenance='auto'."
            )

    @property
    def is_nonparametric(self) -> bool:
        """Whether maintenance runs with probability min(1, beta / t)."""
        return self.beta is not None or self.beta_fraction is not None

    @property
    def has_weight_vectors(self) -> bool:
        """Whether the model is one weight vector for each output, with no budget."""
        return (
            self.kernel == "linear"
            and self.update == "auto"
            and self.maintenance == "auto"
            and not self.is_nonparametric
        )

    @property
    def has_free_steps(self) -> bool:
        """Whether a stream may depart from the paper's steps, to suit its rows."""
        return self.update == "auto" and not (self.alpha or self.is_nonparametric)

    @property
    def may_shift(self) -> bool:
        """Whether rows may be centred, which changes the steps but not the optimum."""
        return self.fit_intercept and (self.refine or self.update == "auto")

    def is_implicit(self, n_outputs: int) -> bool:
        """Whether a step stops where the slope after it would be zero."""
        if self.update == "auto":
            # For two classes the explicit hinge step is as good, with fewer vectors.
            return not self.objective.has_margin or n_outputs > 1
        return self.update == "implicit"

    def resolve_beta(self, n_steps: int) -> float | None:
        """beta in steps, for a fit of that many."""
        return self.beta if self.beta_fraction is None else self.beta_fraction * n_steps

    def stream_budget(self, n_rows: int) -> int:
        """The size that "auto" allows after so many rows, without refinement."""
        return min(max(_LEAST_AUTO_SIZE, math.isqrt(9 * n_rows)), self.max_budget)

    @property
    def largest_size(self) -> int | None:
        """The most vectors that a model may ever have."""
        if isinstance(self.budget, str) or self.is_nonparametric:
            return self.max_budget
        return self.budget

    def choose_maintenance(self, wide: bool, size: int) -> str:
        """Name the rule for up to `size` vectors, which are sparse if `wide`."""
        if self.budget is None:
            return "remove"  # which never runs, and unlike projection keeps no inverse
        if self.maintenance != "auto":
            return self.maintenance
        if self.kernel == "rbf" and not wide:  # merged sparse vectors would fill in
            return "merge"
        return "project" if size <= _EXACT_PROJECTION_SIZE else "project_nearest"

    def target_scaler(self, mean: Any, deviation: Any) -> TargetScaler:
        """Standardise targets of these moments, if `normalize_y` says so."""
        if not self.normalize_y:
            return TargetScaler()
        return TargetScaler.standardising(mean, deviation, self.fit_intercept)

    def kernel_spec(self, gamma: float) -> KernelSpec:
        """The kernel, once gamma is a number."""
        return KernelSpec(self.kernel, gamma, self.degree, self.coef0)


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def _check_budget(name: str, value: Any) -> None:
    if value is None or (isinstance(value, str) and value == "auto"):
        return
    try:
        check_number(name, value, low=1, integer=True)
    except ParameterError:
        raise ParameterError(
            f"budget must be 'auto', None or an integer >= 1, got {value!r}."
        ) from None


def _check_average(name: str, value: Any) -> None:
    if isinstance(value, str):
        check_option(name, value, ("auto",))
    else:
        check_number(name, value, low=0, high=1)


def _number(**limits: Any) -> Any:
    return lambda name, value: check_number(name, value, **limits)


def _option(options: tuple[str, ...]) -> Any:
    return lambda name, value: check_option(name, value, options)


_CHECKS = {
    "epsilon": _number(low=0),
    "quantile": _number(low=0, high=1, open_low=True, open_high=True),
    "normalize_y": check_flag,
    "alpha": _number(low=0, open_low=True, optional=True),
    "kernel": _option(KERNELS),
    "budget": _check_budget,
    "max_budget": _number(low=1, integer=True),
    "beta": _number(low=0, optional=True),
    "beta_fraction": _number(low=0, high=1, optional=True),
    "maintenance": _option(MAINTENANCE),
    "update": _option(UPDATES),
    "average": _check_average,
    "refine": check_flag,
    "max_iter": _number(low=1, integer=True, optional=True),
    "shuffle": check_flag,
    "n_targets": _number(low=1, integer=True),
}
