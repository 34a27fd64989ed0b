"""Small operations on dense and CSR matrices that several layers need."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

from nbsgd._common.features import Matrix

SPARSE_ARRAYS = ("data", "indices", "indptr")
_BLOCK_VALUES = 1 << 21  # the most scores or kernel values held for a block of rows
_MARKS_PER_INDEX = 32  # up to here, marking the columns is faster than sorting indices


def to_dense(values: Any) -> np.ndarray:
    """Return a matrix as a C-ordered float64 array."""
    values = values.toarray() if sparse.issparse(values) else values
    return np.asarray(values, dtype=np.float64, order="C")


def renumber(indices: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that occur in `indices`, and each index's rank among them."""
    if width > _MARKS_PER_INDEX * len(indices):
        columns, positions = np.unique(indices, return_inverse=True)
        return columns, positions.astype(indices.dtype)
    is_used, positions = np.zeros(width, bool), np.empty(width, indices.dtype)
    is_used[indices] = True
    columns = np.flatnonzero(is_used).astype(indices.dtype)
    positions[columns] = np.arange(len(columns))
    return columns, positions[indices]


def used_columns(X: Any) -> tuple[Any, np.ndarray]:
    """Return CSR rows without their empty columns, and the columns that are kept."""
    columns, indices = renumber(X.indices, X.shape[1])
    shape = (X.shape[0], max(len(columns), 1))
    return type(X)((X.data, indices, X.indptr), shape=shape), columns


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut rows into blocks that take little memory at `width` values a row."""
    step = max(1, _BLOCK_VALUES // width)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def read_only(matrix: Any) -> Any:
    """Return a view of an array or a CSR matrix that cannot be made writable."""
    if isinstance(matrix, np.ndarray):
        return as_strided(matrix, writeable=False)
    view = copy(matrix)
    for name in SPARSE_ARRAYS:
        setattr(view, name, read_only(getattr(matrix, name)))
    return view


def stack(matrices: list[Matrix]) -> Matrix:
    """Put rows below one another: in CSR if any of them are."""
    if any(sparse.issparse(matrix) for matrix in matrices):
        return sparse.vstack(
            [sparse.csr_array(matrix) for matrix in matrices], format="csr"
        )
    return np.concatenate(matrices)
