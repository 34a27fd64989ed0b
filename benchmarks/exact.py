"""The exact solvers against scikit-learn and scikit-learn-intelex."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import svm as sklearn_svm
from sklearn.datasets import load_breast_cancer, make_blobs
from sklearn.model_selection import GridSearchCV

from nbsgd import ScreenedSVC, ScreenedSVCCV, svm, svm_path

from harness import (
    CACHE_MB,
    Dataset,
    Result,
    Run,
    exact_svm,
    fit_time,
    intelex_svm,
    load_fashion_mnist,
    measure,
    measure_intelex,
    print_results,
    print_speed_up,
    print_table,
    timed,
)

TALL_CASES = ("a9a", "ijcnn1", "cod-rna", "casp", "kin40k")
OTHER_CASES = ("w8a", "skin_nonskin", "letter", "usps", "cadata", "reuters")
CS = np.logspace(-2, 2, 20)
PATHS = {"ijcnn1": (20_000, 2.0), "a9a": (10_000, 0.05)}  # rows and gamma


def single_fits(run: Run) -> None:
    """One exact fit of each case, against intelex."""
    tall, others = (
        [_measure_both(data) for data in run.cases(*names)]
        for names in (TALL_CASES, OTHER_CASES)
    )
    print_results(result for pair in tall + others for result in pair)
    print_speed_up(tall)


def wide_rows(run: Run) -> None:
    """Fashion-MNIST, and letter mapped to 768 columns, against intelex."""
    results: list[Result] = []
    for data in _wide_cases(run):
        X, y, y_test = data.X_train, data.y_train, data.y_test[:2000]
        settings = {"C": 10, "gamma": 1 / (X.shape[1] * float(X.var()))}
        data = replace(data, settings=settings, X_test=data.X_test[:2000])
        for n in 2, len(np.unique(y)):  # The two classes are the even and odd labels.
            name = f"{data.name}, {n} classes"
            results += _measure_both(
                replace(data, name=name, y_train=y % n, y_test=y_test % n)
            )
    print_results(results)


def small_problems(run: Run) -> None:
    """Many small classes and unscaled columns, against scikit-learn."""
    SVC = sklearn_svm.SVC
    blobs = partial(make_blobs, n_features=10, cluster_std=4, random_state=0)
    hundred_classes = blobs(2000, centers=100)
    jobs = {
        "100 classes": (hundred_classes, ScreenedSVC(), SVC()),
        "100 classes, NuSVC": (hundred_classes, svm.NuSVC(), sklearn_svm.NuSVC()),
        "search over C, 26 classes": (
            blobs(520, centers=26),
            ScreenedSVCCV(Cs=CS),
            GridSearchCV(SVC(), {"C": CS}),
        ),
        "linear kernel, raw breast cancer": (
            load_breast_cancer(return_X_y=True),
            ScreenedSVC(kernel="linear"),
            SVC(kernel="linear"),
        ),
    }
    rows = [
        [name, fit_time(ours, X, y), fit_time(peer, X, y)]
        for name, ((X, y), ours, peer) in jobs.items()
    ]
    print_table(["job", "nbsgd s", "scikit-learn s"], rows)


def paths(run: Run) -> None:
    """A regularisation path of 20 values of C, against a loop of intelex fits."""
    rows = []
    for data in run.cases(*PATHS):
        n_rows, gamma = PATHS[data.name]
        data = data.subset(n_rows)
        X, y = data.X_train, data.y_train
        peers = [intelex_svm().SVC(C=C, gamma=gamma, cache_size=CACHE_MB) for C in CS]
        jobs = partial(svm_path, X, y, CS, gamma=gamma), partial(_fit_each, peers, X, y)
        rows.append([data.name, len(y), gamma, *(timed(job)[1] for job in jobs)])
    print_table(["case", "rows", "gamma", "svm_path s", "intelex s"], rows)


def nu_fits(run: Run) -> None:
    """The nu and one-class SVMs on 30,000 rows."""
    rows = []
    for kind, case, nu, peer in [
        ("NuSVC", "cod-rna", 0.5, intelex_svm()),
        ("NuSVR", "casp", 0.5, intelex_svm()),
        ("OneClassSVM", "ijcnn1", 0.1, sklearn_svm),  # intelex has no one-class SVM.
    ]:
        for data in run.cases(case):
            data = data.subset(30_000)
            options = {**data.settings, "nu": nu, "cache_size": CACHE_MB}
            if not data.is_regression:
                del options["C"]
            models = (getattr(module, kind)(**options) for module in (svm, peer))
            seconds = [fit_time(each, data.X_train, data.y_train) for each in models]
            rows.append([f"{kind}(nu={nu})", case, *seconds, peer.__name__])
    print_table(["estimator", "case", "nbsgd s", "peer s", "peer"], rows)


def probability_cost(run: Run) -> None:
    """A fit of 10,000 rows with probability=True, against one without."""
    rows = []
    binary = ("a9a", "ijcnn1", "cod-rna", "w8a", "skin_nonskin", "covtype")
    for data in run.cases(*binary, "letter", "usps"):
        data = data.subset(10_000)
        models = (svm.SVC(**data.settings, probability=flag) for flag in (False, True))
        plain, calibrated = (fit_time(m, data.X_train, data.y_train) for m in models)
        rows.append([data.name, plain, calibrated, calibrated / plain])
    print_table(["case", "without s", "with s", "ratio"], rows)


def _measure_both(data: Dataset) -> tuple[Result, Result]:
    return measure("nbsgd", exact_svm(data), data), measure_intelex(data)


def _wide_cases(run: Run) -> Iterator[Dataset]:
    if images := load_fashion_mnist(run.folder):
        yield images
    for data in run.cases("letter"):
        W = np.random.default_rng(0).normal(size=(16, 768)).astype(np.float32)
        X, X_test = np.tanh(data.X_train @ W), np.tanh(data.X_test @ W)
        yield replace(data, name="wide letter", X_train=X, X_test=X_test)


def _fit_each(models: list[Any], X: Any, y: np.ndarray) -> None:
    for model in models:
        model.fit(X, y)


PARTS = {
    "exact-fit": single_fits,
    "exact-wide": wide_rows,
    "exact-small": small_problems,
    "exact-path": paths,
    "nu": nu_fits,
    "probability": probability_cost,
}
