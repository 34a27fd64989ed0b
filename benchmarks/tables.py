"""The self-tuning estimators on raw data, beside boosted trees.

The data folder also needs tables/NAME.csv.gz for each table: shuffled rows, whose last
column is "target" and whose last fifth is the test set.
"""

import time
from statistics import geometric_mean, mean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from nbsgd import AutoSVC, AutoSVR

from harness import Run, main, print_table, timed

TABLES = "ames churn computers credit deliveries hpc phoneme satimage spambase wages"
N_NOISE = 20


class Raw(NamedTuple):
    """Rows as their users have them."""

    name: str
    X_train: Any
    y_train: Any
    X_test: Any
    y_test: Any

    @property
    def is_regression(self) -> bool:
        return self.y_train.dtype.kind == "f"


class Figures(NamedTuple):
    """Test accuracy or R2 in percent, and the seconds of the fit."""

    score: float
    seconds: float


def read_table(run: Run, name: str) -> Raw:
    """Text becomes pandas' categories, which the trees need."""
    X = pd.read_csv(run.folder / "tables" / f"{name}.csv.gz")
    target = X.pop("target")
    y = target.to_numpy(float if target.dtype.kind in "if" else str)
    X = X.astype({key: "category" for key in X if X[key].dtype.kind not in "ifb"})
    cut = len(y) * 4 // 5
    return Raw(name, X[:cut], y[:cut], X[cut:], y[cut:])


def read_unscaled(run: Run, name: str) -> Raw:
    with np.load(run.folder / f"{name}.npz") as arrays:
        return Raw(name, *(arrays[key] for key in Raw._fields[1:]))


def with_noise(data: Raw) -> Raw:
    rng = np.random.default_rng(0)
    train, test = (
        np.c_[X, rng.normal(size=(len(X), N_NOISE))]
        for X in (data.X_train, data.X_test)
    )
    return data._replace(name=f"{data.name} with noise", X_train=train, X_test=test)


def fit(model: Any, data: Raw, repeats: int = 1) -> Figures:
    _, seconds = timed(lambda: model.fit(data.X_train, data.y_train), repeats)
    return Figures(100 * model.score(data.X_test, data.y_test), seconds)


def auto(data: Raw, **params: Any) -> Any:
    return (AutoSVR if data.is_regression else AutoSVC)(random_state=0, **params)


def trees(run: Run, data: Raw) -> Figures:
    kinds = HistGradientBoostingClassifier, HistGradientBoostingRegressor
    model = kinds[data.is_regression](
        max_iter=1000, early_stopping=True, random_state=0
    )
    return Figures(
        *run.peer_figure(f"trees on {data.name}", lambda: fit(model, data, 3))
    )


def ten_tables(run: Run) -> None:
    """Ten raw tables: no arguments, and a budget of 500 vectors."""
    rows = []
    for name in TABLES.split():
        data = read_table(run, name)
        small = fit(auto(data, budget=500), data)
        rows.append((name, trees(run, data), fit(auto(data), data), small))
    header = ["table", "trees", "seconds", "Auto", "seconds", "budget=500", "seconds"]
    print_table(header, [[name, *_cells(*figures)] for name, *figures in rows])
    leads = [own.score - peer.score for _, peer, own, _ in rows]
    ratios = [own.seconds / peer.seconds for _, peer, own, _ in rows]
    costs = [own.score - small.score for _, _, own, small in rows]
    run.target("tables, mean points over the trees", mean(leads), low=0.4)
    run.target("tables, the worst", min(leads), low=-1.0)
    run.target("tables, fit time over the trees'", geometric_mean(ratios), high=8)
    run.target("tables, points that budget=500 costs", mean(costs), high=1.0)


def unscaled(run: Run) -> None:
    """Numeric data, unscaled, and with columns of noise."""
    goals = {"cadata": 83.0, "casp": 68.0, "kin40k": 98.5, "letter": 97.5}
    cases = [(read_unscaled(run, name), goal) for name, goal in goals.items()]
    rows = []
    for data, goal in [*cases, (with_noise(cases[0][0]), 82.0)]:
        model = auto(data)
        own = fit(model, data)
        rows.append([data.name, *_cells(trees(run, data), own)])
        run.target(f"{data.name}, score", own.score, low=goal)
    print_table(["data", "trees", "seconds", "Auto", "seconds"], rows)
    real, noise = np.split(model.feature_importances_, [-N_NOISE])
    run.target("noise columns above a real one", np.sum(noise >= real.min()), high=0)


def deadlines(run: Run) -> None:
    """How well max_time is kept, on data that could use more."""
    data, rows = read_unscaled(run, "covtype"), []
    for limit in (1, 5, 30):
        model, began = auto(data, max_time=limit), time.perf_counter()
        model.fit(data.X_train, data.y_train)
        seconds = time.perf_counter() - began
        score = 100 * model.score(data.X_test, data.y_test)
        rows.append([limit, *_cells(Figures(score, seconds))])
        run.target(f"seconds with max_time={limit}", seconds, high=1.2 * limit + 0.5)
    print_table(["covtype, max_time", "score", "seconds"], rows)


def covtype(run: Run) -> None:
    """All of covtype, unscaled. Slow."""
    data = read_unscaled(run, "covtype")
    peer, own = trees(run, data), fit(auto(data), data)
    header = ["data", "trees", "seconds", "Auto", "seconds"]
    print_table(header, [[data.name, *_cells(peer, own)]])
    run.target("covtype, score", own.score, low=96.0)
    run.target("covtype, fit time over the trees'", own.seconds / peer.seconds, high=1)


def catboost(run: Run) -> None:
    """CatBoost at its defaults on the ten tables. Slow."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    rows = []
    for name in TABLES.split():
        data = read_table(run, name)
        text = list(data.X_train.select_dtypes("category"))
        train, test = (
            X.astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, ""))
            for X in (data.X_train, data.X_test)
        )
        kind = CatBoostRegressor if data.is_regression else CatBoostClassifier
        model = kind(cat_features=text, verbose=False, allow_writing_files=False)
        own = fit(model, data._replace(X_train=train, X_test=test))
        rows.append([name, *_cells(trees(run, data), own)])
    print_table(["table", "trees", "seconds", "CatBoost", "seconds"], rows)


def _cells(*figures: Figures) -> list[Any]:
    return [cell for each in figures for cell in (f"{each.score:.2f}", each.seconds)]


PARTS = {
    "tables": ten_tables,
    "unscaled": unscaled,
    "deadlines": deadlines,
    "auto-covtype": covtype,
    "catboost": catboost,
}

if __name__ == "__main__":
    main(__doc__, PARTS)
