"""Online learning with `partial_fit`: one pass, prequential use and concept drift."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.pipeline import make_pipeline

from nbsgd import NBSGDClassifier

from harness import Dataset, Run, budgeted_svm, print_table, timed


def one_pass(run: Run) -> None:
    """One shuffled pass with 500 vectors, against Nystroem with linear SGD."""
    rows = []
    for data in run.cases("a9a", "ijcnn1", "w8a", "cadata", "letter"):
        data = data.subset(len(data.y_train))
        row: list[Any] = [data.name]
        for learn in _learn_nbsgd, _learn_nystroem:
            model, seconds = timed(partial(learn, data))
            row += [f"{data.score(model.predict(data.X_test)):.2f}", seconds]
        rows.append(row)
    print_table(["case", "score", "s", "Nystroem score", "Nystroem s"], rows)


def prequential(run: Run) -> None:
    """The cost of predicting each chunk before learning it."""
    rows = []
    for data in run.cases("ijcnn1", "cadata"):
        data = data.subset(len(data.y_train))
        started = budgeted_svm(data)
        started.partial_fit(data.X_train[:5000], data.y_train[:5000], **_classes(data))
        for size, end in (1, 10_000), (100, None), (1000, None):
            X, y = data.X_train[5000:end], data.y_train[5000:end]
            job = partial(_continue_copy, started, X, y, size)
            alone, both = (timed(partial(job, flag))[1] for flag in (False, True))
            rows.append([data.name, size, alone, both, both / alone])
    print_table(["case", "chunk rows", "learning s", "with predict s", "ratio"], rows)


def drift(run: Run) -> None:
    """The rows needed to regain 90% accuracy after abrupt concept drift."""
    X = np.random.default_rng(0).standard_normal((105_000, 10), np.float32)
    old, new = X[:, 0] + X[:, 1] ** 2 / 2 > 0.5, X[:, 2] - X[:, 3] ** 2 / 2 > -0.5
    model = NBSGDClassifier(random_state=0)
    model.partial_fit(X[:50_000], old[:50_000], classes=[False, True])
    for end in range(50_500, 100_001, 500):
        model.partial_fit(X[end - 500 : end], new[end - 500 : end])
        if (accuracy := model.score(X[100_000:], new[100_000:])) >= 0.9:
            break
    print(f"Accuracy is {accuracy:.1%}, {end - 50_000:,} rows after the change.\n")


def _classes(data: Dataset) -> dict[str, Any]:
    return {} if data.is_regression else {"classes": np.unique(data.y_train)}


def _chunks(data: Dataset) -> Iterator[tuple[Any, np.ndarray, dict[str, Any]]]:
    """Yield the arguments of partial_fit: ten rows first, then 1,000 at a time."""
    starts = [0, *range(10, len(data.y_train), 1000)]
    for rows in map(slice, starts, [*starts[1:], None]):
        extra = {} if rows.start else _classes(data)
        yield data.X_train[rows], data.y_train[rows], extra


def _learn_nbsgd(data: Dataset) -> Any:
    model = budgeted_svm(data)
    for X, y, extra in _chunks(data):
        model.partial_fit(X, y, **extra)
    return model


def _learn_nystroem(data: Dataset) -> Any:
    # The first chunk is too small for 500 landmarks, so the peer sees 1,000 rows in
    # advance. It also gets the length of the stream, for its penalty.
    features = Nystroem(gamma=data.settings["gamma"], n_components=500, random_state=0)
    features.fit(data.X_train[:1000])
    alpha = 1 / (data.settings["C"] * len(data.y_train))
    if data.is_regression:
        model = SGDRegressor(alpha=alpha, eta0=1.0, random_state=0)
    else:
        model = SGDClassifier(alpha=alpha, average=True, random_state=0)
    for X, y, extra in _chunks(data):
        model.partial_fit(features.transform(X), y, **extra)
    return make_pipeline(features, model)


def _continue_copy(model: Any, X: Any, y: np.ndarray, size: int, predict: bool) -> None:
    model = copy.deepcopy(model)
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        if predict:
            model.predict(X[rows])
        model.partial_fit(X[rows], y[rows])


PARTS = {"stream": one_pass, "prequential": prequential, "drift": drift}
