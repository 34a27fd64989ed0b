"""Split a model's state into JSON and named arrays, and put it together again.

What JSON cannot express becomes an object whose "$" entry names its kind.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from nbsgd._common.features import check_features
from nbsgd._common.parameters import check_number
from nbsgd._io.format import is_own, stored_class
from nbsgd._io.splitters import build_splitter, describe_splitter, is_splitter

_TWISTER_WORDS = 624


class Record(NamedTuple):
    """The fields of an object that fields.py stores under `name`."""

    name: str
    fields: dict[str, Any]


class Undeclared(NamedTuple):
    """A value of the user's, which a pickle holds as it is."""

    value: Any


def encode(
    value: Any, name: str, arrays: dict[str, np.ndarray], keep_code: bool = False
) -> Any:
    """Return the JSON form of `value`, and add its arrays under dotted names.

    With `keep_code`, which is for pickle, an `Undeclared` value stays as it is.
    """

    def part(item: Any, key: int | str) -> Any:
        return encode(item, f"{name}.{key}", arrays, keep_code)

    if isinstance(value, Undeclared):
        if keep_code:
            return {"$": "object", "value": value.value}
        value = value.value
    if isinstance(value, Record):
        fields = encode(value.fields, name, arrays, keep_code)
        return {"$": "record", "name": value.name, "fields": fields}
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = float(value) if isinstance(value, np.floating) else value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "value": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return [part(item, i) for i, item in enumerate(value)]
    if isinstance(value, Mapping) and all(_is_name(key) for key in value):
        return {key: part(value[key], key) for key in value}
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        arrays[name] = np.asarray(value)
        return {"$": "array", "name": name}
    if hasattr(value, "to_numpy"):  # a pandas Series or Index
        return encode(np.asarray(value), name, arrays, keep_code)
    kind, parts = _take_apart(value, name)
    return {"$": kind, **encode(parts, name, arrays, keep_code)}


def decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Undo `encode`. Each array is taken out of `arrays`, so none is used twice."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("$") == "object":
        return value["value"]
    parts = {key: decode(item, arrays) for key, item in value.items()}
    kind = parts.pop("$", None)
    if kind is None:
        return parts
    if kind == "array":
        array = arrays.pop(parts["name"])
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    return _BUILDERS[kind](**parts)


def _is_name(key: Any) -> bool:
    return isinstance(key, str) and key.isascii() and key.isidentifier()


def _take_apart(value: Any, name: str) -> tuple[str, dict[str, Any]]:
    if isinstance(value, tuple):
        return "tuple", {"items": list(value)}
    if isinstance(value, Mapping):
        return "mapping", {"keys": list(value), "values": list(value.values())}
    if isinstance(value, np.generic | bytes):
        return "scalar", {"value": np.asarray(value)}
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return "objects", {"items": value.tolist()}
    if sparse.issparse(value):
        kind = "csr_matrix" if sparse.isspmatrix(value) else "csr_array"
        parts = ("data", "indices", "indptr", "shape")
        return kind, {part: getattr(value.tocsr(), part) for part in parts}
    if isinstance(value, BaseEstimator) and is_own(type(value)):
        return "estimator", value._export_state()
    if is_splitter(value):
        return "splitter", describe_splitter(value)
    if isinstance(value, np.random.RandomState):
        state: Any = value.get_state(legacy=False)
        if state["bit_generator"] == "MT19937":
            extras = {key: state[key] for key in ("has_gauss", "gauss")}
            return "random_state", {**state["state"], **extras}
    raise TypeError(
        f"save cannot store {name.partition('.')[2]}={value!r}: a model file holds "
        "data, never code. Use pickle or joblib.dump for this model."
    )


def build_estimator(**state: Any) -> Any:
    """Return the estimator of a decoded state, which is checked on the way."""
    estimator = object.__new__(stored_class(state["estimator"]))
    estimator._import_state(state)
    return estimator


def _build_objects(items: list[Any]) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items))


def _build_csr(kind: type, data: Any, indices: Any, indptr: Any, shape: Any) -> Any:
    matrix = kind((data, indices, indptr), shape=shape)
    check_features(matrix, allow_empty=True, name="A stored matrix")
    return matrix


def _build_random_state(
    key: np.ndarray, pos: int, has_gauss: int, gauss: float
) -> np.random.RandomState:
    # NumPy would read beyond the key from a position out of range.
    check_number("pos", pos, low=0, high=_TWISTER_WORDS, integer=True)
    if key.shape != (_TWISTER_WORDS,) or not key[1:].any():
        raise ValueError("the key of a RandomState is invalid")
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", key, pos, has_gauss, gauss))
    return generator


_BUILDERS: dict[str, Any] = {
    "float": lambda value: float(value),
    "tuple": lambda items: tuple(items),
    "mapping": lambda keys, values: dict(zip(keys, values, strict=True)),
    "scalar": lambda value: value[()],
    "objects": _build_objects,
    "record": Record,
    "estimator": build_estimator,
    "csr_matrix": lambda **parts: _build_csr(sparse.csr_matrix, **parts),
    "csr_array": lambda **parts: _build_csr(sparse.csr_array, **parts),
    "splitter": build_splitter,
    "random_state": _build_random_state,
}
