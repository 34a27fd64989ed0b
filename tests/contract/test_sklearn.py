"""scikit-learn's own checks, and its meta-estimators."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nbsgd

from subjects import CLASSIFIERS, ESTIMATORS, REGRESSORS, each

# SVC fails these too. test_awkward_data.py tests what weights do instead.
EXPECTED_FAILURES = dict.fromkeys(
    [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "weights equal repeats only to the solver's tolerance",
)


def expected_failures(estimator):
    if not getattr(estimator, "probability", False):
        return EXPECTED_FAILURES
    reason = "as in SVC, the most probable class need not be the predicted one"
    return EXPECTED_FAILURES | {"check_classifiers_train": reason}


@parametrize_with_checks(
    [
        nbsgd.NBSGDClassifier(),
        nbsgd.NBSGDRegressor(),
        nbsgd.NBSGDOneClassSVM(),
        nbsgd.SemiparametricClassifier(budget=50),
        nbsgd.SemiparametricRegressor(budget=50),
        nbsgd.ScreenedSVC(),
        nbsgd.ScreenedSVR(),
        nbsgd.svm.SVC(),
        nbsgd.svm.SVR(),
        nbsgd.ScreenedSVCCV(Cs=3, cv=2),
        nbsgd.ScreenedSVRCV(Cs=3, cv=2),
        nbsgd.svm.NuSVC(probability=True),
        nbsgd.svm.NuSVR(),
        nbsgd.svm.OneClassSVM(),
        nbsgd.LocalClassifier(cell_size=100),
        nbsgd.LocalRegressor(cell_size=100),
    ],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@each([s for s in CLASSIFIERS + REGRESSORS if not (s.is_auto or s.is_semiparametric)])
def test_grid_search_over_a_pipeline_on_a_frame(subject):
    X, y = subject.data()
    scaler = StandardScaler().set_output(transform="pandas")
    pipeline = make_pipeline(scaler, subject.make())
    [kernel] = subject.spell(kernel=None)
    key = f"{subject.name.lower()}__{kernel}"
    search = GridSearchCV(pipeline, {key: ["poly", "rbf"]}, cv=2, error_score="raise")
    search.fit(pd.DataFrame(X, columns=list("abcde")), y)
    assert search.best_params_ == {key: "rbf"}
    new = pd.DataFrame(subject.unseen()[0], columns=list("abcde"))
    assert subject.quality(search, new) > 0.7


@each(CLASSIFIERS)
def test_calibration(subject):
    model = CalibratedClassifierCV(subject.make(), cv=2).fit(*subject.data())
    X, y = subject.unseen()
    assert brier_score_loss(y == 0, model.predict_proba(X)[:, 0]) < 0.13


@each(CLASSIFIERS)
def test_one_against_the_rest(subject):
    model = OneVsRestClassifier(subject.make()).fit(*subject.data())
    assert subject.quality(model) > 0.7


@each(REGRESSORS)
def test_transformed_target(subject):
    model = TransformedTargetRegressor(subject.make(), transformer=StandardScaler())
    assert subject.quality(model.fit(*subject.data())) > 0.7


@each(ESTIMATORS)
def test_metadata_routing_delivers_weights_and_callbacks(subject):
    X, y = subject.data()
    weight, records = np.arange(len(y)) % 3, []
    with config_context(enable_metadata_routing=True):
        model = subject.make().set_fit_request(sample_weight=True, callback=True)
        pipeline = make_pipeline("passthrough", model)
        pipeline.fit(X, y, sample_weight=weight, callback=records.append)
    assert records
    assert_array_equal(subject.scores(model), subject.scores(subject.fit(X, y, weight)))


@each(ESTIMATORS)
def test_decision_boundary_display(subject):
    X, y = subject.data()
    display = DecisionBoundaryDisplay.from_estimator(
        subject.fit(X[:, :2], y),
        X[:, :2],
        grid_resolution=9,
        response_method="predict",
        ax=Figure().subplots(),
    )
    assert display.response.shape == (9, 9)
    assert len(np.unique(display.response)) >= max(2, subject.n_classes)
