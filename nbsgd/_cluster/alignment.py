"""Realign arrays that Dask has deserialised, since the core needs aligned memory."""

import copy
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse


def realigned(value: Any) -> Any:
    """Return a value whose arrays, also in tuples and partials, are aligned."""
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy()
    if sparse.issparse(value) and value.format == "csr":
        value = copy.copy(value)
        parts = realigned((value.data, value.indices, value.indptr))
        value.data, value.indices, value.indptr = parts
    elif isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(realigned, value))
    elif isinstance(value, partial):
        return partial(value.func, *realigned(value.args), **value.keywords)
    return value
