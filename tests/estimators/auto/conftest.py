"""Most tests here check what a fit accepts and returns, which needs little tuning."""

from dataclasses import replace

import pytest

from nbsgd._estimators.auto.base import AutoEstimator
from nbsgd._selection.metric.learning import Schedule
from nbsgd._selection.tuning.settings import TuningPlan

# One fold, a few steps for a metric, no moves of the search, and few vectors.
QUICK = TuningPlan(
    held_out_rows=1,
    held_out_minority=0,
    schedule=Schedule((6,) * 4, 6, 2),
    max_moves=0,
    n_vectors=120,
)


@pytest.fixture
def quick_plan(monkeypatch):
    """Give the estimators the quick plan, and return a function that changes it."""

    def use(**changes):
        monkeypatch.setattr(AutoEstimator, "_plan", replace(QUICK, **changes))

    use()
    return use
