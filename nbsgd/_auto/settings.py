"""The arguments of a self-tuning estimator, checked."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.utils import check_random_state

from nbsgd._common.parameters import (
    check_number,
    check_shared_parameters,
)
from nbsgd._common.threads import resolve_threads
from nbsgd._search.folds import check_scorer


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
    def check(cls, estimator: Any) -> Self:
        params = estimator.get_params()
        check_shared_parameters(params)
        scoring = params["scoring"]
        return cls(
            check_scorer(estimator, scoring),
            scoring is not None,
            check_number(
                "budget", params["budget"], low=1, integer=True, optional=True
            ),
            params["max_time"],
            int(check_random_state(params["random_state"]).randint(2**31 - 1)),
            resolve_threads(params["n_threads"]),
        )
