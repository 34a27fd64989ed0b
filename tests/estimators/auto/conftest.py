"""Most tests here check what a fit accepts and returns, which needs little tuning."""

import pytest

from nbsgd._selection.metric import learning
from nbsgd._selection.tuning import folds, search


@pytest.fixture
def hasty(monkeypatch):
    """Tune on one fold, with a few steps for a metric and no moves of the search."""
    monkeypatch.setattr(folds, "_ENOUGH_ROWS", 1)
    monkeypatch.setattr(folds, "_ENOUGH_MINORITY", 0.1)
    monkeypatch.setattr(learning, "_STEPS", (6,) * 4)
    monkeypatch.setattr(learning, "_RIGID_STEPS", 6)
    monkeypatch.setattr(learning, "_ROUNDS", 2)
    monkeypatch.setattr(search, "_MOST_MOVES", 0)
