"""A line search in log gamma, which extends the grid of C while the score rises."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from nbsgd._selection.results import GridPoint, fold_scores

# Scores some values of C at some of gamma. It returns nothing once the time is up.
Measure: TypeAlias = Callable[[np.ndarray, Sequence[float | str]], list[GridPoint]]

_GAMMA_STEP = 10**0.5
_MOST_GAMMA_STEPS = 8
_PATIENCE = 2  # steps without a gain, since one may be the folds' noise
_C_STEPS = 10 ** (np.arange(1, 5) / 4)  # an extension of C, by one decade
_MOST_EXTENSIONS = 4
_MIN_C_RATIO = 3  # an end is compared with the values at least this factor away
_LEAST_GAIN = 0.1  # in standard deviations of the folds' scores


def line_search(
    measure: Measure, Cs: np.ndarray, start: float | str, moves_gamma: bool
) -> list[GridPoint]:
    """Return all candidates tried, by ascending C and gamma."""
    Cs = np.unique(Cs)
    tried = first = extend_Cs(measure, Cs, [start])
    # Smaller gammas come first: most gains lie there, and those paths are cheaper.
    # Upwards only a loss ends the search, as all kernels too wide for y score alike.
    directions = (1 / _GAMMA_STEP, _PATIENCE), (_GAMMA_STEP, _MOST_GAMMA_STEPS)
    for factor, patience in directions if moves_gamma else ():
        gamma, misses = float(start), 0
        for _ in range(_MOST_GAMMA_STEPS):
            gamma *= factor
            if not (path := extend_Cs(measure, Cs, [gamma])):
                break
            before, tried = tried, tried + path
            gain, noise = _compare(path, before)
            misses = 0 if _is_rising(path, before) else misses + 1
            if misses >= patience or gain < -noise:
                break
        if len(tried) > len(first) and np.greater(*_compare(tried, first)):
            break  # a clear gain on one side rules out the other
    return sorted(tried, key=lambda candidate: candidate[:2])


def extend_Cs(
    measure: Measure, Cs: np.ndarray, gammas: Sequence[float | str]
) -> list[GridPoint]:
    """Score `Cs`, and go on beyond an end towards which the score rises."""
    path = measure(Cs, gammas)
    for _ in range(_MOST_EXTENSIONS if path else 0):
        lowest, highest, n_before = path[0], path[-1], len(path)
        below = [each for each in path if each.C <= highest.C / _MIN_C_RATIO]
        above = [each for each in path if each.C >= lowest.C * _MIN_C_RATIO]
        if _is_rising(path[-len(gammas) :], below):
            path = path + measure(highest.C * _C_STEPS, gammas)
        elif _is_rising(path[: len(gammas)], above):
            path = measure(lowest.C / _C_STEPS[::-1], gammas) + path
        if len(path) == n_before:
            break
    return path


def _is_rising(new: list[GridPoint], old: list[GridPoint]) -> bool:
    """Tell whether the best of `new` beats that of `old` by enough to matter."""
    if not old:
        return True
    scores, means = fold_scores(new + old), _means(new + old)
    best = means[: len(new)].argmax()
    if not np.isfinite(means[best]):
        return False
    least = _LEAST_GAIN * scores[:, best].std()
    return bool(means[best] - least > means[len(new) :].max())


def _compare(new: list[GridPoint], old: list[GridPoint]) -> tuple[float, float]:
    """Return the gain of `new`'s best over `old`'s, and twice its standard error."""
    scores, means = fold_scores(new + old), _means(new + old)
    best_new, best_old = means[: len(new)].argmax(), means[len(new) :].argmax()
    with np.errstate(invalid="ignore"):
        gains = scores[:, best_new] - scores[:, len(new) + best_old]
        return float(gains.mean()), float(2 * gains.std() / np.sqrt(len(gains)))


def _means(candidates: list[GridPoint]) -> np.ndarray:
    means = fold_scores(candidates).mean(axis=0)
    return np.where(np.isnan(means), -np.inf, means)
