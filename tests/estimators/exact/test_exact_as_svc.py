"""ScreenedSVC and ScreenedSVR beside the estimators that they replace."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.svm import SVC, SVR

import nbsgd
from nbsgd import ScreenedSVC, ScreenedSVR

from exact_oracle import classification, dense, gram, regression

KERNELS = [{"kernel": "rbf"}, {"kernel": "linear"}, {"kernel": "poly", "coef0": 1}]
ATTRIBUTES = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_"]


def function(A, B):
    return gram(A, Z=B)


@pytest.mark.parametrize("options", KERNELS)
@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_scores_are_those_of_svc(options, n_classes, weighted):
    X, y = classification(n_classes=n_classes)
    weight = np.random.default_rng(0).uniform(0.2, 3, len(y)) if weighted else None
    options = {**options, "tol": 1e-5, "class_weight": {0: 2} if weighted else None}
    new = classification(seed=1)[0]
    ours, theirs = (kind(**options).fit(X, y, weight) for kind in (ScreenedSVC, SVC))
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        assert_allclose(
            ours.decision_function(new), theirs.decision_function(new), atol=1e-2
        )
    assert_array_equal(ours.predict(new), theirs.predict(new))


@pytest.mark.parametrize("options", KERNELS)
@pytest.mark.parametrize("weighted", [False, True])
def test_predictions_are_those_of_svr(options, weighted):
    X, y = regression()
    weight = np.random.default_rng(0).uniform(0.2, 3, len(y)) if weighted else None
    ours, theirs = (
        kind(tol=1e-5, **options).fit(X, y, weight) for kind in (ScreenedSVR, SVR)
    )
    new = regression(seed=1)[0]
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-2)


@pytest.mark.parametrize("n_classes", [None, 2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_attributes_are_those_of_scikit_learn(n_classes, kernel, storage):
    X, y = classification(80, n_classes=n_classes) if n_classes else regression(80)
    kinds = (ScreenedSVC, SVC) if n_classes else (ScreenedSVR, SVR)
    ours, theirs = (kind(kernel=kernel, tol=1e-8).fit(storage(X), y) for kind in kinds)
    assert hasattr(ours, "coef_") == (kernel == "linear")
    for name in ATTRIBUTES + ["coef_"] * (kernel == "linear"):
        value, expected = getattr(ours, name), getattr(theirs, name)
        if name == "n_support_" and not n_classes:  # 1.6 counts sparse entries instead
            expected = np.array([len(theirs.support_)], expected.dtype)
        assert sparse.issparse(value) == sparse.issparse(expected), name
        assert (value.shape, value.dtype) == (expected.shape, expected.dtype), name
        assert_allclose(dense(value), dense(expected), atol=1e-3, err_msg=name)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert (ours.shape_fit_, ours.fit_status_) == (theirs.shape_fit_, 0)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_supplied_kernels_give_the_built_in_answer(n_classes):
    X, y = classification(n_classes=n_classes)
    new = classification(50, seed=1)[0]
    options = {"tol": 1e-7, "decision_function_shape": "ovo"}
    expected = ScreenedSVC(gamma=0.2, **options).fit(X, y).decision_function(new)
    called = ScreenedSVC(kernel=function, **options).fit(X, y)
    assert_allclose(called.decision_function(new), expected, atol=1e-5)
    for storage in (np.asarray, sparse.csr_array):
        model = ScreenedSVC(kernel="precomputed", **options).fit(storage(gram(X)), y)
        scores = model.decision_function(storage(gram(new, Z=X)))
        assert_allclose(scores, expected, atol=1e-5)


def test_ties_are_broken_as_in_svc():
    X, y = classification(n_classes=4, noise=5)
    new = 3 * classification(2000, seed=1)[0]
    labels = []
    for break_ties in (False, True):
        options = {"kernel": "linear", "tol": 1e-8, "break_ties": break_ties}
        ours, theirs = (kind(**options).fit(X, y) for kind in (ScreenedSVC, SVC))
        labels.append(ours.predict(new))
        assert_array_equal(labels[-1], theirs.predict(new))
    assert (labels[0] != labels[1]).any()


def test_weights_repeat_and_remove_rows():
    X, y = classification(n_classes=3)
    counts = np.random.default_rng(0).integers(0, 3, len(y)) * (y != 1)
    options = {"gamma": 0.2, "tol": 1e-8, "class_weight": "balanced"}
    weighted = ScreenedSVC(**options).fit(X, y, counts)
    repeated = ScreenedSVC(**options).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(
        weighted.decision_function(X), repeated.decision_function(X), atol=1e-6
    )
    assert weighted.classes_.tolist() == [0, 2]
    assert_array_equal(X[weighted.support_], weighted.support_vectors_)


def test_class_of_weight_zero_is_absent():
    X, y = classification(n_classes=3)
    model = ScreenedSVC(class_weight={0: 0, 1: 2, 2: 1}).fit(X, y)
    assert model.classes_.tolist() == [1, 2]
    assert model.class_weight_.tolist() == [2, 1]


def test_replaced_attribute_is_used_or_refused():
    X, y = classification()
    model = ScreenedSVC().fit(X, y)
    scores = model.decision_function(X)
    model.intercept_ = model.intercept_ + 1
    assert_allclose(model.decision_function(X) - scores, 1, rtol=1e-12)
    model.support_vectors_ = model.support_vectors_[:5]
    with pytest.raises(ValueError, match="support_vectors_ has shape"):
        model.predict(X)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_saved_model_scores_and_goes_on_alike(kernel, storage, tmp_path):
    X, y = classification(n_classes=3)
    X = storage(gram(X) if kernel == "precomputed" else X)
    model = ScreenedSVC(kernel=kernel, warm_start=True).fit(X, y)
    model.save(tmp_path / "model.npz")
    copies = [nbsgd.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))]
    scores = model.decision_function(X)
    model.set_params(C=2).fit(X, y)
    for copy in copies:
        assert_array_equal(copy.decision_function(X), scores)
        copy.set_params(C=2).fit(X, y)
        assert_array_equal(dense(copy.dual_coef_), dense(model.dual_coef_))


def test_kernel_function_is_pickled_but_not_saved(tmp_path):
    X, y = regression()
    model = ScreenedSVR(kernel=function).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    with pytest.raises(TypeError, match="pickle"):
        model.save(tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "cosine"}, "kernel must be"),
        ({"kernel": "precomputed"}, "square matrix"),
        ({"kernel": lambda A, B: A}, "one value for each row"),
        ({"kernel": lambda A, B: A @ B.T * np.nan}, "kernel contains NaN"),
        ({"kernel": "poly", "coef0": -1, "screening": "dome"}, "not safe"),
        ({"screening": "strong"}, "screening must be"),
        ({"break_ties": True, "decision_function_shape": "ovo"}, "break_ties"),
        ({"cache_size": 1e12}, "needs .* GB"),
        ({"C": 1e300}, "overflows"),
        ({"max_iter": -2}, "max_iter"),
    ],
)
def test_refusal_leaves_the_model_as_it_was(options, message):
    X, y = classification(50)
    model = ScreenedSVC().fit(X, y)
    coef = model.dual_coef_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y)
    assert_array_equal(model.dual_coef_, coef)


@pytest.mark.parametrize("kinds", [(ScreenedSVC, SVC), (ScreenedSVR, SVR)])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "sigmoid", "gamma": 0.02, "coef0": -0.5},
        {"gamma": 0},
        {"gamma": 0.0, "kernel": "poly", "coef0": 1},
        {"C": np.inf, "gamma": 1},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("error")
def test_limits_and_the_sigmoid_are_those_of_scikit_learn(kinds, options, tmp_path):
    X, y = classification(61)
    ours, theirs = (kind(tol=1e-6, **options).fit(X, y) for kind in kinds)
    ours.save(tmp_path / "model.npz")
    ours = nbsgd.load(tmp_path / "model.npz")
    method = "predict" if kinds[1] is SVR else "decision_function"
    found = getattr(ours, method)(sparse.csr_array(X))
    assert_allclose(found, getattr(theirs, method)(X), atol=1e-3)
    assert np.isinf(ours.dual_gap_) == ("sigmoid" in options.values())


def test_a_hard_margin_that_does_not_exist_is_reported():
    with pytest.warns(UserWarning, match="C=inf"):
        ScreenedSVC(C=np.inf, kernel="linear").fit([[0], [1], [2]], [0, 1, 0])


@pytest.mark.filterwarnings("error")
def test_only_an_indefinite_kernel_gets_a_warning_and_no_gap():
    X, y = classification(100)
    model = ScreenedSVC(kernel="precomputed")
    assert model.fit((X @ X.T).astype(np.float32), y).dual_gap_ < 1
    with pytest.warns(UserWarning, match="indefinite"):
        assert model.fit(np.tanh(X @ X.T - 1), y).dual_gap_ == np.inf
    with pytest.warns(UserWarning, match="indefinite"):
        model.set_params(kernel=lambda A, B: -A @ B.T).fit(X, y)
    assert np.isinf(model.history_["gap"]).all()


def shared_letters(first, second):
    return [[len(set(one) & set(two)) for two in second] for one in first]


@pytest.mark.parametrize(
    "model",
    [ScreenedSVC(probability=True), nbsgd.ScreenedSVCCV(Cs=[1], cv=2), ScreenedSVR()],
)
@pytest.mark.parametrize("form", [list, lambda words: [set(word) for word in words]])
def test_a_kernel_function_reads_rows_that_are_not_numbers(model, form, tmp_path):
    words = form(["aa", "ab", "abc", "ca", "xy", "yz", "xyz", "zb"])
    y, new = [0] * 4 + [1] * 4, form(["cab", "zzy"])
    model.set_params(kernel="precomputed").fit(shared_letters(words, words), y)
    expected = model.predict(shared_letters(new, words))
    model.set_params(kernel=shared_letters).fit(words, y)
    words.clear()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), expected)
    with pytest.raises(TypeError, match="pickle"):
        model.set_params(kernel="rbf").save(tmp_path / "model.npz")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model", [ScreenedSVR(), nbsgd.ScreenedSVRCV(Cs=[1], cv=2), nbsgd.svm.NuSVR()]
)
def test_normalize_y_makes_the_unit_irrelevant(model):
    X, y = regression(100)
    y, weight = (y - y.mean()) / y.std(), np.full(len(y), 2)
    expected = (
        model.set_params(normalize_y=False, tol=1e-6).fit(X, y, weight).predict(X)
    )
    with pytest.warns(UserWarning, match="dwarfs C.*normalize_y"):
        model.fit(X, 1e5 * y)
    model.set_params(normalize_y=True).fit(X, 1e5 * y + 1e6, weight)
    assert_allclose((model.predict(X) - 1e6) / 1e5, expected, atol=1e-4)
    assert_allclose(model.fit(X, np.full(len(y), 0.1)).predict(X), 0.1)


def test_a_warm_start_finds_its_solution_in_the_user_s_unit():
    X, y = regression(100)
    model = ScreenedSVR(normalize_y=True, warm_start=True).fit(X, 1e4 * y)
    assert model.n_iter_ > 10 * model.fit(X, 1e4 * y).n_iter_
