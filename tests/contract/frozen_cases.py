"""Small models that between them hold every kind of stored state."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, TimeSeriesSplit

import nbsgd
from nbsgd import NBSGDClassifier, NBSGDRegressor, ScreenedSVC, ScreenedSVR
from nbsgd.svm import NuSVC, NuSVR, OneClassSVM

from subjects import ESTIMATORS, Subject
from user_code import Subclass, shared_letters

NAMES = np.array(["ant", "bee", "cow"])
N_LATER_ROWS = 1000


class Case(NamedTuple):
    """`rows` are scored, and a stream goes on to learn the targets `later`.

    The end of `variant` gives the form of the rows: see `in_form`.
    """

    variant: str
    model: Any
    n_classes: int
    rows: np.ndarray | None = None
    later: np.ndarray | None = None


def data(n_classes, n_rows, seed=0):
    X, y = Subject("", n_classes).data(n_rows, seed)
    return X, NAMES[y] if n_classes else np.round(64 * y) / 64


def later_data(n_classes):
    return data(n_classes, N_LATER_ROWS, seed=3)


def raw_table(X):
    """Turn rows into a table with gaps, text and dates."""
    table = in_form("frame", X)
    return table.assign(
        b=table.b.where(table.e < 1),
        c=np.where(table.c > 0, "up", "down"),
        d=pd.Timestamp("2020-01-01") + pd.to_timedelta(table.d * 64, unit="D"),
    )


def mixed_columns(X):
    """Add ids, a constant, many levels, durations, flags, and gaps in text."""
    table = raw_table(X)
    return table.assign(
        c=table.c.where(table.e > -1),
        d=table.d.where(table.a < 1.5),
        id=np.arange(len(X)),
        constant=1.0,
        level=[f"L{value:.0f}" for value in 12 * X[:, 0]],
        wait=pd.to_timedelta(np.abs(X[:, 1]) * 64, unit="h"),
        flag=X[:, 1] > 0.5,
    )


def in_form(name, X):
    """Give an array of rows the form that the last word of a model's name says."""
    forms = {
        "frame": lambda X: pd.DataFrame(X, columns=list("abcde")),
        "table": raw_table,
        "mixed": mixed_columns,
        "csr": sparse.csr_array,
        "wide": lambda X: sparse.hstack(
            [sparse.csr_array((len(X), 5000)), sparse.csr_array(X)], format="csr"
        ),
        "float32": lambda X: X.astype(np.float32),
        "words": lambda X: [
            "".join(np.where(row > 0, list("abcde"), list("vwxyz"))) for row in X
        ],
    }
    return forms.get(name.split("-")[-1], np.asarray)(X)


def fitted(variant, model, n_classes, n_rows=40):
    X, y = data(n_classes, n_rows)
    model.set_params(random_state=0).fit(in_form(variant, X), y)
    return Case(variant, model, n_classes)


def streamed(variant, model, n_classes, X, y):
    classes = {"classes": NAMES[:n_classes]} if is_classifier(model) else {}
    model.set_params(random_state=0).partial_fit(in_form(variant, X), y, **classes)
    return Case(variant, model, n_classes)


def plain_fits():
    for subject in ESTIMATORS:
        small = {"budget": 12} if subject.is_budgeted else {}
        small |= {"cell_size": 8} if subject.is_local else {}
        yield fitted("frame", subject.make(**small), subject.n_classes)
    for subject in ESTIMATORS[2:5]:
        X, y = data(subject.n_classes, 40)
        model = subject.fit(sparse.csr_array(X), y, kernel="linear")
        yield Case("sparse", model, subject.n_classes)


def exact_models():
    yield fitted("probability", ScreenedSVC(probability=True), 2)
    yield fitted("probability-csr", ScreenedSVC(probability=True, break_ties=True), 3)
    model = ScreenedSVC(kernel="poly", coef0=1.0, decision_function_shape="ovo")
    yield fitted("weighted", model.set_params(class_weight={"ant": 3}), 3)
    model = ScreenedSVC(kernel="laplacian", fit_intercept=False)
    yield fitted("no-intercept-float32", model, 2)
    yield fitted("sigmoid", ScreenedSVC(kernel="sigmoid", gamma=0.05), 2)
    yield fitted("wide", ScreenedSVC(gamma=0.3), 3)
    yield fitted("normalized", ScreenedSVR(normalize_y=True), 0)
    yield fitted("no-vectors", ScreenedSVR(epsilon=100.0), 0)
    yield fitted("callable", ScreenedSVR(kernel=rbf_kernel), 0)
    yield fitted("words", ScreenedSVC(kernel=shared_letters), 2)
    yield fitted("csr", NuSVC(nu=0.3), 2)
    yield fitted("normalized", NuSVR(normalize_y=True), 0)
    yield fitted("dense", OneClassSVM(), 0)
    yield fitted("csr", OneClassSVM(nu=0.2), 0)
    grid = {"Cs": [0.1, 4], "cv": 2}
    model = nbsgd.ScreenedSVCCV(gammas=[0.1, 0.5], probability=True, **grid)
    yield fitted("probability", model, 3)
    model = nbsgd.ScreenedSVRCV(Cs=3, cv=2, normalize_y=True)
    yield fitted("normalized", model.set_params(scoring="neg_mean_absolute_error"), 0)
    yield fitted("splitter", nbsgd.ScreenedSVRCV(Cs=[1, 4], cv=KFold(2)), 0)
    for model, n_classes in [
        (ScreenedSVC(probability=True), 3),
        (nbsgd.ScreenedSVRCV(**grid), 0),
        (OneClassSVM(), 0),
    ]:
        X, y = data(n_classes, 30)
        model.set_params(kernel="precomputed", random_state=0).fit(rbf_kernel(X), y)
        rows = rbf_kernel(data(0, 20, seed=1)[0], X)
        yield Case("precomputed", model, n_classes, rows)


