"""What the local estimators add to their cells' estimators."""

import threading
import time
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold
from sklearn.svm import SVC, SVR

import nbsgd
from nbsgd import LocalClassifier, LocalRegressor, NBSGDClassifier, ScreenedSVC
from nbsgd.svm import NuSVC

LABELS = np.array(["ant", "bee", "cow", "dog", "eel"])
SOFTMAX = NBSGDClassifier("log_loss", C=30, budget=12, refine=False)


def stripes(n_classes, n_rows=900, seed=0):
    """Wavy stripes, of which a small cell sees one to three."""
    X = np.random.default_rng(seed).uniform(0, [6, 2], (n_rows, 2))
    y = X[:, 0] + 0.3 * np.sin(3 * X[:, 1])
    if not n_classes:
        return X, np.sin(2 * y)
    edges = [2.5, 2.9, 3.3, 4.5][: n_classes - 1]
    return X, LABELS[np.digitize(y, edges)]


def local(estimator=None, kind=LocalClassifier, **params):
    return kind(estimator, **{"cell_size": 120, "random_state": 0} | params)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_each_cell_is_libsvm_s_model_of_its_rows(n_classes):
    (X, y), (new, _) = stripes(n_classes), stripes(n_classes, 300, seed=1)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    kind, exact, peer = (LocalRegressor, nbsgd.ScreenedSVR, SVR)
    if n_classes:
        kind, exact, peer = (LocalClassifier, ScreenedSVC, SVC)
    settings = {"C": 5, "gamma": 2, "tol": 1e-8}
    model = local(exact(**settings), kind, overlap=0).fit(X, y, weight)
    cells, new_cells, predicted = model.apply(X), model.apply(new), model.predict(new)
    assert model.n_cells_ == len(model.estimators_) == cells.max() + 1 > 7
    for cell in set(new_cells):
        own, asked = cells == cell, new_cells == cell
        if len(set(y[own])) == 1:
            assert isinstance(model.estimators_[cell], DummyClassifier)
            assert set(predicted[asked]) == set(y[own])
            continue
        expected = peer(**settings).fit(X[own], y[own], weight[own])
        if n_classes:
            expected.set_params(break_ties=True)
            assert_array_equal(predicted[asked], expected.predict(new[asked]))
        else:
            assert_allclose(predicted[asked], expected.predict(new[asked]), atol=1e-4)


@pytest.mark.parametrize(
    "estimator", [None, SOFTMAX, ScreenedSVC(class_weight="balanced")], ids=repr
)
def test_small_data_gives_the_estimator_s_own_model(estimator):
    X, y = stripes(5, 150)
    weight = np.arange(150) % 5  # 120 rows are present
    own = clone(ScreenedSVC(gamma="variance") if estimator is None else estimator)
    own.set_params(random_state=0).fit(X, y, weight)
    model = local(estimator).fit(X, y, weight)
    assert model.n_cells_ == 1
    for method in ("predict", "decision_function", "predict_proba"):
        assert hasattr(model, method) == hasattr(own, method)
        if hasattr(own, method):
            assert_array_equal(getattr(model, method)(X), getattr(own, method)(X))


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "estimator",
    [
        ScreenedSVC(C=30, decision_function_shape="ovo"),
        NuSVC(nu=0.1, probability=True),  # infeasible in some cells as it is
        SOFTMAX,
    ],
    ids=repr,
)
def test_every_class_has_a_column_in_every_cell(estimator, n_classes, tmp_path):
    model = local(estimator).fit(*stripes(n_classes))
    assert {len(cell.classes_) for cell in model.estimators_} >= {1, 2}
    model.save(tmp_path / "model.npz")
    model = nbsgd.load(tmp_path / "model.npz")
    X, y = stripes(n_classes, 400, seed=1)
    scores, predicted = model.decision_function(X), model.predict(X)
    scores = np.column_stack([-scores, scores]) if n_classes == 2 else scores
    assert np.mean(predicted == y) > 0.9
    assert_array_equal(model.classes_[scores.argmax(axis=1)], predicted)
    for label, column in zip(model.classes_, scores.T, strict=True):
        assert roc_auc_score(y == label, column) > 0.98  # cells share one scale
    if hasattr(estimator, "predict_proba"):
        probabilities = model.predict_proba(X)
        assert_allclose(probabilities.sum(axis=1), 1)
        assert_allclose(np.exp(model.predict_log_proba(X)), probabilities)
        # Platt scaling may contradict `predict`, but not the cell's probabilities.
        likeliest, cells = model.classes_[probabilities.argmax(axis=1)], model.apply(X)
        for index in set(cells):
            cell, rows = model.estimators_[index], cells == index
            own = cell.predict_proba(X[rows]).argmax(axis=1)
            assert_array_equal(likeliest[rows], cell.classes_[own])
        assert np.mean(likeliest == y) > 0.9
        assert probabilities.min() > 0


