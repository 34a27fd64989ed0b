"""The table `cv_results_`, in the layout of GridSearchCV."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nbsgd._common.warning import warn_caller
from nbsgd._io.persistence import take_array

# What is measured for each fold, gamma and C.
MEASURES = np.dtype(
    [(name, float) for name in ("fit_time", "score_time", "test_score", "n_support")]
)


def tabulate(
    Cs: np.ndarray, gammas: Sequence[float | str], measures: np.ndarray
) -> dict[str, Any]:
    """Sum up `measures`, of shape (folds, gammas, Cs). Gamma varies fastest."""
    measures = measures.transpose(0, 2, 1).reshape(len(measures), -1)
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        results[f"mean_{name}"] = measures[name].mean(axis=0)
        results[f"std_{name}"] = measures[name].std(axis=0)
    kind = object if any(isinstance(gamma, str) for gamma in gammas) else float
    results["param_C"] = np.repeat(Cs, len(gammas))
    results["param_gamma"] = np.tile(np.array(gammas, dtype=kind), len(Cs))
    results["params"] = _list_parameters(results)
    scores = measures["test_score"]
    for fold, fold_scores in enumerate(scores):
        results[f"split{fold}_test_score"] = fold_scores.copy()
    with np.errstate(invalid="ignore"):
        results["mean_test_score"] = scores.mean(axis=0)
        results["std_test_score"] = scores.std(axis=0)
    costs = -results["mean_test_score"]  # NaN is sorted last
    results["rank_test_score"] = 1 + np.sort(costs).searchsorted(costs).astype(np.int32)
    results["mean_n_support"] = measures["n_support"].mean(axis=0)
    return results


def best_index(results: Mapping[str, Any]) -> int:
    """Return the first of the places with the highest mean score."""
    if np.isnan(results["mean_test_score"]).all():
        raise ValueError(
            "The mean score is NaN for every C, so none can be chosen. Use a scoring "
            "that is defined on each fold, or a cv with larger folds."
        )
    return int(results["rank_test_score"].argmin())


def warn_at_edge(C: float, Cs: np.ndarray) -> None:
    """Warn if a better C may lie outside the grid."""
    low, high = Cs.min(), Cs.max()
    if low < high and C in (low, high):
        side = "smaller" if low == C else "larger"
        warn_caller(
            f"The best C, {C:g}, is at the edge of the grid. Add {side} values to Cs "
            "to see whether they score higher."
        )


def take_results(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Return the table of a model's state, which has all columns but "params"."""
    shape = take_array(columns, "param_C", (None,)).shape
    take_array(columns, "mean_test_score", shape, finite=False)
    results: dict[str, Any] = {}
    for key in columns:
        results[key] = take_array(columns, key, shape, None, finite=False)
        if key == "param_gamma":
            results["params"] = _list_parameters(results)
    return results


def _list_parameters(results: Mapping[str, Any]) -> list[dict[str, Any]]:
    pairs = zip(
        results["param_C"].tolist(), results["param_gamma"].tolist(), strict=True
    )
    return [{"C": C, "gamma": gamma} for C, gamma in pairs]
