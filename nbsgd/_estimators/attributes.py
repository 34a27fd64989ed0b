"""Fitted attributes, which are properties over the one fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nbsgd._common.arrays import read_only, to_dense
from nbsgd._common.features import Matrix, check_features
from nbsgd._common.parameters import check_number
from nbsgd._io.constraints import Sizes
from nbsgd._io.fields import check_field
from nbsgd._model.base import Model


def attribute(node: type[Model], name: str) -> Any:
    """Expose a field or property of the first `node` in the tree, read-only."""

    def read(estimator: Any) -> Any:
        value = getattr(estimator._fitted.find(node), name)
        is_matrix = isinstance(value, np.ndarray) or sparse.issparse(value)
        return read_only(value) if is_matrix else value

    return property(read)


def assignable(
    node: type[Model], name: str, label: str, vector_axis: int | None = None
) -> Any:
    """Expose an array of the first `node` as `label`, and let a new one replace it.

    The shape must stay, but for the axis that counts the support vectors.
    """

    def write(estimator: Any, value: Any) -> None:
        old = getattr(estimator._fitted.find(node), name)
        new = check_field(node, name, _like(old, value, name, label), label)
        shape = [None if i == vector_axis else n for i, n in enumerate(old.shape)]
        Sizes().require(label, new.shape, shape)
        estimator._edit(node, lambda part: replace(part, **{name: new}))

    return attribute(node, name).setter(write)


def gamma_attribute(node: Any, *, allows_zero: bool) -> Any:
    """Expose the gamma of the first `node`'s kernel, and let a number replace it."""

    def read(estimator: Any) -> float:
        return float(estimator._fitted.find(node).kernel.gamma)

    def write(estimator: Any, value: Any) -> None:
        gamma = check_number("gamma_", value, low=0, open_low=not allows_zero)
        estimator._edit(
            node, lambda part: replace(part, kernel=replace(part.kernel, gamma=gamma))
        )

    return property(read, write)


def coef_attribute(node: Any) -> Any:
    """Expose the weight vectors of the first `node`, if its kernel is linear."""

    def read(estimator: Any) -> Matrix:
        model = estimator._consistent.find(node)
        if model.kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return read_only(model.weight_vectors())

    return property(read)


def _like(old: Any, value: Any, name: str, label: str) -> Any:
    """Convert an assigned value to the old one's type. Only vectors stay sparse."""
    if name == "vectors":
        return check_features(value, allow_empty=True, name=label).astype(np.float64)
    if sparse.issparse(value):
        value = to_dense(
            check_features(value, name=label) if value.shape[-1] else value
        )
    return np.asarray(value, np.float64 if old.dtype.kind == "f" else None)