def test_class_weights_are_those_of_all_rows():
    X, y = stripes(5)
    model = local(ScreenedSVC(class_weight="balanced")).fit(X, y)
    for cell in model.estimators_:
        if isinstance(cell, ScreenedSVC):
            expected = [len(y) / (5 * np.sum(y == label)) for label in cell.classes_]
            assert_allclose(cell.class_weight_, expected)
    model = local(ScreenedSVC(class_weight={"bee": 0})).fit(X, y)
    assert "bee" not in {*model.classes_, *model.predict(X)}


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_cell_too_small_for_its_folds_is_still_tuned(n_classes):
    X, y = stripes(n_classes, 60)
    search = nbsgd.ScreenedSVCCV if n_classes else nbsgd.ScreenedSVRCV
    kind = LocalClassifier if n_classes else LocalRegressor
    model = local(search(Cs=[10, 100], cv=4), kind, cell_size=7)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert model.fit(X, y).score(X, y) > 0.9
    assert all("cells warned" in str(each.message) for each in caught)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_heap_of_identical_rows_gets_its_majority_or_median(n_classes):
    X, y = stripes(n_classes, 200)
    heap = np.random.default_rng(0).exponential(size=50_000)
    heap = LABELS[(heap > 0.5).astype(int)] if n_classes else heap
    model = local(kind=LocalClassifier if n_classes else LocalRegressor)
    model.fit(np.vstack([X, np.ones((len(heap), 2))]), np.concatenate([y, heap]))
    [predicted] = model.predict([[1, 1]])
    assert predicted == ("bee" if n_classes else pytest.approx(np.log(2), abs=0.05))


@pytest.mark.parametrize("n_threads", [1, 2])
def test_many_cells_give_one_warning_at_the_user_s_line(n_threads):
    X, y = stripes(0)
    model = local(nbsgd.ScreenedSVR(max_iter=2), LocalRegressor, n_threads=n_threads)
    with pytest.warns(ConvergenceWarning, match=r"(\d+) of \1 cells.*gap") as caught:
        model.fit(X, y)
    assert [each.filename for each in caught] == [__file__]


def test_the_callback_and_the_bar_count_cells(capsys):
    X, y = stripes(2)
    records = []
    whole = local(verbose=True).fit(X, y, callback=records.append)
    assert [record["step"] for record in records] == [*range(1, whole.n_cells_ + 1)]
    assert "100%" in capsys.readouterr().err
    stopped = local(n_threads=1).fit(X, y, callback=lambda record: True)
    assert sum(isinstance(cell, ScreenedSVC) for cell in stopped.estimators_) <= 1
    assert 0.8 < stopped.score(X, y) < whole.score(X, y)


def test_a_failure_in_one_cell_ends_the_search_of_another():
    """Ctrl-C takes the same way, and must not wait for hundreds of folds."""
    begun, folds = threading.Event(), []

    def scoring(model, X, y):
        if len(X) > 30:  # the large cell
            begun.wait(60)
            raise KeyboardInterrupt
        folds.append(len(X))
        begun.set()
        return 0.0

    X = np.r_[np.linspace(0, 1, 100), np.linspace(9, 10, 50)][:, None]
    search = nbsgd.ScreenedSVRCV(Cs=1, gammas=np.ones(2000), cv=2, scoring=scoring)
    model = local(search, LocalRegressor, overlap=0, n_threads=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, np.sin(X[:, 0]))
    assert 0 < len(folds) < 2000


def test_ctrl_c_while_a_thread_starts_leaves_none_behind(monkeypatch):
    start, run = threading.Thread.start, threading.Thread.run

    def start_and_be_interrupted(thread):
        start(thread)
        raise KeyboardInterrupt

    def run_late(thread):
        time.sleep(0.02)
        run(thread)

    before = set(threading.enumerate())
    monkeypatch.setattr(threading.Thread, "start", start_and_be_interrupted)
    monkeypatch.setattr(threading.Thread, "run", run_late)
    with pytest.raises(KeyboardInterrupt):
        local(n_threads=2).fit(*stripes(2))
    assert set(threading.enumerate()) <= before


@pytest.mark.resources
def test_a_memory_map_is_never_copied_whole(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (40_000, 250))
    X[:, :2] = stripes(2, 40_000)[0]
    y = X[:, 0] > 0.05
    tracemalloc.start()
    model = local(ScreenedSVC(gamma=1.0, cache_size=1), cell_size=2000).fit(X, y)
    assert model.score(X, y) > 0.99
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * X.nbytes


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVC(), "nbsgd's classifiers"),
        (ScreenedSVC, "nbsgd's classifiers"),
        (nbsgd.ScreenedSVR(), "nbsgd's classifiers"),
        (ScreenedSVC(kernel="precomputed"), "precomputed"),
        (nbsgd.ScreenedSVCCV(cv=list(KFold().split(range(9)))), "list of folds"),
        (nbsgd.ScreenedSVCCV(cv=GroupKFold(3)), "get no groups"),
        (ScreenedSVC(tol=-1), "tol"),
        (NBSGDClassifier(budget=0), "budget"),
    ],
)
def test_a_bad_estimator_is_refused_even_if_no_cell_would_use_it(estimator, message):
    with pytest.raises(ValueError, match=message):
        local(estimator, cell_size=1, overlap=0).fit([[0], [1]], [0, 1])


def test_the_fitted_cells_decide_whether_there_are_probabilities():
    X = np.random.default_rng(0).normal(size=(80, 2))
    model = LocalClassifier(ScreenedSVC(), cell_size=40).fit(X, X[:, 0] > 0)
    assert not hasattr(model.set_params(estimator__probability=True), "predict_proba")
    assert model.fit(X, X[:, 0] > 0).predict_proba(X).shape == (80, 2)
