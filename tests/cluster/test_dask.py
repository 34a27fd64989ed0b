"""nbsgd.dask on a real cluster of two worker processes, on loopback."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import nbsgd
from nbsgd._cluster.sums import ClusterSums

from plain_sgd import objective
from problems import TASKS, assert_same_model, make_data, make_model


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def blocks(X, n_blocks=4):
    return da.from_array(X, chunks=(-(-X.shape[0] // n_blocks), -1), asarray=False)


@pytest.mark.parametrize(("loss", "n_classes"), TASKS)
def test_sorted_partitions_reach_one_machine_s_objective(loss, n_classes):
    X, y = make_data(1200, n_classes)
    X, y, weight = X[np.argsort(y)], np.sort(y), np.arange(1200) % 3
    model = make_model(loss, budget=80)
    alone = objective(clone(model).fit(X, y, weight), X, y, weight)
    with dask.config.set(scheduler="sync"):
        nbsgd.dask.fit(model, blocks(X, 3), y, sample_weight=weight)
    assert len(model.support_vectors_) <= 80
    assert objective(model, X, y, weight) < 1.02 * alone
    assert_allclose(
        model.history_["objective"][-1], objective(model, X, y, weight), rtol=1e-4
    )


def test_statistics_are_those_of_all_rows():
    X, y = make_data(900, 0)
    X, y = X[np.argsort(X[:, 0])] + 50, 100 * y[np.argsort(X[:, 0])] + 1e4
    weight = np.r_[np.zeros(300), np.linspace(1, 2, 600)]  # one partition is absent
    model = nbsgd.NBSGDRegressor(budget=60, refine=False)
    nbsgd.dask.fit(model, da.from_array(X, chunks=(300, 2)), y, sample_weight=weight)
    alone = clone(model).fit(X, y, weight)
    assert_allclose(model.gamma_, alone.gamma_)
    assert_allclose(model._fitted.scaling, alone._fitted.scaling)
    assert model.score(X, y, weight) > 0.4


def test_a_class_of_weight_zero_is_no_class():
    X, y = make_data(600, 4)
    kept = [0, 1, 3]
    model = make_model("hinge", budget=30, class_weight={2: 0})
    with dask.config.set(scheduler="sync"):
        nbsgd.dask.fit(model, blocks(X, 2), y)
    assert_array_equal(model.classes_, kept)
    rows = np.isin(y, kept)
    alone = clone(model).fit(X, y)
    assert model.score(X[rows], y[rows]) > alone.score(X[rows], y[rows]) - 0.03


def test_wide_sparse_blocks_and_a_warm_start():
    X = sp.random(400, 5000, 0.004, format="csr", random_state=0)
    y = (X @ np.resize([1, -1], 5000) > 0).astype(int)
    model = make_model("hinge", C=10, budget=400, warm_start=True)
    first = objective(nbsgd.dask.fit(model, blocks(X), y), X, y)
    assert objective(nbsgd.dask.fit(model, blocks(X), y), X, y) <= first * (1 + 1e-5)
    assert sp.issparse(model.support_vectors_)
    assert model.score(X, y) == 1


def test_frames_with_string_labels(client):
    X, y = make_data(1000, 2)
    frame = pd.DataFrame(X, columns=list("abc")).assign(
        label=np.array(["no", "yes"])[y]
    )
    spread = dd.from_pandas(frame, npartitions=3)
    model = make_model("log_loss", budget=100, class_weight="balanced")
    nbsgd.dask.fit(model, spread[list("abc")], spread["label"])
    assert list(model.feature_names_in_) == list("abc")
    lazy, expected = (
        nbsgd.dask.predict(model, spread[list("abc")]),
        model.predict(frame[list("abc")]),
    )
    assert dask.is_dask_collection(lazy)
    assert_array_equal(lazy.compute(), expected)
    assert np.mean(expected == frame["label"]) > 0.85


def test_partitions_stay_on_their_workers(client):
    X, y = make_data(20_000, 0, n_features=20)
    spread = blocks(X).persist()
    targets = da.from_array(y, chunks=spread.chunks[:1]).persist()
    model = make_model("squared_error", kernel="linear", budget=25)
    nbsgd.dask.fit(model, spread, targets)
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
    largest = max(
        size for log in logs.values() for item in log for size in item["keys"].values()
    )
    assert largest < X.nbytes / 4 / 2


def test_predict_is_lazy_and_keeps_the_model_of_now(client):
    X, y = make_data(500, 0)
    model = make_model("squared_error", budget=20).fit(X, y)
    expected, lazy = model.predict(X), nbsgd.dask.predict(model, blocks(X))
    model.fit(X, -y)
    assert lazy.chunks == blocks(X).chunks[:1]
    assert_array_equal(lazy.compute(), expected)
    with pytest.raises(ValueError, match="features"):
        nbsgd.dask.predict(model, blocks(X[:, :2]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.zeros((40, 3))}, "Dask array"),
        ({"X": blocks(np.full((40, 3), np.nan))}, "NaN"),
        ({"y": np.zeros(40)}, "one class"),
        ({"y": np.arange(39) % 2}, "inconsistent"),
        ({"classes": [0, 2]}, r"label\(s\) \[1\]"),
        ({"sample_weight": np.zeros(40)}, "zero"),
        ({"estimator": nbsgd.ScreenedSVC()}, "NBSGDClassifier"),
    ],
)
def test_bad_input_is_refused_and_loses_nothing(client, change, message):
    X, y = make_data(40, 2)
    model = make_model("hinge").fit(X, y)
    before = model.decision_function(X)
    with pytest.raises((ValueError, TypeError), match=message):
        nbsgd.dask.fit(**{"estimator": model, "X": blocks(X), "y": y} | change)
    assert_array_equal(model.decision_function(X), before)


def test_folds_run_on_the_cluster(client):
    X, y = make_data(200, 2)
    search = nbsgd.ScreenedSVCCV(Cs=3, cv=3, n_jobs=-1)
    with joblib.parallel_config(backend="dask"):
        spread = clone(search).fit(X, y)
    expected = search.set_params(n_jobs=1).fit(X, y).cv_results_["mean_test_score"]
    assert_array_equal(spread.cv_results_["mean_test_score"], expected)


def test_a_lost_worker_changes_nothing(client, monkeypatch):
    X, y = make_data(1200, 2)
    model = make_model("log_loss", kernel="laplacian", budget=20)
    undisturbed = nbsgd.dask.fit(clone(model), blocks(X), y)
    sweep, lost = ClusterSums.sweep, []

    def sweep_and_lose_a_worker(self, *arguments):
        if self.n_visited and not lost:
            lost.append(self.tables._parts[0].home)
            pid = client.run(os.getpid, workers=lost)[lost[0]]
            os.kill(pid, signal.SIGKILL)  # a worker of this module's own cluster
        return sweep(self, *arguments)

    monkeypatch.setattr(ClusterSums, "sweep", sweep_and_lose_a_worker)
    nbsgd.dask.fit(model, blocks(X), y)
    assert lost[0] not in client.nthreads()
    assert_same_model(model, undisturbed)
