"""The cells and their overlap, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from nbsgd._model.split import INSIDE, Split
from nbsgd._solvers.cells.centres import k_means_split
from nbsgd._solvers.cells.tree import Grower, Members

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(3000, 3))
AWKWARD = {
    "normal": NORMAL,
    "far from zero": NORMAL + 1e8,
    "tiny": NORMAL * 1e-140,
    "huge": NORMAL * 1e130,
    "outliers": np.where(RNG.random((3000, 3)) < 0.002, -9999, NORMAL),
    "doubling": np.exp2(np.arange(3000) / 10)[:, None],
    "one-hot ids": sparse.eye(3000, format="csr"),
    "words": sparse.random(3000, 20_000, 5e-4, format="csr", random_state=RNG),
}


def grow(X, cell_size, overlap=0.0):
    rows = np.arange(X.shape[0])
    grower = Grower(X, cell_size, overlap, np.random.default_rng(0))
    tree, members = grower.grow(Members.owning(rows))
    return tree, [own for _, own in tree.route(X, rows)], members


def depth(tree):
    return max((1 + depth(child) for child in tree.children), default=0)


@pytest.mark.parametrize("name", AWKWARD)
def test_cells_are_bounded_and_the_tree_is_shallow(name):
    tree, owned, members = grow(AWKWARD[name], 200)
    assert_array_equal(np.sort(np.concatenate(owned)), np.arange(3000))
    assert max(map(len, owned)) <= 200
    assert tree.n_cells == len(owned) < 60
    assert depth(tree) <= 14
    for own, trained in zip(owned, members, strict=True):
        assert_array_equal(own, trained)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_only_identical_rows_overfill_a_cell(storage, value):
    X = np.vstack([np.full((2900, 3), value), NORMAL[:100]])
    tree, owned, _ = grow(storage(X), 50)
    assert [own.tolist() for own in owned if len(own) > 50] == [list(range(2900))]
    assert depth(tree) < 20


def test_a_split_finds_clusters_and_leaves_outliers_without_a_centre():
    labels = np.arange(3000) % 4
    X = NORMAL + 30 * np.eye(4, 3)[labels]
    X[0] = 9999
    rows = np.arange(3000)
    parts = k_means_split(X, rows, 5, np.random.default_rng(0)).parts(X, rows)[1:]
    assert len(set(zip(parts, labels[1:], strict=True))) == len(set(parts)) >= 4
    assert np.bincount(parts).min() > 100


def test_distances_are_those_to_the_bisectors():
    centres, X = NORMAL[:5], NORMAL[5:100]
    split = Split(centres, -(centres**2).sum(axis=1) / 2)
    squares = cdist(X, centres, "sqeuclidean")
    nearest = squares.argmin(axis=1)
    apart = cdist(centres, centres)[nearest]
    expected = (squares - squares.min(axis=1)[:, None]) / (2 * apart + (apart == 0))
    assert_array_equal(split.parts(X, np.arange(95)), nearest)
    assert_allclose(
        split.distances(X, np.arange(95)), np.where(apart, expected, INSIDE)
    )


def test_the_overlap_is_the_nearest_rows_beyond_the_border():
    """On a line a cell is an interval, and the distance to it is plain."""
    X = np.sort(NORMAL[:, :1], axis=0)
    _, owned, members = grow(X, 100, overlap=0.25)
    for own, trained in zip(owned, members, strict=True):
        assert len(trained) == len(own) + len(own) // 4
        assert np.isin(own, trained).all()
        assert_array_equal(np.diff(trained), 1)
    n_two_sided = sum(
        trained[0] < own[0] and own[-1] < trained[-1]
        for own, trained in zip(owned, members, strict=True)
    )
    assert n_two_sided > 0.8 * len(owned)


def test_storage_and_overlap_do_not_move_the_cells():
    X = np.round(64 * NORMAL) / 64 * (NORMAL[::-1] > 0)
    expected = [own.tolist() for own in grow(X, 400)[1]]
    for rows in (X, X.astype(np.float32), sparse.csr_array(X), np.asfortranarray(X)):
        assert [own.tolist() for own in grow(rows, 400, 0.5)[1]] == expected
