"""The bounds against values worked by hand, and the size against a simulation."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbsgd import theory


def test_constants_of_a_loss_with_unit_slope():
    c = theory.constants("hinge", 0.25, beta=6)
    assert (c.P, c.L, c.G, c.m, c.Q, c.W) == (4, 1, 4, 1, 10, 36)
    assert_allclose(c.D, (4 * (math.sqrt(6) + 4)) ** 2)
    assert math.isinf(theory.constants("hinge", 0.25).D)


def test_constants_of_squared_error_come_from_the_ball():
    c = theory.constants("squared_error", 0.25, y_max=2, m=0)
    assert (c.P, c.L, c.G, c.Q) == (4, 36, 49, 98)
    assert_allclose(c.W, (4 + math.sqrt(8)) ** 2)


@pytest.mark.parametrize(
    ("loss", "at_zero"),
    [("log_loss", math.log(2)), ("absolute_error", 3), ("epsilon_insensitive", 2)],
)
def test_distance_constant_follows_the_loss_at_zero(loss, at_zero):
    c = theory.constants(loss, 0.01, y_max=3, epsilon=1)
    assert_allclose(c.W, (100 + 10 * math.sqrt(at_zero)) ** 2)


@pytest.mark.parametrize("beta", [None, 1, 30, 5000])
def test_average_bound_lies_just_above_the_theorem_s_sum(beta):
    T, lam = 1000, 0.25
    chance = np.minimum(1, (beta or T) / np.arange(1, T + 1))
    exact = 10 * (1 + math.log(T)) / (2 * lam * T) + 6 * np.sqrt(chance).mean()
    assert exact <= theory.average_bound(T, "hinge", lam, beta=beta) <= 1.03 * exact


def test_suffix_bound_by_hand():
    D = (4 * (math.sqrt(6) + 4)) ** 2
    R = D / 4 + 40 * math.log(4) + 24 * math.sqrt(D) * (1 / 5 - 1 / 10)
    bound = theory.suffix_bound(100, "hinge", 0.25, average=0.75, beta=6)
    assert_allclose(bound, R / 150)


@pytest.mark.parametrize("bound", [theory.average_bound, theory.suffix_bound])
def test_bounds_shrink_only_for_a_fixed_beta(bound):
    steps = np.array([1e4, 1e6, 1e8])
    fixed, hard = (bound(steps, "hinge", 0.1, beta=beta) for beta in (100, None))
    assert fixed[-1] < fixed[0] / 50
    assert hard[-1] > hard[0] / 2
    assert_allclose(bound(steps, "hinge", 0.1, delta=0.05), 20 * hard)


@pytest.mark.parametrize(("beta", "rate"), [(100, 1), (4800, 1), (1000, 0.2), (5, 0.1)])
def test_expected_size_matches_a_simulation(beta, rate):
    rng = np.random.default_rng(0)
    sizes = np.zeros(100)
    for t in range(1, 8001):
        added, maintained = rng.random((2, 100)) < [[rate], [beta / t]]
        sizes += added & ~(maintained & (sizes >= 50))
    expected = theory.expected_size(8000, 50, beta, update_rate=rate)
    assert_allclose(expected, sizes.mean(), rtol=0.02)


def test_expected_size_keeps_to_its_caps():
    assert theory.expected_size([0, 20, 1e6], 50, None).tolist() == [0, 20, 50]
    assert theory.expected_size(1e6, 50, 10, max_budget=400) == 400


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("loss", lambda: theory.constants("huber", 1)),
        ("lam", lambda: theory.constants("hinge", 0)),
        ("n_steps", lambda: theory.average_bound(0, "hinge", 1)),
        ("n_steps", lambda: theory.suffix_bound([1, np.nan], "hinge", 1)),
        ("delta", lambda: theory.average_bound(9, "hinge", 1, delta=2)),
        ("average", lambda: theory.suffix_bound(9, "hinge", 1, average=1)),
        ("budget", lambda: theory.expected_size(9, 0, 1)),
    ],
)
def test_bad_arguments_are_named(name, call):
    with pytest.raises(ValueError, match=name):
        call()
