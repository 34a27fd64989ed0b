"""scikit-learn's splitters as data: a name from a fixed list, and parameters."""

import inspect
from typing import Any

from sklearn import model_selection

_NAMES = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "PredefinedSplit",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)
_SPLITTERS = {name: getattr(model_selection, name) for name in _NAMES}


def is_splitter(value: Any) -> bool:
    """Tell whether a value is of a listed class, as a user's subclass is not."""
    return type(value) in _SPLITTERS.values()


def describe_splitter(splitter: Any) -> dict[str, Any]:
    """Return the arguments of `build_splitter`."""
    # A repeated splitter keeps some parameters in `cvargs`.
    own = getattr(splitter, "cvargs", {}) | vars(splitter)
    names = inspect.signature(type(splitter)).parameters
    return {"name": type(splitter).__name__, "parameters": {n: own[n] for n in names}}


def build_splitter(name: str, parameters: dict[str, Any]) -> Any:
    if name not in _SPLITTERS:
        raise ValueError(f"{name!r} is not one of scikit-learn's splitters")
    return _SPLITTERS[name](**parameters)
