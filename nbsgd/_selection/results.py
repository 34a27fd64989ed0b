"""The table `cv_results_`, in the layout of GridSearchCV."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# What is measured for each fold, gamma and C.
MEASURES = np.dtype(
    [(name, float) for name in ("fit_time", "score_time", "test_score", "n_support")]
)


class GridPoint(NamedTuple):
    """A point of the grid, with its `MEASURES` in each fold."""

    C: float
    gamma: float | str
    measures: np.ndarray


def fold_scores(candidates: Sequence[GridPoint]) -> np.ndarray:
    """Return the scores, a row for each fold. A fold without any is left out."""
    scores = np.column_stack([each.measures["test_score"] for each in candidates])
    is_scored = ~np.isnan(scores).all(axis=1)
    return scores[is_scored] if is_scored.any() else scores


def tabulate(candidates: Sequence[GridPoint]) -> dict[str, Any]:
    """Return all columns but "params", with a row for each candidate."""
    Cs, gammas, columns = zip(*candidates, strict=True)
    measures = np.column_stack(columns)
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        results[f"mean_{name}"] = measures[name].mean(axis=0)
        results[f"std_{name}"] = measures[name].std(axis=0)
    kind = object if any(isinstance(gamma, str) for gamma in gammas) else float
    results["param_C"] = np.array(Cs)
    results["param_gamma"] = np.array(gammas, dtype=kind)
    for fold, scores in enumerate(measures["test_score"]):
        results[f"split{fold}_test_score"] = scores.copy()
    scores = fold_scores(candidates)
    with np.errstate(invalid="ignore"):
        results["mean_test_score"] = scores.mean(axis=0)
        results["std_test_score"] = scores.std(axis=0)
    costs = -results["mean_test_score"]  # NaN is sorted last
    results["rank_test_score"] = 1 + np.sort(costs).searchsorted(costs).astype(np.int32)
    sizes = np.ma.masked_invalid(measures["n_support"])
    results["mean_n_support"] = sizes.mean(axis=0).filled(np.nan)
    return results


def best_index(results: Mapping[str, Any]) -> int:
    """Return the first index with the highest mean score."""
    if np.isnan(results["mean_test_score"]).all():
        raise ValueError(
            "The mean score is NaN for every C, so none can be chosen. Use a scoring "
            "that is defined on each fold, or a cv with larger folds."
        )
    return int(results["rank_test_score"].argmin())
