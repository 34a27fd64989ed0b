"""NuSVC, NuSVR and OneClassSVM beside scikit-learn's."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import nbsgd
from nbsgd import svm

from exact_oracle import (
    all_coefficients,
    classification,
    dense,
    embedded,
    gram,
    regression,
)

DATA = {
    "NuSVC": classification(150),
    "NuSVR": regression(150),
    "OneClassSVM": (1 + classification(150)[0], None),
}
each_kind = pytest.mark.parametrize("name", DATA)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def test_the_module_has_all_of_scikit_learn_s_names():
    assert set(svm.__all__) == set(theirs.__all__)
    for name in ("LinearSVC", "LinearSVR", "l1_min_c"):
        assert getattr(svm, name) is getattr(theirs, name)


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_the_drop_in_classes_keep_their_names(name, tmp_path):
    pipeline = make_pipeline(getattr(svm, name)())
    pipeline.set_params(**{f"{name.lower()}__C": 3})
    model = pipeline.fit(*classification(40))[0]
    model.save(tmp_path / "model.npz")
    for twin in (nbsgd.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert repr(twin) == f"{name}(C=3)"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("nu", [0.03, 0.3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_on_the_margin_are_inliers(dtype, nu, seed):
    """With few distinct rows, each one on the margin is a large share of them all."""
    X = np.random.default_rng(seed).integers(3, size=(500, 3)).astype(dtype)
    model = svm.OneClassSVM(nu=nu).fit(X)
    labels = model.predict(X)
    assert (labels[all_coefficients(model).ravel() < 1] == 1).all()
    assert np.mean(labels < 0) <= nu
    for same in (X.astype("f4"), X.astype("f8"), sparse.csr_array(X)):
        assert_array_equal(model.predict(same), labels)


@pytest.mark.parametrize(("nu", "weight"), [(1e-5, 1), (1e-12, 1), (1e-3, 1e-6)])
def test_every_nu_below_one_row_has_the_same_region(nu, weight):
    X = classification(200)[0]
    model = svm.OneClassSVM(nu=nu).fit(X, sample_weight=np.full(200, weight))
    other = theirs.OneClassSVM(nu=1e-3, tol=1e-9).fit(X)
    ours, right = (m.score_samples(2 * X) / m.offset_ for m in (model, other))
    assert_allclose(ours, right, atol=0.01)


@pytest.mark.parametrize("name", ["SVC", "SVR", *DATA])
def test_scikit_learn_s_arguments_are_taken_with_their_defaults(name):
    ours = getattr(svm, name)().get_params()
    for key, value in inspect.signature(getattr(theirs, name)).parameters.items():
        assert ours[key] == value.default or key in ("cache_size", "probability")


@each_kind
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("weighted", [False, True])
def test_models_are_those_of_scikit_learn(name, kernel, weighted):
    X, y = DATA[name]
    weight = np.random.default_rng(0).uniform(0.2, 3, len(X)) if weighted else None
    options = {"nu": 0.43, "kernel": kernel, "tol": 1e-7}
    ours, other = (getattr(m, name)(**options).fit(X, y, weight) for m in (svm, theirs))
    assert_allclose(scores(ours, X + 0.1), scores(other, X + 0.1), atol=1e-3)
    assert ours.fit_status_ == 0 <= ours.dual_gap_ < 1e-4
    if kernel == "rbf":
        for key in ("support_", "n_support_", "dual_coef_", "intercept_"):
            assert_allclose(getattr(ours, key), getattr(other, key), atol=1e-3)
    if name == "OneClassSVM":
        assert_allclose(ours.score_samples(X), other.score_samples(X), atol=1e-3)
        assert_allclose(ours.offset_, other.offset_, atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_rows", [60, 200, 1300])  # the last needs many working sets
def test_many_classes_are_those_of_scikit_learn(kernel, weighted, n_rows):
    X, y = classification(n_rows, 12, 4, noise=1)
    weight = np.random.default_rng(0).uniform(0.5, 2, n_rows) if weighted else None
    options = {"nu": 0.61, "kernel": kernel, "tol": 1e-5, "coef0": 1}
    ours, other = (
        module.NuSVC(decision_function_shape="ovo", **options).fit(X, y, weight)
        for module in (svm, theirs)
    )
    assert_allclose(ours.decision_function(X), other.decision_function(X), atol=2e-3)
    assert ours.fit_status_ == 0 <= ours.dual_gap_ < 1e-2


def test_many_classes_go_on_from_a_fit_that_was_cut_short():
    X, y = classification(300, n_classes=5, noise=2)
    one, three = (svm.NuSVC(nu=0.43, n_threads=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)
    with pytest.warns(ConvergenceWarning):
        model = svm.NuSVC(nu=0.43, max_iter=5, warm_start=True).fit(X, y)
    assert_array_equal(model.n_iter_, 5)
    assert one.dual_gap_ < model.dual_gap_ < np.inf
    model.set_params(max_iter=-1, decision_function_shape="ovo").fit(X, y)
    one.set_params(decision_function_shape="ovo")
    assert_allclose(scores(model, X), scores(one, X), atol=0.01)
    assert model.fit(X, y).n_iter_.sum() < one.n_iter_.sum() / 10


def test_pairs_without_a_margin_or_a_feasible_nu_are_solved_as_if_alone():
    X, y = classification(150, 2, 3, noise=4)
    for options, message in [
        ({"nu": 0.01, "kernel": "linear"}, "overlap too much"),
        ({"nu": 0.7, "class_weight": {0: 50}}, "class_weight leaves only"),
    ]:
        model = svm.NuSVC(gamma=1, tol=1e-5, decision_function_shape="ovo", **options)
        with pytest.warns(UserWarning, match=message):
            together = scores(model.fit(X, y), X)[:, 0]
        with pytest.warns(UserWarning, match=message):
            alone = scores(model.fit(X[y < 2], y[y < 2]), X)
        assert_allclose(together, -alone, atol=0.01)


def test_pairs_of_long_rows_start_from_samples(monkeypatch):
    monkeypatch.setattr("nbsgd._solvers.dual.nu._MIN_SAMPLED", 0)
    X, y = embedded(2400, 3)
    options = {"nu": 0.4, "tol": 1e-5, "decision_function_shape": "ovo"}
    ours, other = (module.NuSVC(**options).fit(X, y) for module in (svm, theirs))
    assert_allclose(scores(ours, X[:50]), scores(other, X[:50]), atol=2e-3)


def test_a_margin_that_no_free_row_pins_is_libsvm_s():
    X, y = [[0.0], [1], [2], [3.5], [5], [6], [8], [9]], [0] * 4 + [1] * 4
    ours, other = (module.NuSVC(kernel="linear").fit(X, y) for module in (svm, theirs))
    assert_allclose(ours.decision_function(X), other.decision_function(X), atol=1e-6)


@each_kind
@pytest.mark.parametrize("nu", [0.2, 0.6])
def test_nu_is_the_share_of_the_coefficients(name, nu):
    X, y = DATA[name]
    coef = np.abs(all_coefficients(getattr(svm, name)(nu=nu).fit(X, y)))
    assert coef.mean() / coef.max() == pytest.approx(nu, rel=1e-4)


def test_a_large_pair_starts_from_samples_and_meets_nu():
    X, y = classification(8000, 2, noise=0.1)
    model = svm.NuSVC(nu=0.12).fit(X, y)
    margins = (2 * y - 1) * model.decision_function(X)
    assert np.mean(margins < 1 - 1e-3) <= 0.12 <= np.mean(margins < 1 + 1e-3)
    assert (np.diff(model.history_["step"]) >= 0).all()
    assert model.history_["step"][-1] == model.n_iter_[0]


def test_an_infeasible_nu_is_refused_with_the_range():
    X, y = classification(90)[0], np.arange(90) < 15
    with pytest.raises(ValueError, match=r"infeasible.*\(0, 0.3333\]"):
        svm.NuSVC().fit(X, y)
    assert svm.NuSVC(nu=1 / 3).fit(X, y).fit_status_ == 0
    weight = np.where(y, 3, 0.6)
    balanced = svm.NuSVC(class_weight="balanced", tol=1e-7).fit(X, y)
    weighted = theirs.NuSVC(tol=1e-7).fit(X, y, weight)
    assert_allclose(scores(balanced, X), scores(weighted, X), atol=1e-3)


def test_class_weights_that_rule_nu_out_multiply_C():
    X, y = DATA["NuSVC"]
    C = svm.NuSVC(tol=1e-6).fit(X, y).dual_coef_.max()
    with pytest.warns(UserWarning, match="class_weight leaves only"):
        model = svm.NuSVC(class_weight={1: 50}, tol=1e-6).fit(X, y)
    expected = theirs.SVC(C=C, class_weight={1: 50}, tol=1e-6).fit(X, y)
    assert_allclose(scores(model, X), scores(expected, X), atol=1e-3)


def test_a_nu_below_the_overlap_gives_a_warning_and_a_sound_model():
    X, y = classification(100, 2, noise=1)
    with pytest.warns(UserWarning, match="overlap too much"):
        model = svm.NuSVC(nu=0.01, kernel="linear").fit(X, y)
    assert model.score(X, y) >= theirs.SVC(kernel="linear").fit(X, y).score(X, y) - 0.03


@pytest.mark.parametrize("name", ["NuSVR", "OneClassSVM"])
@pytest.mark.parametrize("nu", [1e-6, 1])
def test_the_ends_of_nu_and_constant_data(name, nu):
    X = DATA[name][0]
    for y in (X[:, 0], np.ones(len(X))):
        assert np.isfinite(scores(getattr(svm, name)(nu=nu).fit(X, y), X)).all()


@each_kind
def test_storage_threads_and_weights_change_nothing(name):
    X, y = DATA[name]
    options = {"gamma": 0.2, "tol": 1e-7, "nu": 0.43}
    kind, counts = getattr(svm, name), np.arange(len(X)) % 3 * 2
    weighted = kind(**options).fit(sparse.csr_array(X), y, counts)
    assert_array_equal(dense(weighted.support_vectors_), X[weighted.support_])
    rows = X.repeat(counts, 0), None if y is None else y.repeat(counts)
    assert_allclose(
        scores(weighted, X), scores(kind(**options).fit(*rows), X), atol=1e-4
    )
    given = kind(kernel="precomputed", **options).fit(gram(X), y, counts)
    assert_allclose(scores(weighted, X), scores(given, gram(X)), atol=1e-4)
    rows = np.tile(X, (3, 1)), None if y is None else np.tile(y, 3)
    assert_array_equal(*(kind(n_threads=n).fit(*rows).dual_coef_ for n in (1, 3)))


@each_kind
def test_a_fit_that_was_cut_short_is_saved_and_goes_on(name, tmp_path):
    X, y = DATA[name]
    with pytest.warns(ConvergenceWarning):
        model = getattr(svm, name)(nu=0.43, max_iter=20, warm_start=True).fit(X, y)
    assert (model.fit_status_, np.sum(model.n_iter_)) == (1, 20)
    model.save(tmp_path / "model.npz")
    expected = scores(getattr(svm, name)(nu=0.43).fit(X, y), X)
    for twin in (nbsgd.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(scores(twin, X), scores(model, X))
        twin.set_params(max_iter=-1).fit(X, y)
        assert_allclose(scores(twin, X), expected, atol=0.01)


@each_kind
@pytest.mark.parametrize("nu", [0, 1.1, "half", np.nan])
def test_a_bad_nu_is_refused(name, nu):
    with pytest.raises(ValueError, match="nu must be"):
        getattr(svm, name)(nu=nu).fit(*DATA[name])
