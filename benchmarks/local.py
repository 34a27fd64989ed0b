"""Local models against boosted trees and against one exact SVM."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nbsgd import LocalClassifier, LocalRegressor, NBSGDClassifier

from harness import (
    CASES,
    Dataset,
    Run,
    boosted_trees,
    exact_svm,
    measure,
    print_results,
)

TOTAL_BUDGET = 20_000


def covtype(run: Run) -> None:
    """All of covtype in exact and in budgeted cells, against boosted trees."""
    for data in run.cases("covtype"):
        local = _local(data, exact_svm(data))
        results = [measure("exact cells", local, data)]
        if seven := _with_seven_classes(run.folder, data):
            results.append(measure("exact cells, seven classes", local, seven))
        budget = TOTAL_BUDGET // results[0].model.n_cells_
        budgeted = _local(data, NBSGDClassifier(**data.settings, budget=budget))
        results.append(measure(f"cells with budget={budget}", budgeted, data))
        print_results([*results, measure("trees", boosted_trees(data), data.dense())])


def smaller_cases(run: Run) -> None:
    """The other cases in exact cells, against one exact model."""
    results = []
    for data in run.cases(*(name for name in CASES if name != "covtype")):
        exact = exact_svm(data)
        results.append(measure("one model", exact, data, repeats=1))
        results.append(measure("exact cells", _local(data, exact), data, repeats=1))
    print_results(results)


def _local(data: Dataset, estimator: Any) -> Any:
    kind = LocalRegressor if data.is_regression else LocalClassifier
    return kind(estimator, random_state=0)


def _with_seven_classes(folder: Path, data: Dataset) -> Dataset | None:
    """Label the rows by y_train_7 and y_test_7 of covtype.npz, if it has them."""
    path = folder / "covtype.npz"
    if not path.exists():
        return None
    with np.load(path) as arrays:
        if "y_train_7" not in arrays:
            return None
        return replace(data, y_train=arrays["y_train_7"], y_test=arrays["y_test_7"])


PARTS = {"local-covtype": covtype, "local-cases": smaller_cases}
