"""The self-tuning estimators keep the promises that all others do."""

import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import nbsgd
from nbsgd import AutoSVC, AutoSVR
from nbsgd._io.archive import read_archive, write_archive
from nbsgd._selection.metric.learning import MetricLearner

pytestmark = pytest.mark.usefixtures("quick_plan")

X, y = make_classification(80, n_features=4, random_state=0)
EXPECTED_FAILURES = dict.fromkeys(
    [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "the check also shuffles the rows, which then fall into other folds",
)


@pytest.mark.slow
@parametrize_with_checks(
    [AutoSVC(n_threads=1), AutoSVR(n_threads=1)],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [AutoSVC, AutoSVR])
def test_any_number_of_threads_and_a_pickle_give_the_same_model(kind):
    X, y = make_classification(700, n_features=5, random_state=0)
    X.flags.writeable = False
    one, many = (kind(random_state=0, n_threads=n).fit(X, y) for n in (1, 3))
    many = pickle.loads(pickle.dumps(many))
    assert_array_equal(one.transform(X), many.transform(X))
    assert_array_equal(one.best_estimator_.dual_coef_, many.best_estimator_.dual_coef_)
    method = "predict_interval" if kind is AutoSVR else "predict_proba"
    assert_array_equal(getattr(one, method)(X), getattr(many, method)(X))
    assert_array_equal(one.feature_importances_, many.feature_importances_)
    assert one.best_score_ == many.best_score_


@pytest.mark.parametrize(
    ("params", "changes", "message"),
    [
        ({"budget": 0}, {}, "budget must be an integer"),
        ({"max_time": -1}, {}, "max_time must be"),
        ({"scoring": ["f1"]}, {}, "scoring must be one scorer"),
        ({"scoring": "best"}, {}, "'scoring' parameter"),
        ({"scoring": lambda *_: [1, 2]}, {}, "scoring must return one number"),
        ({"scoring": "f1"}, {"y": np.arange(80) % 3}, "does not suit this y"),
        ({"class_weight": "even"}, {}, "class_weight must be"),
        ({}, {"y": y[1:]}, "inconsistent numbers"),
        ({}, {"y": y * 0}, "more than one class"),
        ({}, {"y": np.arange(80)}, "1 sample of each class"),
        ({}, {"X": sparse.csr_array(X * np.nan)}, "NaN in column 0, row 0"),
        ({}, {"X": X[:, 0]}, "2-D array"),
        ({}, {"sample_weight": -y}, "must not be negative"),
    ],
)
def test_a_refused_fit_leaves_the_model(params, changes, message):
    model = AutoSVC().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(**{"X": X, "y": y} | changes)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(
    ("ending", "value", "message"),
    [
        ("embedding.kept", np.array([0, 1, 2, 9]), "fit the features"),
        ("embedding.values", np.zeros((4, 1)), "shape"),
        ("calibration.slope", np.ones(2), "shape"),
        ("embedding.matrix", np.eye(3), "fit the features"),
        ("weights", np.ones(9), "do not fit together"),
        ("columns", np.array([0, 1, 2, 9]), "fit the columns"),
        ("results.mean_test_score", np.ones(99), "shape"),
    ],
)
def test_an_inconsistent_file_is_refused(ending, value, message, tmp_path):
    path = tmp_path / "model.npz"
    AutoSVC(random_state=0).fit(X, y).save(path)
    header, arrays = read_archive(path)
    name = next(name for name in arrays if name.endswith(ending))
    write_archive(path, header, arrays | {name: value})
    with pytest.raises(ValueError, match=f"inconsistent: .*{message}"):
        nbsgd.load(path)


def test_a_file_that_lacks_encoders_is_refused(tmp_path):
    path = tmp_path / "model.npz"
    AutoSVC(random_state=0).fit(X, y).save(path)
    header, arrays = read_archive(path)
    encoding = header["fitted"]["fields"]["model"]["fields"]["encoding"]
    encoding["fields"]["encoders"] = [[]]
    write_archive(path, header, arrays)
    with pytest.raises(ValueError, match=r"inconsistent: .*fit the features"):
        nbsgd.load(path)


def test_the_bar_and_the_callback_show_the_best_score(capsys):
    records = []
    model = AutoSVC(verbose=True).fit(X, y, callback=records.append)
    assert f"best_score={model.best_score_:.3g}" in capsys.readouterr().err
    assert records[-1]["best_score"] == model.best_score_


def test_too_many_classes_are_refused_before_any_work():
    records, X = [], np.random.default_rng(0).normal(size=(400_000, 1))
    with pytest.raises(ValueError, match=r"200,000 classes.*ids"):
        AutoSVC().fit(X, np.arange(400_000) // 2, callback=records.append)
    assert not records


def test_a_pipeline_may_ask_for_frames():
    pipeline = make_pipeline(AutoSVC()).set_output(transform="pandas").fit(X, y)
    assert pipeline.transform(X).columns[0] == "x0"
    assert pipeline.predict(X).shape == y.shape


def test_no_time_still_gives_a_model():
    model = AutoSVC(max_time=1e-6, random_state=0).fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()
    assert len(model.cv_results_["params"]) == 1


def test_an_interrupt_ends_the_other_threads(monkeypatch):
    """One learner is interrupted while the other would never end."""
    blocks = MetricLearner._blocks

    def endless(learner):
        if learner._family.kernel == "laplacian":
            raise KeyboardInterrupt
        while True:
            yield from blocks(learner)

    monkeypatch.setattr(MetricLearner, "_blocks", endless)
    model, before = AutoSVC(n_threads=2), threading.enumerate()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert threading.enumerate() == before
    assert not hasattr(model, "n_features_in_")
