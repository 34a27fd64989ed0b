"""The losses by the names that users give."""

from typing import Any

from nbsgd._common.parameters import check_option
from nbsgd._objective.base import Objective
from nbsgd._objective.classification import Hinge, LogLoss
from nbsgd._objective.regression import (
    AbsoluteError,
    EpsilonInsensitive,
    Quantile,
    SquaredError,
)

_OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind
    for kind in (
        Hinge,
        LogLoss,
        SquaredError,
        AbsoluteError,
        EpsilonInsensitive,
        Quantile,
    )
}
LOSSES = tuple(_OBJECTIVES)
CLASSIFICATION_LOSSES = tuple(n for n in LOSSES if _OBJECTIVES[n].is_classification)
REGRESSION_LOSSES = tuple(n for n in LOSSES if n not in CLASSIFICATION_LOSSES)


def make_objective(loss: Any, epsilon: float = 0.0, quantile: float = 0.5) -> Objective:
    """Return the objective of this name. It ignores the other losses' parameters."""
    kind = _OBJECTIVES[check_option("loss", loss, LOSSES)]
    return kind(
        epsilon if kind is EpsilonInsensitive else 0.0,
        quantile if kind is Quantile else 0.5,
    )
