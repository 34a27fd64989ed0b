"""Seeded searches over shapes, storage and arguments, on each instruction set."""

import copy
import re
import warnings
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from nbsgd._core.simd import routines as simd

from subjects import BUDGETED, ESTIMATORS, EXACT, each

# Around the lengths of vector registers and of the blocks built from them.
SIZES = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 129])
STORAGES = st.sampled_from(
    [np.ascontiguousarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix]
)
SHARED = {
    "C": st.sampled_from([1e-3, 1.0, 100.0]),
    "kernel": st.sampled_from(["rbf", "laplacian", "poly", "linear"]),
    "gamma": st.sampled_from(["variance", "auto", 1e-3]),
    "degree": st.integers(0, 3),
    "coef0": st.sampled_from([0.0, 1.0]),
    "fit_intercept": st.booleans(),
    "n_threads": st.integers(1, 3),
}
BUDGETED_ARGUMENTS = {
    "budget": SIZES | st.sampled_from([None, "auto"]),
    "maintenance": st.sampled_from(["auto", "remove", "project", "project_nearest"]),
    "update": st.sampled_from(["auto", "explicit", "implicit"]),
    "average": st.sampled_from([0, 0.5, 1]),
    "refine": st.booleans(),
    "max_iter": st.integers(1, 3),
}
EXACT_ARGUMENTS = {
    "screening": st.sampled_from(["auto", "gap", None]),
    "shrinking": st.booleans(),
    "cache_size": st.sampled_from([0.001, 100]),
    "max_iter": st.just(20_000),
}
# A quarter of the profile's examples, since each is a whole fit.
fewer_examples = settings(max_examples=settings().max_examples // 4)


@pytest.fixture(autouse=True)
def restore_instruction_set():
    before = simd.selected()
    yield
    simd.select(before)


@st.composite
def problems(draw, subject):
    n_rows = max(draw(SIZES), subject.n_classes, 8 * subject.is_cv)
    rng = np.random.default_rng(draw(st.integers(0, 9)))
    X = rng.normal(size=(n_rows, draw(SIZES)))
    X *= rng.random(X.shape) < draw(st.sampled_from([0.1, 1]))
    X = draw(STORAGES)(X.astype(draw(st.sampled_from([np.float32, np.float64]))))
    y = np.arange(n_rows) % (subject.n_classes or 7)
    weight = rng.uniform(0.1, 3, n_rows) if draw(st.booleans()) else None
    return X, y, weight


def fit_drawn(subject, data, arguments):
    simd.select(data.draw(st.sampled_from(simd.available())))
    X, y, weight = data.draw(problems(subject))
    params = data.draw(st.fixed_dictionaries(SHARED | arguments))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return subject.fit(X, y, weight, **params), X


def to_dense(X):
    return (X.toarray() if sparse.issparse(X) else X).astype(float)


def assert_scores_follow_the_attributes(subject, model, X):
    scores = subject.scores(model, X).reshape(X.shape[0], -1)
    assert np.isfinite(scores).all()
    if subject.n_classes > 2 and not subject.is_budgeted:
        return  # votes of pairs
    vectors, coef = to_dense(model.support_vectors_), to_dense(model.dual_coef_)
    kernel = np.zeros((X.shape[0], 0))
    if len(vectors):
        kernel = pairwise_kernels(to_dense(X), vectors, "linear")
        if model.kernel == "poly":
            kernel = (model.gamma_ * kernel + model.coef0) ** model.degree
        elif model.kernel != "linear":
            kernel = pairwise_kernels(
                to_dense(X), vectors, model.kernel, gamma=model.gamma_
            )
    size = 1 + (np.abs(kernel) @ np.abs(coef.T)).max()
    tolerance = size * (1e-4 if X.dtype == np.float32 else 1e-9)
    assert_allclose(scores, kernel @ coef.T + model.intercept_, atol=tolerance)


@each(BUDGETED)
@fewer_examples
@given(st.data())
def test_budgeted_models(subject, data):
    regression = ["squared_error", "absolute_error", "epsilon_insensitive"]
    losses = st.sampled_from(["hinge", "log_loss"] if subject.n_classes else regression)
    model, X = fit_drawn(subject, data, BUDGETED_ARGUMENTS | {"loss": losses})
    assert_scores_follow_the_attributes(subject, model, X)
    if isinstance(model.budget, int):
        assert model.support_vectors_.shape[0] <= model.budget


@each(EXACT)
@fewer_examples
@given(st.data())
def test_exact_models(subject, data):
    assert_scores_follow_the_attributes(
        subject, *fit_drawn(subject, data, EXACT_ARGUMENTS)
    )


def replacements(value):
    """What a user might put in a fitted attribute's place."""
    yield from (None, "text", -1, 10**6, np.nan)
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "if":
        yield from (value[:0], value[:1], value[..., :-1], value.T, value.ravel())
        yield from (np.tile(value, 9), value.repeat(9, axis=0), value.tolist())
        yield from (value * 10**6, -value, value.astype(np.int8), value[::-1])
    if isinstance(value, np.ndarray) and value.ndim == 2:
        broken = sparse.csr_array(value)
        broken.indices[-1] = 10**8
        yield from (sparse.csr_array(value), broken)


@each(ESTIMATORS)
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_replaced_attributes_cannot_crash_the_core(subject):
    """The sanitized build turns any read out of bounds here into a failure."""
    X, y = subject.data(30)
    fitted = subject.fit(X, y)
    names = [name for name in dir(fitted) if name[0] != "_" == name[-1]]
    assert ("estimators_" if subject.is_local else "support_vectors_") in names
    uses = [lambda model: subject.scores(model, X)]
    if subject.is_budgeted:
        uses.append(lambda model: model.partial_fit(X, y).predict(X))
    if not (subject.is_cv or subject.is_local):
        uses.append(lambda model: model.set_params(warm_start=True).fit(X, y))
    refused = 0
    for name in names:
        for value, use in product(replacements(getattr(fitted, name, None)), uses):
            model = copy.deepcopy(fitted)
            try:
                setattr(model, name, value)
                use(model)
            except (ValueError, TypeError, AttributeError, IndexError):
                refused += 1
    assert refused


@each(ESTIMATORS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("part", ["indices", "indptr"])
def test_sparse_vectors_broken_in_place_are_refused_or_unused(subject, kernel, part):
    X, y = subject.data(60)
    X = sparse.hstack([X, sparse.csr_array((60, 5000))], format="csr")
    model = subject.fit(X, y, kernel=kernel)
    expected = subject.scores(copy.deepcopy(model), X)
    [holder] = model.estimators_ if subject.is_local else [model]
    try:
        getattr(holder.support_vectors_, part)[1] = 10**8
        scores = subject.scores(model, X)
        getattr(holder, "coef_", None)
    except ValueError as error:
        assert re.search("malformed|read-only", str(error))
    else:
        assert_allclose(scores, expected)
