"""Column moments and the rules for gamma, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._kernel.moments import column_moments, pool_moments

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X = RNG.normal(1, 2, (200, 6)) * (RNG.random((200, 6)) < 0.6)
WEIGHT = RNG.integers(0, 4, 200).astype(float)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("shift", [0, 1e8])
def test_weighted_moments_are_those_of_repeated_rows(storage, shift):
    repeated = np.repeat(X, WEIGHT.astype(int), axis=0)
    moments = column_moments(storage(X + shift), WEIGHT)
    assert_allclose(moments.mean, repeated.mean(0) + shift)
    assert_allclose(moments.variance, repeated.var(0), rtol=1e-6)


def test_rules():
    assert resolve_gamma(0.3, X, None, "rbf") == 0.3
    assert resolve_gamma("auto", X, None, "rbf") == 1 / 6
    assert_allclose(resolve_gamma("scale", X, None, "rbf"), 1 / (6 * X.var()))
    assert_allclose(resolve_gamma("variance", X, None, "rbf"), 1 / X.var(0).sum())


def test_scale_ignores_weights_other_than_zero():
    assert_allclose(
        resolve_gamma("scale", X, WEIGHT, "rbf"), 1 / 6 / X[WEIGHT > 0].var()
    )


def test_a_rare_category_is_no_narrow_column():
    rare = np.zeros((200, 1))
    rare[0] = 1
    assert resolve_gamma("variance", np.hstack([100 * X, rare]), None, "rbf") > 0


def test_data_that_hardly_varies_is_refused():
    with pytest.raises(ValueError, match="Scale X up"):
        resolve_gamma("variance", X * 1e-160, None, "rbf")


@pytest.mark.parametrize("rule", ["scale", "variance", "auto"])
def test_columns_that_are_not_listed_count_as_zeros(rule):
    X = sparse.random(6, 100_000, 1e-4, "csr", random_state=0)
    dense = X.toarray()
    assert len(column_moments(X).columns) <= X.nnz
    spread = {"scale": 1e5 * dense.var(), "variance": dense.var(0).sum(), "auto": 1e5}
    assert resolve_gamma(rule, X, None, "rbf") == pytest.approx(1 / spread[rule])
    pooled = pool_moments([column_moments(X[:2]), column_moments(X[2:])], [2, 4])
    np.testing.assert_allclose(pooled.variance, dense.var(0)[pooled.columns])
