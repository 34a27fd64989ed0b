"""Outlying targets and lopsided folds do not mislead the exact estimators."""

import numpy as np
import pytest

from nbsgd import ScreenedSVCCV, ScreenedSVR, ScreenedSVRCV


@pytest.mark.filterwarnings("error:The spread of y")
@pytest.mark.parametrize(
    "model",
    [
        ScreenedSVR(),
        ScreenedSVR(normalize_y=True),
        ScreenedSVRCV(Cs=[0.1, 1, 10], cv=2, normalize_y=True),
    ],
    ids=repr,
)
def test_a_few_outlying_targets_set_neither_the_unit_nor_a_warning(model):
    X = np.random.default_rng(1).normal(size=(240, 3))
    clean = np.sin(X[:, 0]) + X[:, 1]
    y = clean.copy()
    y[[5, 200]] = 1e4, -300
    if hasattr(model, "scoring"):
        model.set_params(scoring="neg_mean_absolute_error")
    assert model.fit(X, y).score(X, clean) > 0.95


def test_probabilities_do_not_rest_on_folds_that_test_one_class():
    y = np.repeat([0, 1], 120)
    X = np.random.default_rng(0).normal(size=(240, 2)) + 3 * y[:, None]
    split = [(np.arange(220), np.arange(220, 240))]
    model = ScreenedSVCCV(Cs=[1], cv=split, probability=True).fit(X, y)
    assert model.predict_proba(X)[np.arange(240), y].mean() > 0.9
