"""Memory follows the non-zeros, and what cannot be a classification is refused."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from nbsgd import ScreenedSVC

from subjects import ANY_WIDTH, CLASSIFIERS, WIDTH, each

WIDEST = 2**31 - 1


def hashed(X, width):
    """The same rows, with their columns spread over a great width."""
    X = sparse.csr_array(X)
    columns = np.linspace(0, width - 1, WIDTH).astype(np.int64)[X.indices]
    return sparse.csr_array((X.data, columns, X.indptr), (X.shape[0], width))


@each(ANY_WIDTH)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.filterwarnings("ignore")
def test_empty_columns_cost_nothing(subject, kernel):
    (X, y), unseen = subject.data(80), subject.unseen()[0]
    options = {"kernel": kernel, "gamma": "variance"}
    narrow = subject.fit(hashed(X, 5000), y, **options)
    tracemalloc.start()
    try:
        wide = subject.fit(hashed(X, WIDEST), y, **options)
        scores = subject.scores(wide, hashed(unseen, WIDEST))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6
    expected = subject.scores(narrow, hashed(unseen, 5000))
    np.testing.assert_allclose(scores, expected, atol=0.01)


def test_threads_share_one_cache_size():
    y = np.repeat([0, 1, 2, 3], [900, 40, 40, 40])
    X = np.random.default_rng(0).normal(size=(len(y), 100))
    alone = ScreenedSVC(n_threads=1).fit(X, y)
    tracemalloc.start()
    try:
        model = ScreenedSVC(cache_size=22, n_threads=8).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 22 * 2**20 + 4 * X.nbytes
    np.testing.assert_array_equal(model.dual_coef_, alone.dual_coef_)


@each(CLASSIFIERS)
def test_ids_are_refused_as_classes(subject):
    X = np.random.default_rng(0).normal(size=(20_000, WIDTH))
    with pytest.raises(ValueError, match=r"20,000 classes.*3\.2 GB.*ids"):
        subject.fit(X, np.arange(20_000))
