"""The metric's loss and gradient, against plain NumPy and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax
from sklearn.metrics.pairwise import pairwise_kernels

from nbsgd._selection.metric.families import choose_families, exponent
from nbsgd._selection.metric.leave_one_out import LeaveOneOut, log_loss_gradient
from nbsgd._selection.metric.regions import split_regions

N = 60


def block():
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=(N, 14)), rng.integers((2, 4), size=(N, 2))]
    return X, np.eye(3)[rng.integers(3, size=N)], rng.uniform(0.1, 0.5, N)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_residuals_are_those_of_refits(kernel):
    X, Y, ridges = block()
    gram = pairwise_kernels(X / 10, metric=kernel, gamma=1) + 1
    residuals = LeaveOneOut(kernel, X / 10, Y, ridges).residuals
    for row in (0, 31, N - 1):
        rest = np.delete(np.arange(N), row)
        alpha = np.linalg.solve((gram + np.diag(ridges))[np.ix_(rest, rest)], Y[rest])
        assert_allclose(residuals[row], Y[row] - gram[row, rest] @ alpha, atol=1e-9)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("index", range(3))
def test_gradient_by_each_kind_of_parameter(storage, index):
    X, Y, ridges = block()
    family = choose_families(storage(X), is_numeric=True)[index]
    rng, prepared = np.random.default_rng(1), family.prepare(storage(X))
    start = family.start() | {"ridge": np.zeros(1), "sharpness": np.zeros(1)}
    point = {key: rng.normal(0, 0.3, value.shape) for key, value in start.items()}

    def evaluate(at):
        rows, pull_back = family.embed(at, prepared)
        fit = LeaveOneOut(
            family.kernel, rows, Y, ridges * np.exp(at["ridge"]), None, exponent(at)
        )
        logs = log_softmax(np.exp(at["sharpness"]) * (Y - fit.residuals), axis=1)
        return -ridges @ (Y * logs).sum(axis=1), fit, pull_back, rows

    _, fit, pull_back, rows = evaluate(point)
    whole = family.embedding(point).apply(storage(X))
    assert abs(whole - rows).max() < 1e-5
    sharpness = np.exp(point["sharpness"][0])
    by_residual, by_sharpness = log_loss_gradient(Y, fit.residuals, ridges, sharpness)
    gradient = fit.gradient(by_residual)
    found = pull_back(gradient)
    found |= {"ridge": gradient.by_log_ridge, "sharpness": by_sharpness}
    rounding = 3e-5 * ("exponent" in point)  # that kernel is computed in float32
    for key, value in point.items():
        step = 1e-2 * rng.uniform(-1, 1, value.shape)
        up, down = (evaluate(point | {key: value + s})[0] for s in (step, -step))
        assert np.sum(found[key] * step) == pytest.approx(
            (up - down) / 2, 0.01, rounding
        )


def test_only_a_negligible_feature_is_dropped_beside_a_huge_one():
    family = choose_families(block()[0], is_numeric=True)[0]
    parameters = family.start()
    parameters["scales"][:2, 0] = -12, 12
    assert_array_equal(family.embedding(parameters).kept, np.arange(1, 16))


def test_regions_are_equal_disjoint_and_compact():
    rng = np.random.default_rng(0)
    X = rng.random((1100, 2))
    regions = split_regions(X, np.arange(100, 1100), 100, rng)
    assert [len(rows) for rows in regions] == [100] * 10
    assert_array_equal(np.sort(np.concatenate(regions)), np.arange(100, 1100))
    assert np.mean([X[rows].var(axis=0).sum() for rows in regions]) < X.var(0).sum() / 5
    assert len(split_regions(X, np.arange(1100), 100, rng, most=3)) == 3
