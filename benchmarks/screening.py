"""The rows that each safe screening rule fixes, and the time that it saves."""

from typing import Any

import numpy as np

from nbsgd import SVMPath, svm_path

from harness import Dataset, Run, print_table, timed

RULES = (None, "dome", "ball", "intersection", "gap", "auto")
OGAWA_CS = np.logspace(-2, 2, 100)
OGAWA_SETTINGS = {"Cs": OGAWA_CS, "kernel": "linear", "fit_intercept": False}
# Each experiment has a number of rows of ijcnn1, and arguments of svm_path.
EXPERIMENTS: dict[str, tuple[int, dict[str, Any]]] = {
    "linear, no intercept": (50_000, OGAWA_SETTINGS),
    "RBF": (10_000, {"Cs": 100, "gamma": 2}),
}


def rules(run: Run) -> None:
    """Each rule's screening rate and time on ijcnn1, for 100 values of C."""
    for data in run.cases("ijcnn1"):
        for name, (n_rows, options) in EXPERIMENTS.items():
            subset, rows = data.subset(n_rows), []
            for rule in RULES:
                (path, without), (_, with_shrinking) = (
                    time_path(subset, screening=rule, shrinking=flag, **options)
                    for flag in (False, True)
                )
                rate = path.screened_at_zero.mean() + path.screened_at_bound.mean()
                rows.append([str(rule), f"{100 * rate:.1f}", without, with_shrinking])
            print(f"{name}, {len(subset.y_train):,} rows\n")
            print_table(["rule", "% fixed", "s, no shrinking", "s, shrinking"], rows)


def time_path(data: Dataset, **options: Any) -> tuple[SVMPath, float]:
    """Return a path on the training rows, and its seconds."""
    return timed(lambda: svm_path(data.X_train, data.y_train, **options), repeats=3)


PARTS = {"screening": rules}
