"""Streams that go on from a fit, drift, or are asked to predict as they learn."""

import copy
from functools import partial
from typing import Any

import numpy as np

import nbsgd

from harness import Dataset, Run, main, print_table, timed
from learners import learner

CHUNK = 500
STREAM_SCORES = {
    "ijcnn1": 98.23,
    "a9a": 85.11,
    "w8a": 98.64,
    "cadata": 74.7,
    "letter": 89,
}
CASES = [*STREAM_SCORES, "cod-rna", "usps", "casp", "kin40k"]


def _feed(model: Any, X: Any, y: np.ndarray, size: int, predict: bool = False) -> Any:
    is_new = not hasattr(model, "n_features_in_")
    extra = {"classes": np.unique(y)} if is_new and y.dtype.kind != "f" else {}
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        if predict and not (is_new and start == 0):
            model.predict(X[rows])
        model.partial_fit(X[rows], y[rows], **extra)
        extra = {}
    return model


def _score(model: Any, data: Dataset) -> float:
    return data.score(model.predict(data.X_test))


def after_fit(run: Run) -> None:
    """fit on a fifth of the rows, and partial_fit on the rest."""
    rows = []
    for data in run.cases(*CASES):
        data = data.subset(len(data.y_train))
        X, y, first = data.X_train, data.y_train, len(data.y_train) // 5
        model = learner(data).fit(X[:first], y[:first])
        fitted, scores = _score(model, data), []
        ends = [first + 250, first + 1000, first + 5000, len(y)]
        for part in map(slice, [first, *ends], ends):
            scores.append(_score(model.partial_fit(X[part], y[part]), data))
        name = data.case.name
        rows.append([name, *(f"{score:.2f}" for score in [fitted, *scores])])
        run.target(f"after fit, {name}: points lost", fitted - min(scores), high=0.3)
        run.target(f"after fit, {name}: points gained", scores[-1] - fitted, 0)
    print_table(["case", "fit", "+250 rows", "+1,000", "+5,000", "all"], rows)


def drift(run: Run) -> None:
    """Rows to regain 90% after an abrupt change, and the scores without one."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((105_000, 10), np.float32)
    old, new = X[:, 0] + X[:, 1] ** 2 / 2 > 0.5, X[:, 2] - X[:, 3] ** 2 / 2 > -0.5
    rows = []
    for average in (0.5, 0.01):
        model = nbsgd.NBSGDClassifier(average=average, random_state=0)
        _feed(model, X[:50_000], old[:50_000], CHUNK)
        for end in range(50_000 + CHUNK, 100_001, CHUNK):
            model.partial_fit(X[end - CHUNK : end], new[end - CHUNK : end])
            if model.score(X[100_000:], new[100_000:]) >= 0.9:
                break
        rows.append([average, end - 50_000])
    print_table(["average", "rows to regain 90%"], rows)
    run.target("drift: rows to regain 90%", rows[0][1], high=5000)
    for data in run.cases(*STREAM_SCORES):
        name, data = data.case.name, data.subset(len(data.y_train))
        score = _score(_feed(learner(data), data.X_train, data.y_train, CHUNK), data)
        run.target(f"no drift, {name}: score", score, STREAM_SCORES[name] - 0.2)


def prequential(run: Run) -> None:
    """Predicting each chunk before it is learned, beside learning alone."""
    rows = []
    for data in run.cases("ijcnn1", "cadata"):
        data = data.subset(len(data.y_train))
        started = _feed(learner(data), data.X_train[:5000], data.y_train[:5000], CHUNK)
        for size, end in [(1, 10_000), (100, None), (1000, None)]:
            X, y = data.X_train[5000:end], data.y_train[5000:end]

            def job(predict: bool, start: Any, *arguments: Any) -> None:
                _feed(copy.deepcopy(start), *arguments, predict)

            alone, both = (
                timed(partial(job, predict, started, X, y, size))[1]
                for predict in (False, True)
            )
            rows.append([data.case.name, size, alone, both])
            what = f"predict, then learn, {data.case.name}, chunks of {size}"
            run.target(f"{what}: times learning alone", both / alone, high=3)
    print_table(["case", "rows in a chunk", "learning s", "with predict s"], rows)


PARTS = {"after-fit": after_fit, "drift": drift, "prequential": prequential}

if __name__ == "__main__":
    main(__doc__, PARTS)
