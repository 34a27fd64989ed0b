"""AutoSVR's intervals and quantiles, against boosted trees fitted to each quantile."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import mean_pinball_loss

from nbsgd import AutoSVR

from harness import Dataset, Run, boosted_trees, load_table, print_table

TABLES = ("ames", "computers", "deliveries", "wages")
COVERAGE, QUANTILE = 0.9, 0.9


def intervals(run: Run) -> None:
    """Coverage and interval score at 90%, and the pinball loss at the 0.9 quantile."""
    rows = []
    for data in _regressions(run):
        X, y, tail = data.X_test, data.y_test, (1 - COVERAGE) / 2
        model = AutoSVR(random_state=0).fit(data.X_train, data.y_train)
        ours = model.predict_interval(X, COVERAGE)
        trees = np.transpose([_trees(data, q) for q in (tail, 1 - tail)])
        model.set_params(loss="quantile", quantile=QUANTILE)
        pinball = [
            mean_pinball_loss(y, predicted, alpha=QUANTILE)
            for predicted in (
                model.fit(data.X_train, data.y_train).predict(X),
                _trees(data, QUANTILE),
            )
        ]
        covered = [_covered(y, limits) for limits in (ours, trees)]
        ratio = _interval_score(y, ours) / _interval_score(y, trees)
        rows.append([data.name, *covered, ratio, pinball[0] / pinball[1]])
    print_table(["case", "covered", "by trees", "interval score", "pinball loss"], rows)


def _regressions(run: Run) -> Iterator[Dataset]:
    yield from (load_table(run.folder, name) for name in TABLES)
    yield from run.cases("cadata", scaled=False)


def _trees(data: Dataset, quantile: float) -> np.ndarray:
    trees = boosted_trees(data).set_params(loss="quantile", quantile=quantile)
    return trees.fit(data.X_train, data.y_train).predict(data.X_test)


def _covered(y: np.ndarray, limits: np.ndarray) -> float:
    return 100 * float(np.mean((limits[:, 0] <= y) & (y <= limits[:, 1])))


def _interval_score(y: np.ndarray, limits: np.ndarray) -> float:
    """Return the width, plus a penalty for a miss (Gneiting and Raftery 2007)."""
    lower, upper = limits.T
    misses = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return float(np.mean(upper - lower + 2 / (1 - COVERAGE) * misses))


PARTS = {"intervals": intervals}
