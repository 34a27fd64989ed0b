"""Move a classifier's threshold to where the user's scoring is highest."""

import numpy as np

from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.out_of_fold import OutOfFold
from nbsgd._selection.tuning.scorer import HeldOutScorer
from nbsgd._selection.tuning.validation import user_score

_N_THRESHOLDS, _TAIL = 41, 0.002
_POWERS = np.linspace(0, 1.5, 13)
_WINDOW = np.array([1, 2, 3, 2, 1]) / 9  # since the score is noisy between neighbours
_ROUNDING = 1e-9


def tune_thresholds(
    held_out: OutOfFold, targets: Targets, scorer: HeldOutScorer, log_prior: np.ndarray
) -> np.ndarray | None:
    """Return what to take off the scores, or None if nothing gains.

    Of more than two classes, each one's probability is divided by a power of its
    frequency (logit adjustment, Menon et al. 2021).
    """
    if targets.n_classes == 2:
        ends = np.quantile(held_out.predictions, [_TAIL, 1 - _TAIL])
        options = np.linspace(ends[0], ends[1], _N_THRESHOLDS)[:, None]
    else:
        options = _POWERS[:, None] * log_prior
    scores = np.array([user_score(held_out, targets, scorer, each) for each in options])
    padded = np.pad(scores, len(_WINDOW) // 2, "edge")
    best = np.nan_to_num(np.convolve(padded, _WINDOW, "valid"), nan=-np.inf).argmax()
    gain = scores[best] - user_score(held_out, targets, scorer)
    return options[best] if gain > _ROUNDING * abs(scores[best]) else None
