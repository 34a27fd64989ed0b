"""Real streams in their own order, tested and then trained, beside river."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import SGDClassifier

from nbsgd import AutoSVC, AutoSVR, NBSGDClassifier, NBSGDRegressor

from harness import Run, print_table


def time_order(run: Run) -> None:
    """Percent missed, or mean absolute error, on each stream in DATA/streams."""
    table, ratios = [], []
    for path in sorted((run.folder / "streams").glob("*.csv.gz")):
        X, y = _read(path)
        is_regression = y.dtype.kind == "f"
        auto, budgeted = (
            (AutoSVR, NBSGDRegressor) if is_regression else (AutoSVC, NBSGDClassifier)
        )
        ours = [
            _error(_test_then_train(auto(random_state=0), X, y), y),
            _error(_test_then_train(budgeted(random_state=0), _standardised(X), y), y),
        ]
        peers = _river_learners(is_regression)
        errors = {
            name: _error(_run_river(each, X, y), y) for name, each in peers.items()
        }
        best = min(errors, key=errors.__getitem__)
        figures = [f"{each:.2f}" for each in (*ours, errors[best], _error(y[:-1], y))]
        table.append([path.name.partition(".")[0], *figures, best])
        ratios.append(np.divide(ours, errors[best]))
    print_table(
        ["stream", "auto", "budgeted", "river", "last target", "river's"], table
    )
    print("Over river, geometric mean:", np.exp(np.log(ratios).mean(axis=0)).round(3))


def one_row(run: Run) -> None:
    """Microseconds to predict and learn one row of elec2."""
    X, y = _read(run.folder / "streams/elec2.csv.gz")
    X = _standardised(X)
    jobs: dict[str, Callable[[], Any]] = {
        "NBSGDClassifier": lambda: _test_then_train(NBSGDClassifier(), X, y),
        "SGDClassifier": lambda: _test_then_train(SGDClassifier(), X, y),
        "AutoSVC": lambda: _test_then_train(AutoSVC(), X, y),
        "ARFClassifier": lambda: _run_river(_river_learners(False)["forest"], X, y),
    }
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(3):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    rows = [[name, round(1e6 * min(each) / len(y))] for name, each in seconds.items()]
    print_table(["model", "microseconds"], rows)


def _read(path: Any) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_csv(path)
    y = frame.pop("target").to_numpy()
    if y.dtype.kind != "f":
        y = np.unique(y, return_inverse=True)[1]
    return np.ascontiguousarray(frame, float), y


def _standardised(X: np.ndarray) -> np.ndarray:
    """Standardise each row by the rows up to it."""
    seen = pd.DataFrame(X).expanding()
    deviation = seen.std(ddof=0).to_numpy()
    return (X - seen.mean().to_numpy()) / np.where(deviation > 1e-12, deviation, np.inf)


def _error(predicted: Sequence[Any] | np.ndarray, y: np.ndarray) -> float:
    if y.dtype.kind == "f":
        return float(np.abs(np.asarray(predicted) - y[1:]).mean())
    return float(100 * np.mean(np.asarray(predicted) != y[1:]))


def _test_then_train(model: Any, X: np.ndarray, y: np.ndarray) -> list[Any]:
    classes = {} if y.dtype.kind == "f" else {"classes": np.unique(y)}
    model.partial_fit(X[:1], y[:1], **classes)
    predicted = []
    for i in range(1, len(y)):
        predicted.append(model.predict(X[i : i + 1])[0])
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    return predicted


def _run_river(model: Any, X: np.ndarray, y: np.ndarray) -> list[Any]:
    predicted = []
    for row, target in zip(X.tolist(), y.tolist(), strict=True):
        record = dict(enumerate(row))
        predicted.append(model.predict_one(record))
        model.learn_one(record, target)
    return predicted[1:]


def _river_learners(is_regression: bool) -> dict[str, Any]:
    from river import forest, linear_model, neighbors, preprocessing, tree

    scaler, window = preprocessing.StandardScaler, neighbors.LazySearch(window_size=200)
    if is_regression:
        return {
            "forest": scaler() | forest.ARFRegressor(seed=0),
            "tree": scaler() | tree.HoeffdingAdaptiveTreeRegressor(seed=0),
            "neighbours": scaler() | neighbors.KNNRegressor(engine=window),
            "linear": scaler() | linear_model.LinearRegression(),
        }
    return {
        "forest": forest.ARFClassifier(seed=0),
        "tree": tree.HoeffdingAdaptiveTreeClassifier(seed=0),
        "neighbours": scaler() | neighbors.KNNClassifier(engine=window),
        "linear": scaler() | linear_model.SoftmaxRegression(),
    }


PARTS = {"time-order": time_order, "one-row": one_row}
