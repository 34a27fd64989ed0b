"""Novelty detection under a budget, beside river and the exact solver."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from nbsgd import NBSGDOneClassSVM
from nbsgd.svm import OneClassSVM

from harness import Run, main, print_table

N_ROWS, N_EXACT_ROWS = 24_000, 4000


def shuttle(run: Run) -> None:
    """River's Shuttle stream, each row scored and then learned."""
    from river import anomaly, datasets, preprocessing

    records, labels = zip(*datasets.Shuttle(), strict=True)
    X = StandardScaler().fit_transform([list(row.values()) for row in records])

    def measure(name: str, rows: Any, score: Callable, learn: Callable) -> list[Any]:
        start, scores = time.process_time(), []
        learn(rows[0])
        for row in rows[1:]:
            scores.append(score(row))
            learn(row)
        micros = 1e6 * (time.process_time() - start) / len(rows)
        return [name, f"{roc_auc_score(labels[1:], scores):.3f}", micros]

    def ours(nu: float) -> list[Any]:
        model = NBSGDOneClassSVM(nu, random_state=0)
        return measure(
            f"nu={nu}",
            X[:, None],
            lambda row: -model.decision_function(row)[0],
            model.partial_fit,
        )

    trees = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    peer = measure("HalfSpaceTrees", records, trees.score_one, trees.learn_one)
    print_table(["model", "AUC", "us per row"], [ours(0.5), ours(0.1), peer])


def flagged(run: Run) -> None:
    """The share of held-out rows flagged, and their ranks beside the exact ones."""
    table = []
    for data in run.cases("ijcnn1", "a9a", "letter", "usps", "cadata", "reuters"):
        order = np.random.default_rng(0).permutation(len(data.y_train))[:N_ROWS]
        X, new = (data.X_train[part] for part in np.split(order, [2 * len(order) // 3]))
        for nu in (0.01, 0.1, 0.5):
            fit = NBSGDOneClassSVM(nu, random_state=0).fit(X)
            stream = NBSGDOneClassSVM(nu, random_state=0).partial_fit(X)
            exact = OneClassSVM(nu=nu, gamma=fit.gamma_).fit(X[:N_EXACT_ROWS])
            scores = [model.decision_function(new) for model in (fit, stream, exact)]
            shares = [f"{np.mean(each < 0):.3f}" for each in scores]
            ranks = [f"{spearmanr(each, scores[-1])[0]:.2f}" for each in scores[:-1]]
            table.append([data.name, str(nu), *shares, *ranks])
    header = ["case", "nu", "fit", "stream", "exact"]
    print_table([*header, "Spearman, fit", "Spearman, stream"], table)


PARTS = {"shuttle": shuttle, "flagged": flagged}

if __name__ == "__main__":
    main(__doc__, PARTS)
