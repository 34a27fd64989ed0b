"""Check targets, labels and weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from nbsgd._common.features import (
    check_magnitudes,
    refuse_dask_frame,
    refuse_nat,
)
from nbsgd._common.parameters import check_number
from nbsgd._common.warning import warn_caller

_MOST_RARE_CLASSES = 2000  # which make two million pairs


def check_target(
    y: Any, n_rows: int, *, numeric: bool, allow_2d: bool = False
) -> np.ndarray:
    """Return one finite float64 target, or one class label, for each row.

    With `allow_2d`, a row may instead have several targets, or several of 0 and 1.
    """
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    array = to_array(y, "y")
    if array.ndim == 2 and array.shape[1] == 1:
        warn_caller(
            "A column-vector y was passed when a 1d array was expected. "
            "Pass y.ravel() instead.",
            DataConversionWarning,
        )
        array = array[:, 0]
    if array.ndim == 2 and array.shape[1] > 1:
        if not allow_2d:
            raise _several_columns_error(array.shape, numeric)
        _check_one_per_row(array[:, 0], n_rows, "y")
        return _to_float(array, "y") if numeric else _to_indicators(array)
    _check_one_per_row(array, n_rows, "y")
    return _to_float(array, "y") if numeric else _to_labels(array, "y")


def check_weights(
    sample_weight: Any, n_rows: int, *, allow_empty: bool = False
) -> np.ndarray | None:
    """Return None, or one finite non-negative float64 weight for each row."""
    if sample_weight is None:
        return None
    weight = to_array(sample_weight, "sample_weight")
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    _check_one_per_row(weight, n_rows, "sample_weight")
    weight = _to_float(weight, "sample_weight")
    if weight.min(initial=0.0) < 0:
        raise ValueError(
            f"sample_weight must not be negative, got {weight.min():g} in row "
            f"{weight.argmin()}. Use 0 to leave a row out."
        )
    if not allow_empty and not weight.any():
        raise ValueError("Every sample_weight is zero. At least one must be positive.")
    return weight


def encode_labels(
    y: np.ndarray, weight: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes of y, at least two, and each row's index among them.

    Rows of zero `weight` count as absent: their labels make no class, and their codes
    are valid but mean nothing.
    """
    source = "y" if weight is None else "y, without its rows of zero weight,"
    classes = np.unique(y if weight is None else y[weight > 0])
    _require_two(classes, source)
    _refuse_ids(len(classes), max(len(y), 0 if weight is None else weight.sum()))
    return classes, encode_known_labels(y, classes, weight)


def check_classes(classes: Any) -> np.ndarray:
    """Return the argument `classes` as a sorted array of two or more labels."""
    classes = np.unique(_to_labels(to_array(classes, "classes").ravel(), "classes"))
    _require_two(classes, "classes")
    return classes


def encode_known_labels(
    y: np.ndarray, classes: np.ndarray, weight: np.ndarray | None
) -> np.ndarray:
    """Return each row's index among classes, which a user may have renamed."""
    if len(y) == 1 and y.dtype.kind in "biufOU" and classes.dtype.kind in "biufOU":
        # A stream of single rows would spend a tenth of its time on the arrays below.
        label, listed = y.item(), classes.tolist()
        if listed.count(label) == 1:
            return np.array([listed.index(label)], np.intp)
    order = classes.argsort()
    ranked = classes[order]
    if np.count_nonzero(ranked[:-1] == ranked[1:]):
        raise ValueError(
            "classes_ lists a label twice, so a row's output is unclear. Restore it, "
            "or start anew with a clone."
        )
    try:
        codes = order[ranked[:-1].searchsorted(y)]
        unlisted = classes[codes] != y
    except TypeError:  # labels of another kind than the classes
        codes, unlisted = np.zeros(len(y), np.intp), np.ones(len(y), bool)
    if weight is not None:
        unlisted &= weight > 0
    if np.count_nonzero(unlisted):
        raise ValueError(
            f"y contains the label(s) {np.unique(y[unlisted])[:10].tolist()}, which "
            f"classes={classes.tolist()} does not list. List every label in classes."
        )
    return codes


def apply_class_weight(
    class_weight: Any,
    classes: np.ndarray,
    codes: np.ndarray,
    weight: np.ndarray | None,
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the rows' weights times their classes', and the classes' weights."""
    if class_weight is None:
        return weight, np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        per_class = _listed_class_weights(class_weight, classes)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weight, len(classes)).astype(np.float64)
        share = totals.sum() / max(1, np.count_nonzero(totals))
        per_class = np.divide(share, totals, out=np.ones_like(totals), where=totals > 0)
    else:
        raise ValueError(
            "class_weight must be None, 'balanced' or a dict from label to weight, "
            f"got {class_weight!r}."
        )
    combined = per_class[codes] if weight is None else per_class[codes] * weight
    check_magnitudes(combined, "class_weight * sample_weight")
    return combined, per_class


def encode_weighted_labels(
    y: np.ndarray, classes: np.ndarray | None, weight: Any, class_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]:
    """Return the results of `encode_labels` and then of `apply_class_weight`.

    A label of class weight zero is no class, unless the checked `classes` list it.
    """
    if classes is None:
        found, codes = encode_labels(y, weight)
        combined, per_class = apply_class_weight(class_weight, found, codes, weight)
        if per_class.all():
            return found, codes, combined, per_class
        classes = found[per_class > 0]
    if isinstance(class_weight, Mapping):
        class_weight = dict(class_weight)
        for label in class_weight.keys() - set(classes):
            if class_weight[label] == 0:
                del class_weight[label]
                weight = (y != label) * (1.0 if weight is None else weight)
    codes = encode_known_labels(y, classes, weight)
    return classes, codes, *apply_class_weight(class_weight, classes, codes, weight)


