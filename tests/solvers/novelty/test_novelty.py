"""The budgeted one-class SVM flags a share nu, follows drift, and nears the optimum."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import OneClassSVM

from nbsgd import NBSGDOneClassSVM

METHODS = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def make(nu=0.1, **params):
    return NBSGDOneClassSVM(nu, **{"random_state": 0, "budget": 64} | params)


def rows(n_rows, seed=0):
    """Two clusters, one of them skewed."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return np.where(rng.random((n_rows, 1)) < 0.3, 3 + np.exp(X / 2), X)


def flagged(model, X):
    return np.mean(model.predict(X) == -1)


@METHODS
@pytest.mark.parametrize("nu", [0.01, 0.1, 0.5])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
def test_a_share_nu_of_new_rows_is_flagged(method, nu, kernel):
    model = getattr(make(nu, kernel=kernel), method)(rows(7000))
    error = np.sqrt(nu * (1 - nu) / max(20 / nu, 667))  # of a quantile of so many rows
    assert flagged(model, rows(20_000, 1)) == pytest.approx(nu, abs=3 * error)
    assert model.support_vectors_.shape[0] <= 64


def test_the_share_holds_for_an_indefinite_kernel():
    model = make(kernel="poly", coef0=-1).fit(rows(3000))
    assert flagged(model, rows(5000, 1)) == pytest.approx(0.1, abs=0.03)


def test_the_share_holds_where_a_row_is_near_only_itself():
    X = sparse.random(5000, 3000, 0.01, "csr", random_state=np.random.default_rng(0))
    model = make().partial_fit(X[:3000])
    assert sparse.issparse(model.support_vectors_)
    assert flagged(model, X[3000:]) == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("nu", [0.05, 0.5])
def test_a_fit_nears_the_optimum_of_libsvm(nu):
    X = rows(3000)

    def objective(model, total):
        vectors, coef = model.support_vectors_, model.dual_coef_[0] / total
        scores = rbf_kernel(X, vectors, gamma=0.1) @ coef
        norm = coef @ rbf_kernel(vectors, gamma=0.1) @ coef
        return norm / 2 - np.sort(scores)[: int(nu * len(X))].mean()

    best = objective(OneClassSVM(nu=nu, gamma=0.1).fit(X), nu * len(X))
    assert best <= objective(make(nu, gamma=0.1).fit(X), 1) < 0.95 * best


def test_the_methods_agree_with_the_attributes():
    X, model = rows(500), make()
    labels = model.fit_predict(X)
    kernel = rbf_kernel(X, model.support_vectors_, gamma=model.gamma_)
    scores = kernel @ model.dual_coef_[0]
    assert_allclose(model.score_samples(X), scores)
    assert_allclose(model.decision_function(X), scores - model.offset_, atol=1e-12)
    assert_array_equal(labels, np.where(scores >= model.offset_, 1, -1))
    model.offset_ = 2
    assert flagged(model, X) == 1


@METHODS
def test_nu_is_a_share_of_the_weight(method):
    X, new = rows(8000), rows(20_000, 1)
    weight, new_weight = (np.where(each[:, 0] > 2, 10.0, 1.0) for each in (X, new))
    model = getattr(make(0.3), method)(X, sample_weight=weight)
    share = np.average(model.predict(new) == -1, weights=new_weight)
    assert share == pytest.approx(0.3, abs=0.07)


@METHODS
@pytest.mark.parametrize("factor", [1e-4, 1, 1e4])
def test_a_stream_follows_a_change_of_place_and_scale(method, factor):
    model = getattr(make(window=1000), method)(rows(5000))
    later = factor * rows(9000, 1) + 20 * max(factor, 1)
    assert flagged(model, later) == 1
    model.partial_fit(later[:2000])
    assert flagged(model, later[2000:]) == pytest.approx(0.1, abs=0.05)
    assert flagged(model, rows(500, 2)) == 1
    assert 0.4 < model.gamma_ * later.var(axis=0).sum() < 2.5


@pytest.mark.parametrize("start", [0, 2500])
@pytest.mark.filterwarnings("ignore:The spread")
def test_a_burst_of_wild_rows_does_not_spoil_the_model(start):
    X = rows(3000)
    X[start : start + 10, 0] = -1e9
    model = make().partial_fit(X)
    assert 0.4 < model.gamma_ * rows(3000).var(axis=0).sum() < 2.5
    assert flagged(model, rows(5000, 1)) == pytest.approx(0.1, abs=0.04)
    assert flagged(model, rows(100, 1) - 10) == 1


def test_chunks_pickles_and_rows_without_weight_do_not_change_a_stream():
    X = rows(700)
    whole, cut = make(window=300).partial_fit(X), make(window=300)
    for chunk in np.split(X, [*range(1, 30), 31, 100, 333, 334]):
        cut = pickle.loads(pickle.dumps(cut.partial_fit(chunk)))
    padded = make(window=300)
    padded.partial_fit(X.repeat(2, axis=0), sample_weight=np.arange(1400) % 2)
    for model in (cut, padded):
        assert_array_equal(model.decision_function(X), whole.decision_function(X))


@METHODS
@pytest.mark.parametrize("n_rows", [1, 2, 3, 100])
@pytest.mark.filterwarnings("ignore:All columns")
def test_copies_of_one_row_are_inside_and_others_outside(method, n_rows):
    model = getattr(make(), method)(np.full((n_rows, 2), 0.3))
    assert model.predict([[0.3, 0.3], [0.3, 0.4]]).tolist() == [1, -1]


@METHODS
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_weights_unit_does_not_matter(method, unit):
    X, new = rows(1000), rows(100, 1)
    plain = getattr(make(), method)(X).decision_function(new)
    model = getattr(make(), method)(X, sample_weight=np.full(1000, unit))
    assert_allclose(model.decision_function(new), plain, atol=0.01)


def test_arguments_can_change_between_chunks():
    model = make().partial_fit(rows(3000))
    model.set_params(nu=0.4, budget=10, kernel="laplacian", window=1500)
    model.partial_fit(rows(200, 1))
    assert model.support_vectors_.shape[0] <= 10
    assert flagged(model, rows(5000, 2)) == pytest.approx(0.4, abs=0.07)


def test_a_chunk_that_overflows_is_refused_at_once():
    X = rows(1000)
    model = make(kernel="poly", degree=9).partial_fit(X)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="poly kernel overflows"):
        model.partial_fit(1e30 * X[:1])
    assert pickle.dumps(model) == before


def test_a_stream_warns_once_of_unscaled_columns():
    with pytest.warns(UserWarning, match="StandardScaler") as caught:
        make(window=200).partial_fit(rows(1000) * [1, 1, 1e5, 1])
    assert len(caught) == 1


def test_threads_that_learn_and_predict_lose_no_rows():
    X, shared, alone = rows(50), make(), make()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: shared.partial_fit(X).predict(X), range(40)))
    alone.partial_fit(np.tile(X, (40, 1)))
    assert_array_equal(shared.decision_function(X), alone.decision_function(X))


def test_a_callback_stops_a_fit_that_still_gets_its_offset():
    records = []
    model = make().fit(rows(9000), callback=lambda r: records.append(r) or True)
    assert len(records) == 1
    assert flagged(model, rows(5000, 1)) == pytest.approx(0.1, abs=0.03)
