"""The self-tuning estimators among the methods that TabArena has published."""

import json
import time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer

from nbsgd import AutoSVC, AutoSVR

from harness import Run, print_table

# The error is a task's best possible score, less its score.
SCORINGS = {
    "binary": ("roc_auc", 1),
    "multiclass": ("neg_log_loss", 0),
    "regression": ("neg_root_mean_squared_error", 0),
}
REFERENCE = "CAT (default)"


def leaderboard(run: Run) -> None:
    """Win rates on TabArena's tables, with no arguments."""
    folder = run.folder / "arena"
    published, ours = pd.read_csv(folder / "published.csv"), []
    for name, about in json.loads((folder / "tables.json").read_text()).items():
        table = pd.read_csv(folder / f"{name}.csv.gz", low_memory=False)
        ours.append({"dataset": name, "method": "nbsgd"} | _measure(table, about))
    results = pd.concat([published, pd.DataFrame(ours)])
    print_table(
        ["table", "method", "error", "CPU s"], [[*row.values()] for row in ours]
    )

    errors = {name: own.to_numpy() for name, own in published.groupby("dataset").error}
    reference = published[published.method == REFERENCE].set_index("dataset").error
    pairs = zip(results.dataset, results.error, strict=True)
    results["wins"] = [100 * np.mean(errors[name] > error) for name, error in pairs]
    results["ratio"] = results.error / results.dataset.map(reference)
    rows = [
        [method, own.wins.mean(), own.ratio.max(), np.exp(np.log(own.seconds).mean())]
        for method, own in results.groupby("method")
    ]
    rows.sort(key=lambda row: -row[1])
    print_table(["method", "win rate", f"worst over {REFERENCE}", "seconds"], rows)


def _measure(table: pd.DataFrame, about: dict[str, Any]) -> dict[str, float]:
    table = table.astype({name: "category" for name in about["categories"]})
    train, test = (table[table.is_test == flag] for flag in (False, True))
    columns = table.columns.drop(["target", "is_test"])
    kind = AutoSVR if about["task"] == "regression" else AutoSVC
    began = time.process_time()
    model = kind(random_state=0).fit(train[columns], train.target)
    seconds = time.process_time() - began
    scoring, best = SCORINGS[about["task"]]
    error = best - get_scorer(scoring)(model, test[columns], test.target)
    return {"error": error, "seconds": seconds}


PARTS = {"leaderboard": leaderboard}
