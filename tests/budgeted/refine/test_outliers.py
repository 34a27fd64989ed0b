"""Outlying rows and targets cost `fit` no more than they cost an exact solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbsgd import NBSGDRegressor
from nbsgd._budgeted.primal.targets import ROBUST_LOSSES, typical_moments

from problems import make_data


def test_typical_moments_leave_out_outliers_and_nothing_else():
    rng = np.random.default_rng(0)
    y, weights = rng.normal(3, 2, 1000), rng.integers(0, 4, 1000)
    clean = np.repeat(y, weights)
    spoiled = np.r_[y, 1e3, -1e9, 1e6], np.r_[weights, 9.0, 20, 1]
    for rows in ((clean, None), spoiled):
        moments = typical_moments("absolute_error", *rows)
        assert_allclose(moments, (clean.mean(), clean.std()))
    assert typical_moments("squared_error", *spoiled)[1] > 1e7
    rare = y * (rng.random(1000) < 0.03)
    assert_allclose(typical_moments("absolute_error", rare, None)[1], rare.std())
    assert typical_moments("absolute_error", np.full(5, 2.0), None) == (2, 0)


@pytest.mark.parametrize("loss", ROBUST_LOSSES)
def test_the_size_of_outlying_targets_does_not_matter(loss):
    X, y = make_data(1500, 0)
    model = NBSGDRegressor(loss, budget=60, random_state=0)
    clean = model.fit(X, y).score(X, y)
    for size in (30, 1e7):
        spoiled = y + size * (np.arange(1500) % 100 == 0)
        assert model.fit(X, spoiled).score(X, y) > clean - 0.005


def test_partitions_find_the_same_outliers():
    array = pytest.importorskip("dask.array")
    from nbsgd import dask

    X, y = make_data(600, 0)
    y[:20] = 1e6  # all of the first partition
    chunks = (20, 380, 200)
    parts = array.from_array(X, (chunks, 3)), array.from_array(y, (chunks,))
    model = NBSGDRegressor("epsilon_insensitive", budget=40, random_state=0)
    expected = model.fit(X, y).history_["objective"][-1]
    # The objective is all but the outliers' distance, in the typical deviations.
    assert_allclose(dask.fit(model, *parts).history_["objective"][-1], expected, 1e-4)
