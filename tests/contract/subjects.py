"""Every estimator, and svm_path, behind one interface, with small data to fit."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import spearmanr
from sklearn.metrics import r2_score

import nbsgd

WIDTH = 5


class PathModel:
    """The last model of svm_path, dressed as a classifier of the labels 0 and 1."""

    def __init__(self, C=1.0, **options):
        self.C, self.options = C, options

    def set_params(self, **params):
        self.C = params.pop("C", self.C)
        self.options |= params
        return self

    def fit(self, X, y, sample_weight=None):
        self.path_ = nbsgd.svm_path(
            X, y, [0.005, self.C], sample_weight=sample_weight, **self.options
        )
        return self

    def decision_function(self, X):
        return self.path_.decision_function(X)[-1]

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


@dataclass(frozen=True, eq=False)
class Subject:
    """An estimator's name, its settings, and its number of classes (0: no labels)."""

    name: str
    n_classes: int
    settings: dict = field(default_factory=dict)

    def __repr__(self):
        return f"{self.name}-{self.n_classes}"

    @property
    def is_budgeted(self):
        return self.name.startswith("NBSGD")

    @property
    def is_cv(self):
        return self.name.endswith("CV")

    @property
    def is_local(self):
        return self.name.startswith("Local")

    @property
    def is_auto(self):
        return self.name.startswith("Auto")

    @property
    def is_semiparametric(self):
        """It has only the radial kernels, and takes few columns."""
        return self.name.startswith("Semiparametric")

    @property
    def is_one_class(self):
        return self.name.endswith("OneClassSVM")

    def spell(self, **params):
        """Name C and the kernel's arguments as this subject does, if it takes them."""
        if self.is_auto:
            return {k: params[k] for k in params.keys() - {"C", "kernel", "gamma"}}
        if self.is_local:
            own = nbsgd.LocalClassifier().get_params()
            return {k if k in own else f"estimator__{k}": params[k] for k in params}
        if self.name == "NuSVC" or self.is_one_class:
            params.pop("C", None)
        if self.is_cv and "C" in params:
            params["Cs"] = [params.pop("C")]
        if self.is_cv and "gamma" in params:
            gamma = params.pop("gamma")
            params["gammas"] = gamma if isinstance(gamma, str) else [gamma]
        return params

    def make(self, **params):
        if self.is_local:
            exact = nbsgd.ScreenedSVC if self.n_classes else nbsgd.ScreenedSVR
            model = getattr(nbsgd, self.name)(exact(), random_state=0)
            return model.set_params(**self.spell(**self.settings | params))
        module = nbsgd if hasattr(nbsgd, self.name) else nbsgd.svm
        kind = PathModel if self.name == "svm_path" else getattr(module, self.name)
        return kind(**{"random_state": 0} | self.settings | self.spell(**params))

    def data(self, n_rows=160, seed=0):
        """Rows of which a third is zeros, and a target that no linear model fits."""
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_rows, WIDTH)) * (rng.random((n_rows, WIDTH)) < 0.67)
        X = np.round(64 * X) / 64  # exact in float32, even after a shift
        y = np.sin(X[:, 0]) + 0.5 * np.abs(X[:, 1])
        if self.n_classes:
            y = y.argsort(kind="stable").argsort() * self.n_classes // n_rows
        return X, y

    def unseen(self):
        return self.data(300, seed=1)

    def fit(self, X=None, y=None, sample_weight=None, **params):
        rows, target = self.data()
        X, y = rows if X is None else X, target if y is None else y
        return self.make(**params).fit(X, y, sample_weight=sample_weight)

    def scores(self, model, X=None):
        X = self.unseen()[0] if X is None else X
        if self.n_classes or self.is_one_class:
            return model.decision_function(X)
        return model.predict(X)

    def quality(self, model, X=None):
        """Accuracy or R2 on the unseen rows, which X may hold in another form.

        A one-class model is judged by how well it ranks them by distance from zero.
        """
        rows, y = self.unseen()
        if self.is_one_class:
            return spearmanr(self.scores(model, X), -(rows**2).sum(axis=1))[0]
        predicted = model.predict(rows if X is None else X)
        return np.mean(predicted == y) if self.n_classes else r2_score(y, predicted)


@cache
def reference(subject):
    """The subject fitted on its plain data. Shared among tests: do not change it."""
    return subject.fit()


def assert_learns_or_stays(subject, model, learn, X, y):
    """An edited model may refuse rows, as with other labels, but must then stay."""
    before = subject.scores(model, X)
    try:
        learn(X, y)
    except ValueError:
        assert_array_equal(subject.scores(model, X), before)
    assert np.isfinite(subject.scores(model, X)).all()


def each(subjects):
    """A self-tuning fit is a search of many fits, so its tests are marked slow."""
    cases = [
        pytest.param(subject, marks=[pytest.mark.slow] if subject.is_auto else [])
        for subject in subjects
    ]
    return pytest.mark.parametrize("subject", cases, ids=repr)


BUDGETED = [
    Subject("NBSGDClassifier", 2, {"C": 4}),
    Subject("NBSGDClassifier", 3, {"C": 4, "budget": 40, "loss": "log_loss"}),
    Subject("NBSGDRegressor", 0, {"C": 4, "budget": 40}),
]
EXACT = [
    Subject("ScreenedSVC", 3, {"C": 4}),
    Subject("ScreenedSVR", 0, {"C": 4}),
    Subject("ScreenedSVCCV", 2, {"Cs": [0.01, 4], "cv": 2}),
    Subject("ScreenedSVRCV", 0, {"Cs": [0.01, 4], "cv": 2}),
]
NU = [
    Subject("NuSVC", 3, {"nu": 0.3, "probability": True}),
    Subject("NuSVR", 0, {"C": 4}),
]
LOCAL = [
    Subject("LocalClassifier", 3, {"C": 4, "cell_size": 120, "overlap": 0.8}),
    Subject("LocalRegressor", 0, {"C": 4, "cell_size": 120, "overlap": 0.8}),
]
AUTO = [Subject("AutoSVC", 3), Subject("AutoSVR", 0)]
SEMIPARAMETRIC = [
    Subject("SemiparametricClassifier", 3, {"budget": 40}),
    Subject("SemiparametricRegressor", 0, {"budget": 40}),
]
ONE_CLASS = [Subject("OneClassSVM", 0), Subject("NBSGDOneClassSVM", 0, {"budget": 40})]
STREAMING = [*BUDGETED, ONE_CLASS[1]]
PATH = Subject("svm_path", 2, {"C": 4})
ESTIMATORS = BUDGETED + EXACT + NU + LOCAL + AUTO + ONE_CLASS + SEMIPARAMETRIC
CLASSIFIERS = [subject for subject in ESTIMATORS if subject.n_classes]
REGRESSORS = [s for s in ESTIMATORS if not (s.n_classes or s.is_one_class)]
ALL = [*ESTIMATORS, PATH]
ANY_WIDTH = [subject for subject in ALL if not subject.is_semiparametric]
SUPERVISED = [subject for subject in ALL if not subject.is_one_class]
# These take every kernel as an argument.
WITH_KERNEL = [s for s in ALL if not (s.is_auto or s.is_semiparametric)]
