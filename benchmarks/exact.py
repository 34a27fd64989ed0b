"""The exact solvers beside scikit-learn and scikit-learn-intelex."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV

from nbsgd import ScreenedSVC, ScreenedSVCCV, ScreenedSVR, svm_path

import exact_shapes
import screening
from harness import (
    Dataset,
    Result,
    Run,
    intelex_svm,
    main,
    print_results,
    print_table,
    sklearn_svm,
    timed,
)

MAIN_CASES = ("a9a", "ijcnn1", "cod-rna", "casp", "kin40k")
OTHER_CASES = ("w8a", "skin_nonskin", "letter", "usps", "cadata", "reuters")
CS = np.logspace(-2, 2, 20)
# For each case: rows, gamma, and the least speed-up over a loop of intelex.
PATHS = {"ijcnn1": (20_000, 2.0, 10), "a9a": (10_000, 0.05, 5)}


def screened_svm(data: Dataset, **overrides: Any) -> Any:
    """nbsgd's exact estimator for a case."""
    kind = ScreenedSVR if data.is_regression else ScreenedSVC
    return kind(**data.settings | overrides)


def agreement(run: Run) -> None:
    """Scores against scikit-learn's, both at tol=1e-5, on 3,000 rows."""
    variants: dict[str, dict[str, Any]] = {
        "RBF": {},
        "linear": {"kernel": "linear", "C": 1},
        "polynomial": {"kernel": "poly", "C": 1, "gamma": 0.02, "coef0": 1},
        "RBF, weighted": {},
    }
    rows = []
    for data in run.cases("ijcnn1", "w8a", "letter", "cadata"):
        data = data.subset(3000)
        differences = []
        for name, options in variants.items():
            weight = np.linspace(0.2, 3, 3000) if "weighted" in name else None
            ours, theirs = (
                _raw_scores(make(data, tol=1e-5, **options), data, weight)
                for make in (screened_svm, sklearn_svm)
            )
            differences.append(float(np.abs(ours - theirs).max()))
        rows.append([data.case.name, *differences])
        run.target(f"{data.case.name}: largest difference", max(differences), high=1e-2)
    print_table(["case", *variants], rows)


def single_fits(run: Run) -> None:
    """One exact fit of each case, beside intelex."""
    results, ratios = [], {}
    for data in run.cases(*MAIN_CASES, *OTHER_CASES):
        ours, peer = _fit_beside_intelex(run, data)
        results += [ours, peer]
        ratios[data.case.name] = peer.fit_time / ours.fit_time
    print_results(results)
    main_ratios = [ratios[name] for name in MAIN_CASES if name in ratios]
    run.speed_target("exact fit: times intelex", main_ratios, 10)
    for name in OTHER_CASES:
        if name in ratios:
            run.target(f"exact fit, {name}: times intelex", ratios[name], 1)


def beside_sklearn(run: Run) -> None:
    """The single fits and the paths beside scikit-learn. It takes some ten minutes."""
    results = []
    for data in run.cases(*MAIN_CASES, *OTHER_CASES):
        ours = run.measure("ScreenedSVC", screened_svm(data), data)
        results += [ours, peer := run.peer("scikit-learn", data)]
        behind = peer.score - ours.score
        run.target(f"{data.case.name}: points behind scikit-learn", behind, high=0.1)
    print_results(results)
    for data in run.cases(*PATHS):
        n_rows, gamma, _ = PATHS[data.case.name]
        seconds, loop = _time_path(run, data.subset(n_rows), gamma, sklearn_svm)
        run.target(f"path, {data.case.name}: times SVC", loop / seconds, 15)


def covtype(run: Run) -> None:
    """One exact fit of 100,000 covtype rows."""
    for data in run.cases("covtype"):
        ours, peer = _fit_beside_intelex(run, data.subset(100_000))
        print_results([ours, peer])
        run.target("exact covtype: times intelex", peer.fit_time / ours.fit_time, 3)
        run.target("exact covtype: MB, with any cache", ours.peak_mb, high=1000)


def paths(run: Run) -> None:
    """Twenty values of C: one path against a loop of fits."""
    rows = []
    for data in run.cases(*PATHS):
        name = data.case.name
        n_rows, gamma, wanted = PATHS[name]
        seconds, intelex = _time_path(run, data.subset(n_rows), gamma, intelex_svm)
        rows.append([name, n_rows, gamma, seconds, intelex])
        run.target(f"path, {name}: times intelex", intelex / seconds, wanted)
    print_table(["case", "rows", "gamma", "svm_path s", "intelex s"], rows)


def cross_validation(run: Run) -> None:
    """Five folds of that grid on ijcnn1, and the refit."""
    n_rows, gamma, _ = PATHS["ijcnn1"]
    for data in run.cases("ijcnn1"):
        data = data.subset(n_rows)
        grid = GridSearchCV(sklearn_svm(data, gamma=gamma), {"C": CS}, n_jobs=2)
        peer = run.peer_figure("GridSearchCV", partial(_time_search, grid, data))
        ours, on_jobs = (
            _time_search(ScreenedSVCCV(Cs=CS, gammas=gamma, n_jobs=n_jobs), data)
            for n_jobs in (None, 2)
        )
        print_table(
            ["search", "fit s", "best C", "its mean score"],
            [
                ["ScreenedSVCCV()", *ours],
                ["ScreenedSVCCV(n_jobs=2)", *on_jobs],
                ["GridSearchCV(SVC(), n_jobs=2)", *peer],
            ],
        )
        run.target("five folds: times GridSearchCV", peer[0] / ours[0], 25)


def _raw_scores(model: Any, data: Dataset, weight: np.ndarray | None) -> np.ndarray:
    model.fit(data.X_train, data.y_train, weight)
    X = data.X_test[:2000].astype(np.float64)
    if data.is_regression:
        return model.predict(X)
    return model.set_params(decision_function_shape="ovo").decision_function(X)


def _fit_beside_intelex(run: Run, data: Dataset) -> tuple[Result, Result]:
    ours = run.measure("ScreenedSVC", screened_svm(data), data)
    return ours, run.peer("intelex", data)


def _time_path(
    run: Run, data: Dataset, gamma: float, make: Callable[..., Any]
) -> tuple[float, float]:
    """Return the seconds of one path, and of a loop of the peer that `make` gives."""
    X, y = data.X_train, data.y_train
    models = [make(data, C=C, gamma=gamma) for C in CS]
    loop = run.peer_figure(
        f"loop of {make.__name__} on {data.case.name}",
        lambda: timed(lambda: [model.fit(X, y) for model in models])[1],
    )
    return timed(lambda: svm_path(X, y, CS, gamma=gamma))[1], loop


def _time_search(search: Any, data: Dataset) -> list[Any]:
    seconds = timed(lambda: search.fit(data.X_train, data.y_train))[1]
    return [seconds, float(CS[search.best_index_]), f"{100 * search.best_score_:.2f}"]


PARTS = {
    "exact-agree": agreement,
    "exact-fit": single_fits,
    "exact-covtype": covtype,
    "exact-path": paths,
    "exact-sklearn": beside_sklearn,
    "exact-cv": cross_validation,
    **exact_shapes.PARTS,
    **screening.PARTS,
}

if __name__ == "__main__":
    main(__doc__, PARTS)