def edited_models():
    for model in (
        ScreenedSVC(probability=True),
        nbsgd.ScreenedSVCCV(Cs=[1, 4], cv=2),
        NBSGDClassifier(budget=8),
    ):
        case = fitted("renamed", model, 3)
        model.classes_ = np.array(["cow", "ant", "bee"])
        yield case
    for model in (ScreenedSVR(), NBSGDRegressor(budget=8), Subclass()):
        case = fitted("edited", model, 0)
        model.intercept_ = model.intercept_ + 0.5
        yield case
    case = fitted("attached", ScreenedSVR(), 0)
    case.model.note_ = "the user's own"
    yield case


def paths():
    for variant, n_classes, options in [
        ("dense", 2, {}),
        ("csr", 2, {"screening": "gap", "kernel": "linear"}),
        ("dense", 0, {"loss": "epsilon_insensitive", "fit_intercept": False}),
    ]:
        X, y = data(n_classes, 40)
        path = nbsgd.svm_path(in_form(variant, X), y, [0.005, 1, 4], **options)
        yield Case(variant, path, n_classes)


def local_models():
    """Targets follow the first column, so that some cells have a single value."""
    X = data(0, 60)[0] * [8, 1, 1, 1, 1]
    steps, rows = np.digitize(X[:, 0], [-3, 3]), X[::2] + 1 / 64
    cells = {"cell_size": 16, "overlap": 0.1, "random_state": 0}
    for variant, estimator in [
        ("constant-cells", ScreenedSVC(probability=True, random_state=0)),
        ("budgeted-csr", NBSGDClassifier("log_loss", budget=6)),
    ]:
        model = nbsgd.LocalClassifier(estimator, **cells)
        yield Case(variant, model.fit(in_form(variant, X), NAMES[steps]), 3, rows)
    model = nbsgd.LocalRegressor(**cells).fit(X, steps.astype(float))
    yield Case("constant-cells", model, 0, rows)
    yield fitted("default", nbsgd.LocalClassifier(cell_size=30), 2)
    yield fitted("one-cell", nbsgd.LocalRegressor(NuSVR()), 0)


def tuned_models():
    yield fitted("table", nbsgd.AutoSVC(), 3, 60)
    yield fitted("table", nbsgd.AutoSVR(), 0, 60)
    yield fitted("mixed", nbsgd.AutoSVC(class_weight="balanced"), 2, 150)
    yield fitted("budgeted-mixed", nbsgd.AutoSVR(budget=8), 0, 150)
    yield fitted("budgeted", nbsgd.AutoSVC(budget=8, scoring="neg_log_loss"), 3, 60)
    yield fitted("wide", nbsgd.AutoSVC(), 2)
    X = np.random.default_rng(0).normal(size=(50, 40))  # columns that are all alike
    model = nbsgd.AutoSVR(random_state=0).fit(X[:30], X[:30].sum(axis=1))
    yield Case("like-columns", model, 0, X[30:])
    X, y = data(0, 120)
    labels = NAMES[1 * (y + X[:, 2] > 1.7)]
    model = nbsgd.AutoSVC(scoring="balanced_accuracy", random_state=0)
    yield Case("threshold", model.fit(X, labels), 2)
    model = nbsgd.AutoSVR(loss="quantile", quantile=0.8, random_state=0)
    yield Case("quantile-not-negative", model.fit(X[:60], y[:60].clip(0)), 0)
    copies = np.arange(90) % 40
    model = nbsgd.AutoSVR(random_state=0).fit(X[copies], y[copies])
    yield Case("recalled", model, 0, X[30:50])
    X = np.c_[X[:, :4], np.arange(120) / 64]
    model = nbsgd.AutoSVR(cv=TimeSeriesSplit(2), random_state=0)
    yield Case("trend", model.fit(X, y + 8 * X[:, 4]), 0)


def tuned_streams():
    for kind, n_classes in (nbsgd.AutoSVC, 3), (nbsgd.AutoSVR, 0):
        X, y = data(n_classes, 520)
        yield streamed("running-table", kind(budget=5), n_classes, X, y)
        model = fitted("table", kind(), n_classes, 40).model
        yield streamed("continued-table", model, n_classes, X[:60], y[:60])


