"""Repeat the experiments of Le et al. (budgeted SGD) and Ogawa et al. (screening)."""

import warnings
from functools import partial
from statistics import mean
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from nbsgd import NBSGDClassifier

from harness import Dataset, Run, main, measure, print_results, print_table, timed
from screening import OGAWA_CS, OGAWA_SETTINGS, time_path

LE_SETTINGS: dict[str, Any] = {
    "C": 0.3,
    "gamma": 0.1,
    "budget": 2500,
    "beta_fraction": 0.6,
    "maintenance": "remove",
    "update": "explicit",
    "average": 0,
    "refine": False,
    "fit_intercept": False,
    "max_iter": 1,
}
OGAWA_SOLVERS: dict[str, dict[str, Any]] = {
    "svm_path, no shrinking or screening": {"shrinking": False, "screening": None},
    "svm_path, no shrinking, dome": {"shrinking": False, "screening": "dome"},
    "svm_path, defaults": {},
    "svm_path, tol=1e-8": {"tol": 1e-8},
}


def le(run: Run) -> None:
    """One pass over a9a by the algorithm of Le et al., with five seeds."""
    for data in run.cases("a9a"):
        models = [NBSGDClassifier(**LE_SETTINGS, random_state=i) for i in range(5)]
        results = [measure(f"seed {m.random_state}", m, data) for m in models]
        print_results(results)
        print(f"Mean score: {mean(result.score for result in results):.2f}\n")


def ogawa(run: Run) -> None:
    """A linear path of 100 values of C on ijcnn1, without an intercept."""
    for data in run.cases("ijcnn1"):
        peer_time, peer_objectives = _linear_svc_loop(data)
        rows: list[list[Any]] = []
        for name, options in OGAWA_SOLVERS.items():
            path, seconds = time_path(data, **OGAWA_SETTINGS, **options)
            weights = path.dual_coefs @ data.X_train.astype(np.float64)
            excess = _primal_objectives(data, weights) / peer_objectives - 1
            rows.append([name, seconds, float(excess.max()), float(excess.min())])
        print_table(
            ["solver", "seconds", "objective / LinearSVC's - 1: max", "min"],
            [*rows, ['loop of LinearSVC(loss="hinge")', peer_time, None, None]],
        )


def _linear_svc_loop(data: Dataset) -> tuple[float, np.ndarray]:
    """Return the seconds and objectives of LinearSVC at each C, at default limits."""
    X, y = data.X_train, data.y_train
    make = partial(LinearSVC, loss="hinge", fit_intercept=False, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        models, seconds = timed(lambda: [make(C=C).fit(X, y) for C in OGAWA_CS])
    return seconds, _primal_objectives(data, np.vstack([m.coef_ for m in models]))


def _primal_objectives(data: Dataset, weights: np.ndarray) -> np.ndarray:
    """Return |w|^2 / 2 + C * (sum of hinge losses), for each row w and its C."""
    signs = np.where(data.y_train == data.y_train.max(), 1, -1)
    losses = np.maximum(1 - signs * (weights @ data.X_train.T), 0).sum(axis=1)
    return (weights**2).sum(axis=1) / 2 + OGAWA_CS * losses


if __name__ == "__main__":
    main(__doc__, {"le": le, "ogawa": ogawa})
