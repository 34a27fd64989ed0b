"""The table of all that a self-tuning fit tried."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nbsgd._selection.tuning.candidates import Candidate
from nbsgd._selection.tuning.trials import Log

_PARAMETERS = ("model", "kernel", "gamma", "C", "loss")


def tabulate_trials(
    log: Log, weights: Mapping[Candidate, float], names: Sequence[str], classifies: bool
) -> dict[str, Any]:
    """Return `cv_results_` but for its "params". `names` are the families'."""
    seconds, scores, losses = np.transpose([*log.values()])
    results = {
        "mean_fit_time": seconds,
        "param_metric": np.array([names[each.family] for each in log]),
    }
    for key in _PARAMETERS if classifies else (*_PARAMETERS, "epsilon"):
        results[f"param_{key}"] = np.array([getattr(each, key) for each in log])
    shares = np.array([weights.get(each, 0.0) for each in log])
    is_other = np.array([each != next(iter(weights)) for each in log])
    order = np.lexsort((losses, is_other, -shares))
    return results | {
        "mean_test_score": scores,
        "mean_test_loss": losses,
        "weight": shares / shares.sum(),
        "rank_test_score": 1 + order.argsort().astype(np.int32),
    }
