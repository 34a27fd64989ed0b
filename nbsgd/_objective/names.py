"""The losses by the names that users give."""

from typing import Any

from nbsgd._common.parameters import check_option
from nbsgd._objective.base import Objective
from nbsgd._objective.classification import Hinge, LogLoss
from nbsgd._objective.regression import AbsoluteError, EpsilonInsensitive, SquaredError

_OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind
    for kind in (Hinge, LogLoss, SquaredError, AbsoluteError, EpsilonInsensitive)
}
LOSSES = tuple(_OBJECTIVES)
CLASSIFICATION_LOSSES = tuple(n for n in LOSSES if _OBJECTIVES[n].is_classification)
REGRESSION_LOSSES = tuple(n for n in LOSSES if n not in CLASSIFICATION_LOSSES)


def make_objective(loss: Any, epsilon: float = 0.0) -> Objective:
    """Return the objective of this name. Only a loss with a tube takes `epsilon`."""
    kind = _OBJECTIVES[check_option("loss", loss, LOSSES)]
    return kind(epsilon if kind is EpsilonInsensitive else 0.0)
