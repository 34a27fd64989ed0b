"""Several targets on one support set, beside KernelRidge and one model for each."""

import time
from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.multioutput import MultiOutputRegressor
from threadpoolctl import threadpool_limits

from nbsgd import NBSGDRegressor

from harness import Run, main, print_table

N_ROWS, N_TARGETS, NOISE = 4000, 20, 0.2


def several_targets(run: Run) -> None:
    """Twenty noisy sine waves along random directions, on one thread."""
    table, ours = [], NBSGDRegressor(random_state=0, n_threads=1)
    for n_features, frequency in [(5, 1), (10, 1), (20, 1), (10, 2)]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(2 * N_ROWS, n_features))
        directions = rng.normal(size=(n_features, N_TARGETS)) / np.sqrt(n_features)
        Y = rng.normal(np.sin(frequency * X @ directions), NOISE)
        models = ours, KernelRidge(kernel="rbf"), MultiOutputRegressor(ours)
        cells = [_score_and_time(model, X, Y) for model in models]
        table.append([n_features, frequency, *cells, len(ours.support_vectors_)])
    header = ["columns", "frequency", "together", "KernelRidge", "one each"]
    print_table([*header, "vectors"], table)


def _score_and_time(model: Any, X: np.ndarray, Y: np.ndarray) -> str:
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(X[:N_ROWS], Y[:N_ROWS])
        seconds = time.process_time() - start
    return f"{100 * model.score(X[N_ROWS:], Y[N_ROWS:]):.2f} ({seconds:.2f})"


PARTS = {"targets": several_targets}

if __name__ == "__main__":
    main(__doc__, PARTS)
