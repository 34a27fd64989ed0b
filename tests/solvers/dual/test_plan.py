"""The plan of a fit keeps to its memory, whatever the shape."""

from itertools import combinations

import numpy as np
import pytest

from nbsgd._solvers.dual.plan import KernelCost, Shape, plan_fit

COSTS = [
    KernelCost("built-in", 20, 4),
    KernelCost("built-in", 66, 50),
    KernelCost("built-in", 800, 784, is_expensive=True),
    KernelCost("supplied", is_thread_safe=False),
]


def shapes(cost):
    rng = np.random.default_rng(0)
    for _ in range(300):
        counts = rng.integers(1, 2 ** rng.integers(2, 12), size=rng.integers(2, 12))
        pairs = np.array(list(combinations(range(len(counts)), 2)))
        yield Shape(counts, pairs, cost, 2 ** int(rng.integers(10, 30)))


@pytest.mark.parametrize("cost", COSTS)
def test_stored_values_fit_in_the_cache(cost):
    n_storing = 0
    for shape in shapes(cost):
        plan, n_values = plan_fit(shape).batched, 0
        assert np.isin(plan.trials, plan.pairs).all()
        assert plan.max_threads >= 1
        if plan.values == "whole":
            n_values = shape.counts.sum() ** 2
        elif plan.values == "pairs" or len(plan.trials):
            n_values = np.square(shape.counts[np.unique(shape.pairs[plan.pairs])]).sum()
            n_values += plan.max_threads * shape.sizes[plan.pairs].max() ** 2
        assert 8 * n_values <= shape.cache_bytes
        n_storing += n_values > 0
    assert n_storing > 30


def test_a_kernel_function_is_never_called_from_two_pairs_at_once():
    assert {plan_fit(shape).n_at_once for shape in shapes(COSTS[-1])} == {1}
