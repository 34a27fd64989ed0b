"""nbsgd.dask on a real cluster of two worker processes, on loopback."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import nbsgd
from nbsgd._cluster import cells, loading
from nbsgd._cluster.partitions import Partitions
from nbsgd._cluster.sample import mixed_sample
from nbsgd._cluster.source import ClusterSource
from nbsgd._cluster.sums import ClusterSums
from nbsgd._common.monitor import Monitor

from plain_sgd import objective
from problems import TASKS, assert_same_model, make_data, make_model


def blocks(X, n_blocks=4):
    return da.from_array(X, chunks=(-(-X.shape[0] // n_blocks), -1), asarray=False)


@pytest.mark.parametrize(("loss", "n_classes"), TASKS)
def test_sorted_partitions_reach_one_machine_s_objective(loss, n_classes):
    X, y = make_data(1200, n_classes)
    X, y, weight = X[np.argsort(y)], np.sort(y), np.arange(1200) % 3
    model = make_model(loss, budget=80)
    in_memory = clone(model).fit(X, y, weight)
    alone = objective(in_memory, X, y, weight)
    assert_allclose(in_memory.history_["objective"][-1], alone, rtol=1e-4)
    with dask.config.set(scheduler="sync"):
        nbsgd.dask.fit(model, blocks(X, 3), y, sample_weight=weight)
    assert len(model.support_vectors_) <= 80
    assert objective(model, X, y, weight) < 1.02 * alone
    assert_allclose(
        model.history_["objective"][-1], objective(model, X, y, weight), rtol=1e-4
    )


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_a_sample_stands_for_the_weight_of_all_partitions(storage):
    X, y = make_data(9000, 0)
    X, y = X[np.argsort(y)], np.sort(y)
    weight = np.repeat([0.0, 1, 4], 3000)
    weight[-3:] = 2000
    settings = make_model("squared_error")._learner().settings
    with dask.config.set(scheduler="sync"):
        rows = blocks(storage(X), 5)
        parts = loading.load(rows, y, weight, numeric_target=True, pinned=False)
        source = ClusterSource(parts, loading.check_partitions(parts))
        problem, rng = source.pose(settings)[0], np.random.default_rng(0)
        sample = mixed_sample(problem, source.partitions, source.schema, 960, rng)
    assert 500 < sample.n_rows <= 960
    assert sample.y.min() >= y[3000]
    assert np.isin(y[-3:], sample.y).all()
    assert_allclose(sample.weight.mean(), weight[3000:].mean())
    assert_allclose(
        np.average(sample.y, weights=sample.weight),
        np.average(y, weights=weight),
        atol=0.1 * y.std(),
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_small_sample_of_sorted_partitions_places_the_vectors(seed):
    X, y = make_data(8000, 0)
    X, y = X[np.argsort(y)], np.sort(y)
    model = make_model("epsilon_insensitive", budget=80, random_state=seed)
    alone = objective(clone(model).fit(X, y), X, y)
    with dask.config.set(scheduler="sync"):
        nbsgd.dask.fit(model, blocks(X, 3), y)
    assert objective(model, X, y) < 1.02 * alone


@pytest.mark.parametrize(
    ("n_classes", "kernel"), [(2, "rbf"), (2, "laplacian"), (3, "rbf")]
)
def test_a_rare_class_gets_vectors_of_a_small_budget(n_classes, kernel):
    X = np.random.default_rng(0).uniform(-3, 3, (12_000, 2))
    islands = 2 * np.exp(2j * np.pi * np.arange(6) / 6)
    is_rare = np.abs(X @ [[1], [1j]] - islands).min(axis=1) < 0.14  # 1% of the rows
    y = np.where(is_rare, 2, (X[:, 0] > 0) * (n_classes - 2))
    budget, gamma = 30 * (n_classes - 1), 5 if kernel == "rbf" else 2.5
    model = make_model("hinge", C=100, kernel=kernel, gamma=gamma, budget=budget)
    with dask.config.set(scheduler="sync"):
        nbsgd.dask.fit(model, blocks(X), y)
    is_found = model.predict(X) == 2
    assert is_found[is_rare].mean() > 0.8
    assert is_rare[is_found].mean() > 0.8


def test_rows_that_all_fit_the_budget_are_held_once():
    X, y = make_data(100, 2)
    model = make_model("hinge", budget=500)
    alone = objective(clone(model).fit(X, y), X, y)
    with dask.config.set(scheduler="sync"):
        nbsgd.dask.fit(model, blocks(X, 3), y)
    vectors = model.support_vectors_
    assert len(vectors) == len(np.unique(vectors, axis=0))
    assert objective(model, X, y) < 1.02 * alone


def test_statistics_are_those_of_all_rows():
    X, y = make_data(900, 0)
    X, y = X[np.argsort(X[:, 0])] + 50, 100 * y[np.argsort(X[:, 0])] + 1e4
    weight = np.r_[np.zeros(300), np.linspace(1, 2, 600)]  # one partition is absent
    model = nbsgd.NBSGDRegressor(budget=60, refine=False)
    nbsgd.dask.fit(model, da.from_array(X, chunks=(300, 2)), y, sample_weight=weight)
    alone = clone(model).fit(X, y, weight)
    assert_allclose(model.gamma_, alone.gamma_)
    assert_allclose(model._fitted.scaler, alone._fitted.scaler)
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


def test_predict_is_lazy_and_ignores_a_later_fit(client):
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


@pytest.mark.parametrize("names", [list("abc"), [0, 1, 2]])
def test_columns_are_taken_by_name(names):
    X, y = make_data(400, 0)
    frame = pd.DataFrame(X, columns=names)
    halves = frame[:200], frame[200:]
    plain = dd.from_map(lambda i: halves[i], [0, 1])
    mixed = dd.from_map(
        lambda i: halves[i].iloc[:, :: 1 - 2 * i], [0, 1], enforce_metadata=False
    )
    model = make_model("squared_error", budget=20, refine=False)
    expected = nbsgd.dask.fit(clone(model), plain, y).predict(frame)
    assert_array_equal(nbsgd.dask.fit(model, mixed, y).predict(frame), expected)
    assert_array_equal(nbsgd.dask.predict(model, mixed).compute(), expected)
    odd = dd.from_map(
        lambda i: halves[i].rename(columns={names[2]: "z"} if i else {}),
        [0, 1],
        enforce_metadata=False,
    )
    with pytest.raises(ValueError, match=r"differ in their columns.*'z'"):
        nbsgd.dask.fit(model, odd, y)
    with pytest.raises(ValueError, match=r"differ in their columns.*'z'"):
        nbsgd.dask.predict(model, odd).compute()


def test_csv_files_with_their_columns_in_another_order(tmp_path):
    X, y = make_data(400, 0)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    frame[:200].to_csv(tmp_path / "0.csv", index=False)
    frame[200:][list("cyba")].to_csv(tmp_path / "1.csv", index=False)
    table, model = dd.read_csv(tmp_path / "*.csv"), nbsgd.LocalRegressor()
    nbsgd.dask.fit(model, table.drop(columns="y"), table.y)
    expected = clone(model).fit(X, y).predict(X)
    predicted = nbsgd.dask.predict(model, table.drop(columns="y"))
    assert_allclose(predicted.compute(), expected, atol=0.01)


def test_parquet_is_read_once_and_only_for_the_columns_in_use(tmp_path, monkeypatch):
    X, y = make_data(400, 0)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, w=1.0, essay="words")
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path, write_index=False)
    table, asked, read = dd.read_parquet(tmp_path), [], pq.ParquetFile.read

    def watched(self, columns=None, **options):
        asked.append(sorted(columns))
        return read(self, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "read", watched)
    model = make_model("squared_error", budget=20, refine=False)
    nbsgd.dask.fit(model, table[["b", "a"]], table.y, sample_weight=table.w)
    assert asked == [["a", "b", "w", "y"]] * 4
    nbsgd.dask.predict(model, table[["b", "a"]]).compute()
    assert asked[4:] == [["a", "b"]] * 4


@pytest.mark.parametrize("model", [make_model("hinge"), nbsgd.LocalClassifier()])
def test_a_task_s_own_timeout_ends_the_fit(client, model):
    def time_out(block):
        raise TimeoutError("the store did not answer")

    X, y = make_data(40, 2)
    labels = da.from_array(y, 10).map_blocks(time_out, meta=y[:0])
    with pytest.raises(TimeoutError, match="the store"):
        nbsgd.dask.fit(model, blocks(X), labels)


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_partitions_that_were_spilled_to_disk(client, storage, monkeypatch):
    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()

    def spill_and_total(*arguments):
        client.run(spill)
        return total(*arguments)

    X, y = make_data(300, 2)
    total, model = Partitions.total, make_model("hinge", budget=20, refine=False)
    monkeypatch.setattr(Partitions, "total", spill_and_total)
    assert nbsgd.dask.fit(model, blocks(storage(X), 2), y).score(X, y) > 0.75


def local_model(n_classes, **params):
    kind, exact = nbsgd.LocalRegressor, nbsgd.ScreenedSVR
    if n_classes:
        kind, exact = nbsgd.LocalClassifier, nbsgd.ScreenedSVC
    return kind(exact(C=3, gamma=0.5, **params), cell_size=250, random_state=0)


@pytest.mark.parametrize(("n_classes", "storage"), [(0, np.array), (4, sp.csr_array)])
def test_local_models_on_sorted_partitions(n_classes, storage, monkeypatch, capsys):
    monkeypatch.setattr(cells, "_SAMPLED_PER_CELL", 40)  # some regions will overflow
    X, y = make_data(3000, n_classes)
    order = np.argsort(y[:2000])
    new, truth, X, y = X[2000:], y[2000:], storage(X[order]), y[order]
    weight = np.arange(2000) % 9
    extra = {"class_weight": {2: 0, 1: 3}} if n_classes else {}
    model = local_model(n_classes, **extra).set_params(verbose=True)
    nbsgd.dask.fit(model, blocks(X, 3), y, sample_weight=weight)
    assert "100%" in capsys.readouterr().err
    alone = clone(model).fit(X, y, weight)
    assert abs(model.score(new, truth) - alone.score(new, truth)) < 0.02
    present = (weight > 0) & (y != 2)
    owned = np.bincount(model.apply(X[present]))
    assert owned.max() <= 250
    assert_allclose(model._fitted.model.sizes, 1.5 * owned, atol=1)
    if n_classes:
        assert_array_equal(model.classes_, [0, 1, 3])


@pytest.mark.slow
def test_a_local_model_survives_a_worker_lost_among_the_cells(client, monkeypatch):
    X, y = make_data(3000, 2)
    frame = dd.from_pandas(pd.DataFrame(X).assign(y=np.array(["no", "yes"])[y]), 4)
    rows, labels = frame[[0, 1, 2]], frame["y"]
    undisturbed = nbsgd.dask.fit(local_model(2), rows, labels)
    record, lost = Monitor.record, []

    def record_and_lose_a_worker(self, **values):
        if not lost:
            lost.append(next(iter(client.nthreads())))
            client.restart_workers(lost, timeout=120)  # the next test needs it back
        record(self, **values)

    monkeypatch.setattr(Monitor, "record", record_and_lose_a_worker)
    model = nbsgd.dask.fit(local_model(2), rows, labels)
    assert lost[0] not in client.nthreads()
    assert_array_equal(model.decision_function(X), undisturbed.decision_function(X))
    assert_array_equal(nbsgd.dask.predict(model, rows).compute(), model.predict(X))


def test_a_lost_worker_changes_nothing(client, monkeypatch):
    X, y = make_data(1200, 2)
    model = make_model("log_loss", kernel="laplacian", budget=20)
    undisturbed = nbsgd.dask.fit(clone(model), blocks(X), y)
    sweep, lost = ClusterSums.sweep, []

    def sweep_and_lose_a_worker(self, *arguments):
        if self.n_visited and not lost:
            lost.append(self.partitions._parts[0].worker)
            pid = client.run(os.getpid, workers=lost)[lost[0]]
            os.kill(pid, signal.SIGKILL)  # a worker of this module's own cluster
        return sweep(self, *arguments)

    monkeypatch.setattr(ClusterSums, "sweep", sweep_and_lose_a_worker)
    nbsgd.dask.fit(model, blocks(X), y)
    assert lost[0] not in client.nthreads()
    assert_same_model(model, undisturbed)
