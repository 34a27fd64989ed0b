"""Seeded searches over shapes, storage and arguments, on each instruction set."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from nbsgd._core.simd import routines as simd

from plain_scores import assert_scores_follow_the_attributes
from subjects import BUDGETED, EXACT, each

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
