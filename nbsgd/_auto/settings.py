"""The arguments of a self-tuning estimator, checked."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state

from nbsgd._common.parameters import (
    ParameterError,
    check_number,
    check_shared_parameters,
)
from nbsgd._common.threads import resolve_threads


@dataclass(frozen=True)
class AutoSettings:
    """Unless the user has `chosen_scoring`, the scorer only reports."""

    scorer: Any
    chosen_scoring: bool
    budget: int | None
    max_time: float | None
    seed: int
    n_threads: int

    @classmethod
    def check(cls, params: dict[str, Any], default_scoring: str) -> Self:
        check_shared_parameters(params)
        scoring = params["scoring"]
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ParameterError(
                f"scoring must be one scorer, its name or None, got {scoring!r}."
            )
        return cls(
            get_scorer(default_scoring if scoring is None else scoring),
            scoring is not None,
            check_number(
                "budget", params["budget"], low=1, integer=True, optional=True
            ),
            params["max_time"],
            int(check_random_state(params["random_state"]).randint(2**31 - 1)),
            resolve_threads(params["n_threads"]),
        )
