"""A converted local model sends each row to its cell, and answers as Python does."""

import numpy as np
import pytest
import scipy.sparse as sp
import skl2onnx
from numpy.testing import assert_allclose

from nbsgd import (
    LocalClassifier,
    LocalRegressor,
    NBSGDClassifier,
    NBSGDRegressor,
    ScreenedSVC,
)
from nbsgd._model.calibrated import Calibrated, Calibration
from nbsgd._model.fitted import Fitted
from nbsgd.onnx import to_onnx

from onnx_runs import assert_converts, run

SMALL = {"budget": 8, "max_iter": 2, "refine": False}
rng = np.random.default_rng(0)
X, NEW = rng.uniform(size=(2, 400, 2))
# From left to right, a cell sees one class, then two, and then all.
CROWDED = np.where(X[:, 0] < 0.7, X[:, 0] > 0.35, (20 * X[:, 1]).astype(int) % 4)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "estimator",
    [
        ScreenedSVC(C=10, gamma="variance"),
        ScreenedSVC(kernel="laplacian", probability=True),
        NBSGDClassifier("log_loss", **SMALL),
    ],
    ids=repr,
)
def test_cells_that_saw_some_classes(estimator, n_classes):
    model = LocalClassifier(estimator, cell_size=50, overlap=0.1, random_state=0)
    model.fit(X, np.array(list("abcd"))[CROWDED % n_classes])
    assert {len(cell.classes_) for cell in model.estimators_} >= {1, 2, n_classes}
    converted = assert_converts(model, NEW)
    alone = run(converted, {"X": NEW[7:8]})["scores"]
    assert_allclose(alone, model.decision_function(NEW[7:8]))


@pytest.mark.parametrize(
    ("estimator", "cell_size"), [(None, 12), (None, 400), (NBSGDRegressor(**SMALL), 99)]
)
def test_regression_in_one_cell_or_many(estimator, cell_size):
    model = LocalRegressor(estimator, cell_size=cell_size, random_state=0)
    assert_converts(model.fit(X, np.sin(9 * X[:, 0]).clip(-0.5) + 3), NEW)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rows_on_a_lattice_which_may_lie_on_borders(form):
    rows = np.indices([3] * 6).reshape(6, -1).T.astype(float)
    train = rows[np.random.default_rng(0).permutation(len(rows))[:150]]
    model = LocalRegressor(cell_size=8, random_state=0)
    assert_converts(model.fit(form(train), train @ np.arange(6)), rows)


@pytest.mark.parametrize("estimator", [None, NBSGDClassifier(**SMALL)], ids=repr)
def test_cells_under_a_calibration(estimator):
    """A self-tuning model has this shape only on very many rows."""
    local = LocalClassifier(estimator, cell_size=50, overlap=0.1, random_state=0)
    cells = local.fit(X, CROWDED)._fitted
    calibration = Calibration(np.linspace(1, 2, 6), np.linspace(-1, 1, 6))
    tree = Fitted(Calibrated(cells, calibration, decides=True), cells.schema)
    assert_converts(NBSGDClassifier("log_loss")._install(tree), NEW)


def test_nan_is_refused_even_where_the_cell_is_a_constant():
    model = LocalClassifier(cell_size=50, overlap=0, random_state=0).fit(X, CROWDED)
    with pytest.raises(Exception, match="NaN_or_infinity"):
        run(to_onnx(model, X), {"X": np.array([[0.1, np.nan]])})


def test_through_skl2onnx():
    model = LocalRegressor(cell_size=100, random_state=0).fit(X, X[:, 0] ** 2)
    [predicted] = run(skl2onnx.to_onnx(model, X), {"X": NEW}).values()
    assert_allclose(predicted[:, 0], model.predict(NEW))