def _require_two(classes: np.ndarray, source: str) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"{source} has {len(classes)} class(es), {classes.tolist()}, but a "
            "classifier needs more than one class."
        )


def _refuse_ids(n_classes: int, n_rows: float) -> None:
    if n_classes > max(_MOST_RARE_CLASSES, n_rows / 2):
        raise ValueError(
            f"y has {n_classes:,} classes in {n_rows:,.0f} rows, and a coefficient for "
            f"each class and row alone needs {8e-9 * n_classes * n_rows:,.1f} GB of "
            "memory. It likely holds ids or a numeric target: pass the labels as y, or "
            f"use a regressor. Beyond {_MOST_RARE_CLASSES:,} classes, they must "
            "average two rows each."
        )


def _listed_class_weights(class_weight: Mapping, classes: np.ndarray) -> np.ndarray:
    for label, value in class_weight.items():
        check_number(f"class_weight[{label!r}]", value, low=0)
    labels = list(classes)
    known = set(labels)
    unknown = [label for label in class_weight if label not in known]
    # A fold may lack a listed class; only with unlisted ones too is it a likely typo.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(
            f"class_weight lists {unknown}, but the classes are {classes.tolist()}. "
            "Use the labels of y as its keys."
        )
    per_class = np.array([class_weight.get(label, 1) for label in labels], np.float64)
    if np.count_nonzero(per_class) < 2:
        raise ValueError(
            "class_weight is zero for all classes but one at most. A classifier needs "
            "more than one class of positive weight."
        )
    return per_class


def to_array(values: Any, name: str) -> np.ndarray:
    """Convert targets, weights or classes, and refuse what NumPy would misread."""
    if type(values) is np.ndarray:
        return values
    refuse_dask_frame(values, name)
    if sparse.issparse(values):
        raise TypeError(f"{name} must be dense, not sparse. Use {name}.toarray().")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Drop those rows.")
    if isinstance(values, set | frozenset) and name == "classes":
        values = list(values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a flat sequence. {error}") from None
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        # NumPy would quietly turn a NaN or a number among strings into a string.
        _unbox_labels(np.asarray(values, dtype=object).ravel(), name)
    return array


def _check_one_per_row(values: np.ndarray, n_rows: int, name: str) -> None:
    if values.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array, got an array of shape {values.shape} "
            "instead. Pass one value for each row."
        )
    if len(values) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and "
            f"{len(values)}. Pass one value for each row."
        )


def _several_columns_error(shape: tuple[int, ...], numeric: bool) -> ValueError:
    kind = "Regressor" if numeric else "Classifier"
    return ValueError(
        f"y should be a 1d array, got an array of shape {shape} instead. For several "
        f"{'targets' if numeric else 'labels a row'}, use nbsgd.NBSGD{kind}, or wrap "
        f"this estimator in sklearn.multioutput.MultiOutput{kind}."
        + ("" if numeric else " For one-hot classes, pass y.argmax(axis=1).")
    )


def _to_indicators(labels: np.ndarray) -> np.ndarray:
    """Return a matrix of 0 and 1 as booleans."""
    if labels.dtype.kind == "O":
        labels = _unbox_labels(labels.ravel(), "y").reshape(labels.shape)
    is_other = np.ones(labels.shape, bool)
    if labels.dtype.kind in "biuf":
        is_other = (labels != 0) & (labels != 1)
    if is_other.any():
        row, column = np.argwhere(is_other)[0]
        raise ValueError(
            f"A y of several columns must hold only 0 and 1, but column {column} has "
            f"{labels.item(row, column)!r} in row {row}. For other labels, wrap the "
            "estimator in sklearn.multioutput.MultiOutputClassifier."
        )
    return np.ascontiguousarray(labels, bool)


def _to_float(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    given = values
    try:
        values = np.ascontiguousarray(values, dtype=np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} must hold real numbers only: {error}") from None
    if not values.flags.aligned:
        values = values.copy()
    refuse_nat(values, given, name)
    check_magnitudes(values, name)
    return values


def _to_labels(labels: np.ndarray, name: str) -> np.ndarray:
    if labels.dtype.kind == "O":
        labels = _unbox_labels(labels, name)
    kind = labels.dtype.kind
    if kind in "fc":
        numbers = _to_float(labels, name)
        if np.count_nonzero(np.rint(numbers) != numbers):
            raise ValueError(
                f"Unknown label type: continuous. {name} has fractional values; use a "
                "regressor, or integers or strings as labels."
            )
    elif kind in "mM" and np.isnat(labels).any():
        raise ValueError(f"{name} contains NaT. Drop the rows that have no label.")
    elif kind == "T":  # NumPy's variable-width strings cannot be saved without pickle
        labels = _unbox_labels(labels.astype(object), name)
    elif kind == "V":
        raise ValueError(f"Unknown label type: {name} has dtype {labels.dtype}.")
    return labels


def _unbox_labels(labels: np.ndarray, name: str) -> np.ndarray:
    """Keep an object array of strings, and turn one of numbers into a plain array."""
    kinds = set(map(type, labels))
    if all(issubclass(kind, str) for kind in kinds):
        return labels
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        return np.array(labels.tolist())
    raise ValueError(
        f"Unknown label type: {name} holds {sorted(kind.__name__ for kind in kinds)}. "
        "Labels must be all numbers or all strings, with no missing value (NaN, None)."
    )