def streams():
    hinge, squared = NBSGDClassifier(budget=5), NBSGDRegressor(budget=5)
    logistic = NBSGDClassifier("log_loss", budget=5)
    for variant, model, n_classes, n_rows, options in [
        ("held", hinge, 2, 300, {}),
        ("held-csr", squared, 0, 100, {}),
        ("merging", hinge, 2, 1300, {"maintenance": "merge"}),
        ("merging", hinge, 3, 2000, {}),
        ("projecting", logistic, 3, 1300, {"maintenance": "project"}),
        ("projecting", squared, 0, 1300, {"kernel": "laplacian"}),
        ("nearest", squared, 0, 1300, {"maintenance": "project_nearest"}),
        ("removing", hinge, 2, 1300, {"maintenance": "remove", "average": 0}),
        ("soft-budget", hinge, 2, 1300, {"beta": 1250, "alpha": 0.01}),
        ("growing", hinge, 2, 1300, {"budget": "auto", "max_budget": 12}),
        ("linear", squared, 0, 1300, {"kernel": "linear", "loss": "absolute_error"}),
        ("running-csr", hinge, 2, 1300, {"class_weight": {"ant": 2}}),
        ("running-wide", logistic, 2, 1300, {"maintenance": "remove", "gamma": 0.3}),
        ("running-float32", squared, 0, 1300, {"maintenance": "remove"}),
    ]:
        model = clone(model).set_params(**options)
        yield streamed(variant, model, n_classes, *data(n_classes, n_rows))
    for variant, model, n_classes, options in [
        ("continued", hinge, 2, {}),
        ("continued-csr", squared, 0, {}),
        ("continued", logistic, 3, {}),
        ("unrefined", hinge, 2, {"refine": False}),
    ]:
        X, y = data(n_classes, 700)
        model = clone(model).set_params(random_state=0, **options)
        model.fit(in_form(variant, X[:300]), y[:300])
        yield streamed(variant, model, n_classes, X[300:], y[300:])
    for variant, n_rows in [("held", 1), ("running", 333), ("running-wide", 333)]:
        model = nbsgd.NBSGDOneClassSVM(0.2, gamma=0.3, budget=5, window=200)
        yield streamed(variant, model, 0, *data(0, n_rows))
    X, y = data(0, 4000)
    model = NBSGDRegressor(budget=6, random_state=0).fit(X[:3], y[:3])
    yield streamed("outgrowing-the-fit", model, 0, X[3:300], y[3:300])
    X, y = data(0, 1300)
    X[50::100] *= 5
    model = clone(squared).set_params(kernel="poly", degree=2, coef0=1.0)
    yield streamed("far-rows", model, 0, X, y)
    X, y = data(0, 4000)
    y[:1200] = 0
    yield streamed("late-targets", clone(squared), 0, X, y)


def drifting_streams():
    """The targets change at row 2,400, which a stream notices some rows later."""

    def labels(X, swap_at):
        return NAMES[1 * ((X[:, 0] > 0.3) ^ (np.arange(len(X)) >= swap_at))]

    model = NBSGDClassifier("log_loss", C=10, budget=5, gamma=0.05)
    X, later = data(0, 3000)[0], labels(later_data(0)[0], 0)
    y = labels(X, 2400)
    for variant, n_rows in [("drifting", 2700), ("restarted", 3000)]:
        case = streamed(variant, clone(model), 2, X[:n_rows], y[:n_rows])
        yield case._replace(later=later)
    X, y = data(0, 3000)
    y[2400:] += 1
    yield streamed("shortened-average", NBSGDRegressor(budget=5), 0, X, y)


def several_columns():
    """Several targets or labels, and the pinball loss, whose steps have a state."""

    def columns(model, X, y):
        Y = np.c_[y, 64 * X[:, 2]]
        return np.greater(Y, 0.5).astype(int) if is_classifier(model) else Y

    X, y = data(0, 1300)
    quantile = NBSGDRegressor("quantile", quantile=0.8, budget=5)
    for variant, model, n_fitted in [
        ("targets", NBSGDRegressor(budget=5), 0),
        ("continued-targets", NBSGDRegressor(budget=5), 300),
        ("labels", NBSGDClassifier("log_loss", budget=5), 0),
        ("quantiles", quantile, 0),
        ("linear-quantiles", clone(quantile).set_params(kernel="linear"), 0),
    ]:
        Y = columns(model.set_params(random_state=0), X, y)
        if n_fitted:
            model.fit(X[:n_fitted], Y[:n_fitted])
        model.partial_fit(X[n_fitted:], Y[n_fitted:])
        yield Case(variant, model, 0, later=columns(model, *later_data(0)))


def all_cases():
    kinds = plain_fits, exact_models, edited_models, paths, local_models, tuned_models
    for kind in (*kinds, tuned_streams, streams, drifting_streams, several_columns):
        yield from kind()
