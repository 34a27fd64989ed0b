"""Bad input gets an error that names it, and a fitted model stays as it was."""

import copy
import pickle
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from subjects import (
    ALL,
    BUDGETED,
    CLASSIFIERS,
    ESTIMATORS,
    PATH,
    SUPERVISED,
    WITH_KERNEL,
    each,
    reference,
)


def poison(array, value):
    array = array.astype(float)
    array.flat[array.size // 2] = value
    return array


def malformed(X, part, index, value, kind=sparse.csr_matrix):
    X = kind(X)
    getattr(X, part)[index] = value
    return X


def shortened(X):
    X = sparse.csr_matrix(X)
    X.data = X.data[:-9]
    return X


BAD_ROWS = {
    "NaN": (lambda X: poison(X, np.nan), "X contains NaN"),
    "inf": (lambda X: poison(X, -np.inf), "X contains inf"),
    "sparse NaN": (lambda X: sparse.csr_array(poison(X, np.nan)), "X contains NaN"),
    "overflow": (lambda X: poison(X, 1e200), "too large"),
    "float32 overflow": (lambda X: poison(X, 1e30).astype("f4"), "too large"),
    "masked": (lambda X: np.ma.masked_greater(X, 1), "masked"),
    "no columns": (lambda X: X[:, :0], "0 feature"),
    "1-D": (lambda X: X[:, 0], "2-D"),
    "3-D": (lambda X: X[:, :, None], "2-D"),
    "text": (lambda X: np.full(X.shape, "a"), "real numbers"),
    "complex": (lambda X: X + 1j, "Complex"),
    "index too high": (lambda X: malformed(X, "indices", 7, 10**6), "malformed"),
    "negative index": (lambda X: malformed(X, "indices", 7, -1), "malformed"),
    "falling indptr": (lambda X: malformed(X, "indptr", 7, 0), "malformed"),
    "long indptr": (lambda X: malformed(X, "indptr", -1, 10**6), "malformed"),
    "short data": (shortened, "malformed"),
    "CSC": (lambda X: malformed(X, "indices", 7, 10**6, sparse.csc_array), "malformed"),
    "COO": (lambda X: malformed(X, "row", 7, 10**6, sparse.coo_array), "malformed"),
}
# The self-tuning estimators read raw tables: what is None here they accept.
TABLE_MESSAGES = {
    "NaN": None,
    "masked": None,
    "text": None,
    "float32 overflow": None,
    "inf": "column 0 contains inf",
    "sparse NaN": "sparse X must not contain NaN",
    "overflow": "column 0 contains 1e.200",
}
BAD_TARGETS = {
    "NaN": lambda y: poison(y, np.nan),
    "inf": lambda y: poison(y, np.inf),
    "short": lambda y: y[1:],
    "2-D": lambda y: np.column_stack([y, y]),
    "3-D": lambda y: np.column_stack([y, y])[:, None],
    "None": lambda y: None,
}
BAD_WEIGHTS = {
    "NaN": lambda ones: poison(ones, np.nan),
    "inf": lambda ones: poison(ones, np.inf),
    "negative": lambda ones: poison(ones, -1),
    "short": lambda ones: ones[1:],
    "2-D": lambda ones: np.column_stack([ones, ones]),
}
BAD_VALUES = [np.nan, -np.inf, -2, "nonsense", 1j, [[0.5, "a"]]]


@contextmanager
def refusing(subject, match):
    """Yield a fitted model, which must raise and afterwards score as before."""
    model = copy.deepcopy(reference(subject))
    with pytest.raises((ValueError, TypeError), match=match):
        yield model
    assert_array_equal(subject.scores(model), subject.scores(reference(subject)))


def learning_methods(subject):
    return ["fit", "partial_fit"] if subject.is_budgeted else ["fit"]


@each(ALL)
@pytest.mark.parametrize("fault", BAD_ROWS)
@pytest.mark.filterwarnings("ignore:X's column.*constant")
def test_bad_rows(subject, fault):
    X, y = subject.data()
    spoil, message = BAD_ROWS[fault]
    if subject.is_auto and not (message := TABLE_MESSAGES.get(fault, message)):
        assert np.isfinite(subject.scores(subject.fit(spoil(X)), spoil(X))).all()
        return
    for method in learning_methods(subject):
        with refusing(subject, message) as model:
            getattr(model, method)(spoil(X), y)
    with refusing(subject, message) as model:
        model.predict(spoil(X))


@each(SUPERVISED)
def test_bad_targets(subject):
    X, y = subject.data()
    for method in learning_methods(subject):
        for fault, spoil in BAD_TARGETS.items():
            if subject.is_budgeted and (fault, method) == ("2-D", "fit"):
                continue  # these take several columns
            with refusing(subject, r"\by\b") as model:
                getattr(model, method)(X, spoil(y))


@each(ALL)
def test_bad_weights(subject):
    X, y = subject.data()
    for method in learning_methods(subject):
        for spoil in BAD_WEIGHTS.values():
            with refusing(subject, "sample_weight") as model:
                getattr(model, method)(X, y, sample_weight=spoil(np.ones(len(y))))


@each(ALL)
def test_nothing_to_learn_from(subject):
    X, y = subject.data()
    with refusing(subject, "0 sample") as model:
        model.fit(X[:0], y[:0])
    with refusing(subject, "sample_weight") as model:
        model.fit(X, y, sample_weight=np.zeros(len(y)))


@each([*CLASSIFIERS, PATH])
def test_one_class(subject):
    X, y = subject.data()
    with refusing(subject, "class") as model:
        model.fit(X[:, :3], 0 * y)
    with refusing(subject, "class") as model:
        model.fit(X, y, sample_weight=y == 1)


@each(ALL)
def test_wrong_width(subject):
    X, y = subject.data()
    for rows in (X[:, 1:], sparse.csr_array(np.hstack([X, X]))):
        with refusing(subject, "features") as model:
            model.predict(rows)
        if subject.is_budgeted:
            with refusing(subject, "features") as model:
                model.partial_fit(rows, y)


@each(WITH_KERNEL)
def test_a_polynomial_kernel_that_overflows(subject):
    X = subject.data()[0]
    with pytest.raises(ValueError, match="poly kernel overflows"):
        subject.fit(1e30 * X, kernel="poly", degree=9, gamma=1.0)
    with pytest.raises(ValueError, match="poly kernel overflows"):
        subject.fit(kernel="poly").predict(1e120 * X)


@each(ESTIMATORS)
def test_every_argument_is_checked_before_any_work(subject):
    X, y = subject.data()
    model = copy.deepcopy(reference(subject))
    before = pickle.dumps(model)
    for name, good in model.get_params().items():
        for bad in BAD_VALUES:
            if bad == -2 and name.endswith(("coef0", "n_jobs")):
                continue
            with pytest.raises((ValueError, TypeError), match=name.split("__")[-1]):
                model.set_params(**{name: bad}).fit(X, y)
        model.set_params(**{name: good})
    with pytest.raises(TypeError, match="callback"):
        model.fit(X, y, callback=3)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", ["C", "loss", "kernel", "gamma", "tol", "screening"])
def test_a_path_s_arguments_are_checked(name):
    for bad in BAD_VALUES:
        with pytest.raises((ValueError, TypeError), match=name):
            PATH.fit(**{name: bad})


@each(BUDGETED)
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"budget": 9, "beta": 5, "beta_fraction": 0.5}, "beta_fraction"),
        ({"budget": None, "beta": 5}, "beta"),
        ({"budget": "auto", "beta": 5}, "beta"),
        ({"maintenance": "merge", "kernel": "poly"}, "merge"),
        ({"kernel": "precomputed"}, "kernel"),
    ],
)
def test_contradictory_arguments(subject, params, message):
    with pytest.raises(ValueError, match=message):
        subject.fit(**params)


@each(BUDGETED)
def test_a_budget_beyond_memory_is_refused_with_its_size(subject):
    X, y = subject.data(400_000)
    with pytest.raises(ValueError, match=r"budget.* [\d,.]+ GB"):
        subject.fit(X, y, budget=399_000, maintenance="project")


@each([subject for subject in WITH_KERNEL if not subject.is_budgeted])
def test_a_cache_beyond_memory_is_refused_with_its_size(subject):
    X, y = subject.data(2_000_000)
    with pytest.raises(ValueError, match=r"cache_size.* [\d,.]+ GB"):
        subject.fit(X, y, cache_size=1e9)
