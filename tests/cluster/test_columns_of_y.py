"""nbsgd.dask with several targets or labels."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import nbsgd

from problems import make_columns, make_model


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("loss", ["hinge", "log_loss", "squared_error", "quantile"])
def test_partitions_reach_one_machine_s_objective(loss, kernel):
    X, Y = make_columns(900, loss)
    model, order = make_model(loss, kernel=kernel, budget=60), np.argsort(Y[:, 0])
    if isinstance(model, nbsgd.NBSGDRegressor):
        model, Y = model.set_params(normalize_y=True, quantile=0.8), Y * [1e-4, 1, 1e6]
    X, Y, weight = X[order], Y[order], np.arange(900) % 3
    alone = clone(model).fit(X, Y, weight)
    rows = da.from_array(X, chunks=((400, 0, 500), 3))
    nbsgd.dask.fit(model, rows, da.from_array(Y, (250, 1)), sample_weight=weight)
    ours, theirs = (each.history_["objective"][-1] for each in (model, alone))
    assert_allclose(ours, theirs, rtol=0.03)
    assert model.score(X, Y) > alone.score(X, Y) - 0.02
    predicted = nbsgd.dask.predict(model, rows)
    assert (predicted.shape, predicted.dtype) == (Y.shape, Y.dtype)
    assert_array_equal(predicted.compute(), model.predict(X))


def test_a_frame_of_targets_is_paired_by_index_and_read_by_name():
    X, Y = make_columns(600, "squared_error")
    targets = pd.DataFrame(Y, columns=list("abc"))
    parts = [targets[:300][::-1], targets[300:][list("cab")]]
    y = dd.from_delayed(list(map(dask.delayed, parts)), targets[:0], verify_meta=False)
    frame = dd.from_pandas(pd.DataFrame(X), 2)
    model = nbsgd.dask.fit(make_model("squared_error"), frame, y)
    predicted = nbsgd.dask.predict(model, frame).compute()
    assert_array_equal(predicted.index, range(600))
    assert np.abs(predicted.to_numpy() - Y).mean(axis=0).max() < 0.25


def test_a_y_that_does_not_suit_is_refused():
    X, L = make_columns(60, "hinge")
    rows = da.from_array(X, chunks=(30, 3))
    with pytest.raises(ValueError, match="NBSGDClassifier"):
        nbsgd.dask.fit(nbsgd.LocalClassifier(), rows, L)
    with pytest.raises(TypeError, match="toarray"):
        nbsgd.dask.fit(make_model("hinge"), rows, sp.csr_array(L))
    model = make_model("hinge", warm_start=True).fit(X, L)
    with pytest.raises(ValueError, match="has learned 3"):
        nbsgd.dask.fit(model, rows, L[:, :2])
