"""Record a frame's column names, and refuse later frames whose names differ.

Names that are all strings are held as objects, in scikit-learn's `feature_names_in_`.
Any others are held as text, so that every label can be saved.
"""

from collections import Counter
from typing import Any

import numpy as np

from nbsgd._common.warning import warn_caller

_SHOWN = 5  # names in a message


def column_labels(X: Any) -> Any:
    """Return the labels of a pandas, Polars or Arrow table's columns, or None."""
    # On an instance, pandas would offer a column that has this name.
    if hasattr(type(X), "column_names"):
        return X.column_names
    return getattr(X, "columns", None)


def read_names(X: Any) -> np.ndarray | None:
    """Return the names of X's columns in the form that is held, or None."""
    if (labels := column_labels(X)) is None:
        return None
    labels = list(labels)
    are_strings = all(isinstance(label, str) for label in labels)
    return np.array(list(map(str, labels)), object if are_strings else str)


def select_by_name(X: Any, fitted: np.ndarray | None) -> Any:
    """Return the fit's columns of X in their order, if X has each of them once."""
    if fitted is None or (names := read_names(X)) is None:
        return X
    found, wanted = names.tolist(), fitted.tolist()
    # Among numbered columns, an extra one may have shifted the others.
    if found == wanted or (len(found) != len(wanted) and _are_positions(fitted)):
        return X
    counts, place = Counter(found), {name: j for j, name in enumerate(found)}
    if len({*wanted}) < len(wanted) or any(counts[name] != 1 for name in wanted):
        return X
    places = [place[name] for name in wanted]
    return X.iloc[:, places] if hasattr(type(X), "iloc") else X.select(wanted)


def check_names(X: Any, fitted: np.ndarray | None, kind: str) -> None:
    """Refuse other names than those of the fit, in scikit-learn's words."""
    names = read_names(X)
    if names is None and fitted is None:
        return
    has_strings = names is not None and names.dtype == object
    had_strings = fitted is not None and fitted.dtype == object
    if has_strings and not had_strings and _are_positions(fitted):
        warn_caller(f"X has feature names, but {kind} was fitted without feature names")
    elif had_strings and not has_strings and _are_positions(names):
        warn_caller(
            f"X does not have valid feature names, but {kind} was fitted with feature "
            "names"
        )
    elif names is not None and fitted is not None:
        _require_equal(names.tolist(), list(fitted))


def _are_positions(names: np.ndarray | None) -> bool:
    """Tell whether columns are unnamed, or numbered as pandas numbers an array's."""
    return names is None or all(name == str(j) for j, name in enumerate(names))


def _require_equal(names: list[str], fitted: list[str]) -> None:
    if names == fitted:
        return
    lines = []
    for title, differing in (
        ("unseen at fit time", sorted({*names} - {*fitted})),
        ("seen at fit time, yet now missing", sorted({*fitted} - {*names})),
    ):
        if differing:
            shown = differing[:_SHOWN] + ["..."] * (len(differing) > _SHOWN)
            lines += [f"Feature names {title}:", *(f"- {name}" for name in shown)]
    lines = lines or ["Feature names must be in the same order as they were in fit."]
    first = "The feature names should match those that were passed during fit."
    raise ValueError("\n".join([first, *lines, ""]))
