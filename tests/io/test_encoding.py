"""Each kind of value in a model's state comes back from a file as it went in."""

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy import sparse

from nbsgd._io.archive import read_archive, write_archive
from nbsgd._io.encoding import decode, encode


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(value):
        arrays = {}
        header = {"value": encode(value, "state.value", arrays)}
        write_archive(tmp_path / "file", header, arrays)
        return decode(*read_archive(tmp_path / "file"))["value"]

    return round_trip


@pytest.mark.parametrize(
    "value",
    [
        None,
        0.1 + 0.2,
        -np.inf,
        2**62 + 1,
        "größe",
        (1, [2.5, (None,)]),
        {"a": {1: 2.0, "$": "array", False: 3}},
        np.datetime64("2020-01-01"),
        np.array(["a", "bc"], object),
        np.array(["a", "bc"]),
        np.zeros((0, 3), np.float32),
        np.arange(6.0).reshape(2, 3).T,
    ],
    ids=repr,
)
def test_values(round_trip, value):
    restored = round_trip(value)
    assert type(restored) is type(value)
    assert getattr(restored, "dtype", None) == getattr(value, "dtype", None)
    assert_equal(restored, value)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csr_array])
def test_sparse_matrices(round_trip, kind):
    restored = round_trip(kind(np.eye(2, 3)))
    assert type(restored) is kind
    assert_equal(restored.toarray(), np.eye(2, 3))


def test_a_generator_goes_on_where_it_was(round_trip):
    generator = np.random.RandomState(1)
    generator.normal(size=3)
    assert_equal(round_trip(generator).normal(size=5), generator.normal(size=5))


def test_code_is_refused(round_trip):
    with pytest.raises(TypeError, match=r"value=.*pickle"):
        round_trip(len)
