"""Rows that are scored a batch at a time take the steps of rows scored one by one."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._solvers.primal.feature_space import FeatureSpace
from nbsgd._solvers.sgd.run import SGDRun, StepRules

from problems import make_data, make_model


def last_iterate(model, X, y, stride, n_threads=1):
    settings = model._learner().settings
    space = FeatureSpace.around(settings.kernel_spec(settings.gamma), X)
    n_outputs = 1 if y.dtype.kind == "f" else y.max() + 1
    rules = StepRules.of(settings, space, n_outputs)
    run = SGDRun(settings, space, n_outputs, settings.budget, True, rules)
    run.limit(settings.budget, settings.beta)
    rows, targets, index = Rows(X), y.astype(np.float64), 0
    with ThreadPool(n_threads) as pool:
        while index < len(y):
            end = min(index + stride, len(y))
            index = run.descent.run(rows, targets, None, None, index, end, pool)
    return run.iterate()


@pytest.mark.parametrize(
    "variant",
    [
        {"maintenance": "merge"},
        {"maintenance": "merge", "update": "explicit", "C": 0.1},
        {"maintenance": "project"},
        {"maintenance": "project_nearest", "kernel": "poly"},
        {"maintenance": "remove", "beta": 300, "kernel": "linear"},
    ],
)
@pytest.mark.parametrize("store", [np.float32, np.float64, sp.csr_array])
def test_batches_change_no_bit(variant, store):
    X, y = make_data(600, 0, n_features=16)
    X = store(X * (X > 0.3))
    model = make_model("squared_error", budget=200, gamma=0.1, **variant)
    for batched, one_by_one in zip(
        last_iterate(model, X, y, 600), last_iterate(model, X, y, 1), strict=True
    ):
        assert_array_equal(batched, one_by_one)


def test_threads_change_no_bit():
    X, y = make_data(700, 4, n_features=400)
    model = make_model("hinge", budget=250, gamma=1e-3)
    for shared, alone in zip(
        last_iterate(model, X, y, 700, 2), last_iterate(model, X, y, 1), strict=True
    ):
        assert_array_equal(shared, alone)
