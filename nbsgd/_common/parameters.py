"""Checks of estimators' arguments, with errors that say what would be accepted."""

import math
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

GAMMA_RULES = ("variance", "scale", "auto")

_INTEGERS = (int, np.integer)
_REALS = (float, int, np.floating, np.integer)
_LARGEST_INTEGER = 2**63 - 1
_MOST_CS = 100_000


class ParameterError(ValueError, TypeError):
    """An argument of the wrong type or value; as in scikit-learn, it is both."""


def check_number(
    name: str,
    value: Any,
    *,
    low: float | None = None,
    high: float | None = None,
    open_low: bool = False,
    open_high: bool = False,
    integer: bool = False,
    optional: bool = False,
) -> Any:
    """Return a finite number in [low, high] as an int or a float, or raise.

    `open_low` and `open_high` exclude those limits, and `optional` lets None through.
    """
    if value is None and optional:
        return None
    if (
        isinstance(value, _INTEGERS if integer else _REALS)
        and not isinstance(value, bool)
        and _is_representable(value)
        and (low is None or (value > low if open_low else value >= low))
        and (high is None or (value < high if open_high else value <= high))
    ):
        return int(value) if integer else float(value)
    limits = []
    if low is not None:
        limits.append(f" {'>' if open_low else '>='} {low}")
    if high is not None:
        limits.append(f" {'<' if open_high else '<='} {high}")
    wanted = ("an integer" if integer else "a finite number") + " and".join(limits)
    raise ParameterError(
        f"{name} must be {wanted}{' or None' if optional else ''}, got {value!r}."
    )


def check_option(name: str, value: Any, options: Collection[str | None]) -> Any:
    """Return a value that is among the options, or raise."""
    if (value is None or isinstance(value, str)) and value in options:
        return value
    listed = ", ".join(map(repr, options))
    raise ParameterError(f"{name} must be one of {listed}; got {value!r}.")


def check_flag(name: str, value: Any) -> bool:
    """Return True or False, or raise."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise ParameterError(f"{name} must be True or False, got {value!r}.")


def check_path(path: Any) -> Path:
    """Return the argument `path` as a Path, or raise."""
    if isinstance(path, str | os.PathLike):
        return Path(path)
    raise ParameterError(f"path must be a string or a path, got {path!r}.")


def check_gamma(name: str, value: Any) -> None:
    """Accept a positive number or the name of a rule."""
    if not isinstance(value, str):
        check_number(name, value, low=0, open_low=True)
    elif value not in GAMMA_RULES:
        raise ParameterError(
            f"{name} must be a number > 0 or one of {GAMMA_RULES}, got {value!r}."
        )


def check_Cs(Cs: Any) -> np.ndarray:
    """Return the values of C: those given, or so many between 0.01 and 100."""
    if isinstance(Cs, int | np.integer):
        count = check_number("Cs", Cs, low=1, high=_MOST_CS, integer=True)
        return np.logspace(-2, 2, count)
    values = np.asarray(Cs, dtype=object)
    if values.ndim != 1 or not len(values):
        raise ParameterError(
            f"Cs must be a count or a non-empty list of numbers > 0, got {Cs!r}."
        )
    return np.array(
        [check_number("Each of Cs", C, low=0, open_low=True) for C in values]
    )


def check_shared_parameters(params: Mapping[str, Any]) -> None:
    """Check those entries of `params` that mean the same for every estimator."""
    for name, check in _SHARED.items():
        if name in params:
            check(name, params[name])


def _is_representable(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) <= _LARGEST_INTEGER
    return math.isfinite(value)


def _check_random_state(name: str, value: Any) -> None:
    if value is None or isinstance(value, np.random.RandomState):
        return
    if not isinstance(value, _INTEGERS) or not 0 <= value < 2**32:
        raise ParameterError(
            f"{name} must be None, an integer in [0, 2**32) or a "
            f"numpy.random.RandomState, got {value!r}."
        )


def _check_verbose(name: str, value: Any) -> None:
    # scikit-learn's users also write verbose=1.
    if not (isinstance(value, _INTEGERS) and value >= 0):
        check_flag(name, value)


_SHARED = {
    "C": lambda name, value: check_number(name, value, low=0, open_low=True),
    "gamma": check_gamma,
    "degree": lambda name, value: check_number(
        name, value, low=0, high=2**31 - 1, integer=True
    ),
    "coef0": check_number,
    "max_time": lambda name, value: check_number(
        name, value, low=0, open_low=True, optional=True
    ),
    "n_threads": lambda name, value: check_number(
        name, value, low=1, integer=True, optional=True
    ),
    "verbose": _check_verbose,
    "random_state": _check_random_state,
    "warm_start": check_flag,
    "fit_intercept": check_flag,
}
