"""Local models: against boosted trees and the exact SVM, at scale, and on Dask."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import nbsgd

from harness import CASES, Dataset, Part, Result, Run, main, measure, print_table, timed

HEADER = ["case", "model", "score", "cells", "vectors", "fit s", "predict s", "MB"]
TOTAL_BUDGET = 20_000
JITTER = 0.002  # of the numeric columns' range, far below the kernel's width
N_NUMERIC = 10  # of covtype's columns; the others are indicators


def exact(data: Dataset) -> Any:
    kind = nbsgd.ScreenedSVR if data.is_regression else nbsgd.ScreenedSVC
    return kind(**data.settings)


def local(data: Dataset, estimator: Any = None) -> Any:
    kind = nbsgd.LocalRegressor if data.is_regression else nbsgd.LocalClassifier
    return kind(exact(data) if estimator is None else estimator, random_state=0)


def in_cells(run: Run, data: Dataset) -> Result:
    return run.measure("local", local(data), data)


def count_vectors(model: Any) -> int:
    cells = [cell for cell in model.estimators_ if hasattr(cell, "support_vectors_")]
    return sum(cell.support_vectors_.shape[0] for cell in cells)


def row(result: Result) -> list[Any]:
    sizes = [None, result.vectors]
    if hasattr(result.model, "n_cells_"):
        sizes = [result.model.n_cells_, count_vectors(result.model)]
    costs = [result.fit_time, result.predict_time, result.peak_mb]
    return [result.case, result.name, f"{result.score:.2f}", *sizes, *costs]


def covtype(run: Run) -> None:
    """All of covtype, with two classes and with seven."""
    data = run.data("covtype")
    two = in_cells(run, data)
    run.target("covtype: score", two.score, low=96.1)
    run.target("covtype: MB beyond X", two.peak_mb, high=500)
    rows = [row(two)]
    if seven_classes := with_seven_classes(run, data):
        seven = run.measure("local, seven classes", local(data), seven_classes)
        rows.append(row(seven))
        run.target("seven classes: score", seven.score, low=95.3)
        ratio = seven.fit_time / two.fit_time
        run.target("seven classes: time over that of two", ratio, high=2)
    print_table(HEADER, rows)


def with_seven_classes(run: Run, data: Dataset) -> Dataset | None:
    """The forest types are y_train_7 and y_test_7 in covtype.npz, if it has them."""
    path = run.folder / "covtype.npz"
    if not path.exists():
        return None
    with np.load(path) as arrays:
        if "y_train_7" not in arrays:
            return None
        return replace(data, y_train=arrays["y_train_7"], y_test=arrays["y_test_7"])


def trees(run: Run) -> None:
    """Covtype against a thousand boosted trees, which take over a minute."""
    data = run.data("covtype")
    ours, peer = in_cells(run, data), run.peer("boosting", data, max_iter=1000)
    print_table(HEADER, [row(ours), row(peer)])
    run.target("covtype: fit, times faster", peer.fit_time / ours.fit_time, low=10)
    speed_up = peer.predict_time / ours.predict_time
    run.target("covtype: predict, times faster", speed_up, low=10)


def cases(run: Run) -> None:
    """The smaller cases, against one exact model."""
    rows = []
    for data in run.cases(*(name for name in CASES if name != "covtype")):
        whole = measure("exact", exact(data), data, repeats=1)
        ours = measure("local", local(data), data, repeats=1)
        rows += [row(whole), row(ours)]
        what = f"{data.case.name}: points behind the exact model"
        run.target(what, whole.score - ours.score, high=0.3)
    print_table(HEADER, rows)


def cluster(run: Run) -> None:
    """Covtype in eight partitions, sorted by label, on two worker processes."""
    import dask.array as da
    from distributed import Client

    data = run.data("covtype")
    alone, order = in_cells(run, data), data.y_train.argsort(kind="stable")
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        X, y = (
            da.concatenate(
                [
                    da.from_delayed(client.scatter(block), block.shape, block.dtype)
                    for block in np.array_split(array[order], 8)
                ]
            )
            for array in (data.X_train, data.y_train)
        )
        model, seconds = timed(partial(nbsgd.dask.fit, local(data), X, y), 1)
    score = data.score(model.predict(data.X_test))
    print_table(
        ["fitted on", "score", "cells", "fit s"],
        [
            ["one machine", f"{alone.score:.2f}", alone.model.n_cells_, alone.fit_time],
            ["two workers", f"{score:.2f}", model.n_cells_, seconds],
        ],
    )
    run.target("Dask: points behind one machine", alone.score - score, high=0.2)


def budgeted(run: Run) -> None:
    """Covtype with a budgeted learner in each cell, and 20,000 vectors in all."""
    data = run.data("covtype")
    whole = in_cells(run, data)
    budget = TOTAL_BUDGET // whole.model.n_cells_
    learner = nbsgd.NBSGDClassifier(**data.settings, budget=budget)
    small = run.measure(f"local, budget={budget}", local(data, learner), data)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for result in (whole, small):
            result.model.save(path := Path(folder, "model.npz"))
            rows.append([*row(result), path.stat().st_size / 1e6])
    print_table([*HEADER, "file MB"], rows)


def tenfold(run: Run) -> None:
    """Covtype against ten jittered copies of it: 4.6 million rows."""
    data, rng = run.data("covtype"), np.random.default_rng(0)
    X = np.tile(data.X_train, (10, 1))
    X[:, :N_NUMERIC] += JITTER * rng.standard_normal((len(X), N_NUMERIC), np.float32)
    larger = replace(data, X_train=X, y_train=np.tile(data.y_train, 10))
    small = in_cells(run, data)
    large = run.measure("local, ten times the rows", local(data), larger)
    print_table(HEADER, [row(small), row(large)])
    run.target("ten times the rows: time", large.fit_time / small.fit_time, high=13)
    run.target("ten times the rows: memory", large.peak_mb / small.peak_mb, high=10)


PARTS: dict[str, Part] = {
    "local-covtype": covtype,
    "local-cases": cases,
    "local-dask": cluster,
    "local-trees": trees,
    "local-budget": budgeted,
    "local-tenfold": tenfold,
}

if __name__ == "__main__":
    main(__doc__, PARTS)
