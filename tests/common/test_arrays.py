"""Helpers for sparse rows, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nbsgd._common.arrays import renumber


@pytest.mark.parametrize("width", [1, 40, 10**9])
@pytest.mark.parametrize("count", [0, 1, 100])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_renumbered_columns_are_the_unique_ones(width, count, dtype):
    indices = np.random.default_rng(0).integers(width, size=count, dtype=dtype)
    columns, positions = renumber(indices, width)
    assert_array_equal(columns, np.unique(indices))
    assert_array_equal(columns[positions], indices)
    assert positions.dtype == dtype
