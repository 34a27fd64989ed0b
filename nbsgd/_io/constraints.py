"""What the annotation of a stored field can require of its value."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np
from scipy import sparse

from nbsgd._common.features import Matrix, check_features
from nbsgd._common.parameters import check_number

_SHARED_SIZES = ("n_features", "n_outputs")


class Sizes:
    """The sizes that names stand for in one record. The first use of a name sets it."""

    def __init__(self, outer: "Sizes | None" = None) -> None:
        self._own: dict[str, int] = {}
        self._shared: dict[str, int] = outer._shared if outer else {}

    def resolve(self, wanted: int | str | None, actual: int) -> int:
        """Return what `actual` must be. None is any size."""
        if not isinstance(wanted, str):
            return actual if wanted is None else wanted
        known = self._shared if wanted in _SHARED_SIZES else self._own
        return known.setdefault(wanted, actual)

    def require(self, name: str, shape: tuple[int, ...], wanted: Sequence[Any]) -> None:
        """Refuse a shape other than the wanted one."""
        if len(shape) == len(wanted):
            wanted = tuple(map(self.resolve, wanted, shape))
        if shape != wanted:
            expected = str(wanted).replace("None", "any")
            raise ValueError(f"{name} has shape {shape} where {expected} is expected")


class Array:
    """An array of this shape. `dtype` may be abstract, as np.integer is, or None."""

    def __init__(
        self, *shape: int | str | None, dtype: Any = np.float64, finite: bool = True
    ) -> None:
        self.shape, self.dtype, self.finite = shape, dtype, finite

    def check(self, name: str, value: Any, sizes: Sizes) -> Any:
        if not isinstance(value, np.ndarray):
            raise ValueError(f"{name} is not an array")
        sizes.require(name, value.shape, self.shape)
        if self.dtype is not None and not np.issubdtype(value.dtype, self.dtype):
            raise ValueError(f"{name} has the unexpected dtype {value.dtype}")
        if self.finite and value.dtype.kind == "f" and not np.isfinite(value).all():
            raise ValueError(f"{name} contains NaN or infinity")
        return value


class DenseOrSparse(Array):
    """A dense or CSR matrix of this shape, checked as X would be."""

    def check(self, name: str, value: Any, sizes: Sizes) -> Any:
        if not (isinstance(value, np.ndarray) and value.shape == (0, 0)):
            value = check_features(value, allow_empty=True, name=name)
        sizes.require(name, value.shape, self.shape)
        return value


class PerOutput:
    """One number for all outputs, or an array with one for each. Limits as `Range`."""

    def __init__(self, **limits: Any) -> None:
        self.limits = limits

    def check(self, name: str, value: Any, sizes: Sizes) -> Any:
        if not isinstance(value, np.ndarray):
            return check_number(name, value, **self.limits)
        for number in Array("n_outputs").check(name, value, sizes).tolist():
            check_number(name, number, **self.limits)
        return value


class Targets:
    """An array with one target for each row, or with one for each row and output."""

    def check(self, name: str, value: Any, sizes: Sizes) -> Any:
        outputs = ["n_outputs"] if getattr(value, "ndim", 1) > 1 else []
        return Array("n_rows", *outputs).check(name, value, sizes)


class Columns:
    """A dict of equally long arrays, which has these keys, and numbers under them."""

    def __init__(self, *keys: str, text: Sequence[str] = ()) -> None:
        self.keys, self.text = keys, text

    def check(self, name: str, value: Any, sizes: Sizes) -> Any:
        if not (isinstance(value, dict) and value.keys() >= set(self.keys)):
            raise ValueError(f"{name} must have the columns {list(self.keys)}")
        for key, column in value.items():
            dtype = np.number if key in self.keys and key not in self.text else None
            Array(name, dtype=dtype, finite=False).check(key, column, sizes)
        return value


class Range:
    """A number within the limits of `check_number`. `size` names it as a size."""

    def __init__(
        self, *, size: str | None = None, infinite: bool = False, **limits: Any
    ) -> None:
        self.size, self.infinite, self.limits = size, infinite, limits

    def check(self, name: str, value: Any, sizes: Sizes) -> Any:
        if self.infinite and isinstance(value, float) and value == math.inf:
            return value
        value = check_number(name, value, **self.limits)
        if self.size:
            sizes.require(name, (value,), (self.size,))
        return value


def own_copy(value: Any) -> Any:
    """Return a checked value whose arrays are aligned, in C order and not shared."""
    if isinstance(value, dict):
        return {key: own_copy(column) for key, column in value.items()}
    if sparse.issparse(value):
        return value.copy()
    return np.array(value, order="C") if isinstance(value, np.ndarray) else value


Count: TypeAlias = Annotated[int, Range(low=0, high=2**62, integer=True)]
Seed: TypeAlias = Annotated[int, Range(low=0, integer=True)]
NonNegative: TypeAlias = Annotated[float, Range(low=0)]
Positive: TypeAlias = Annotated[float, Range(low=0, open_low=True)]
Numbers: TypeAlias = Annotated[Any, PerOutput()]
Scales: TypeAlias = Annotated[Any, PerOutput(low=0, open_low=True)]
Width: TypeAlias = Annotated[int, Range(low=1, integer=True, size="n_features")]
Vectors: TypeAlias = Annotated[Matrix, DenseOrSparse("n_vectors", "n_features")]
