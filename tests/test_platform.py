"""A quick pass through the compiled core, which each wheel gets on its own platform."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy._core._multiarray_umath import __cpu_features__
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

import nbsgd
from nbsgd._core.simd import routines

from subjects import Subject

NEEDS = {
    "avx512": ("AVX512F", "AVX512DQ", "AVX512VL"),
    "avx2": ("AVX2", "FMA3"),
    "portable": (),
}


@pytest.fixture(params=routines.available())
def any_instruction_set(request):
    before = routines.selected()
    routines.select(request.param)
    yield
    routines.select(before)


def test_the_instruction_sets_are_those_that_numpy_finds():
    found = {name for name in NEEDS if all(map(__cpu_features__.get, NEEDS[name]))}
    # macOS turns AVX-512 on only once a program has tried it.
    unseen = {"avx512"} if sys.platform == "darwin" else set()
    assert found - unseen <= set(routines.available()) <= found


@pytest.mark.usefixtures("any_instruction_set")
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("form", [np.float32, sp.csr_matrix])
def test_the_exact_solver_agrees_with_libsvm(kernel, form):
    X, y = Subject("", 2).data(450)
    settings = {"kernel": kernel, "gamma": 0.2, "tol": 1e-6}
    model = nbsgd.ScreenedSVC(n_threads=2, **settings).fit(form(X), y)
    expected = SVC(**settings).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(form(X)), expected, atol=2e-3)


@pytest.mark.usefixtures("any_instruction_set")
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_budgeted_model_learns_and_survives_a_file(kernel, tmp_path):
    subject = Subject("NBSGDClassifier", 3, {"C": 10, "budget": 30, "kernel": kernel})
    X, y = subject.data(600)
    model = subject.fit(X.astype(np.float32), y, n_threads=2)
    assert subject.quality(model) > 0.8
    values = pairwise_kernels(X, model.support_vectors_, kernel, gamma=model.gamma_)
    expected = values @ model.dual_coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-9)
    model.save(tmp_path / "model.npz")
    loaded = nbsgd.load(tmp_path / "model.npz")
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
