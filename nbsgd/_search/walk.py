"""gammas="search": walk gamma, and extend C, until the score stops rising."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nbsgd._search.results import Candidate, fold_scores

# Scores some values of C at one gamma. It returns nothing once the time is up.
Measure: TypeAlias = Callable[[np.ndarray, float | str], list[Candidate]]

_GAMMA_STEP = 10**0.5
_MOST_GAMMA_STEPS = 8
_PATIENCE = 2  # steps without a gain, since one may be the folds' noise
_C_STEPS = 10 ** (np.arange(1, 5) / 4)  # an extension of C, by one decade
_MOST_EXTENSIONS = 4


def walk(
    measure: Measure, Cs: np.ndarray, start: float | str, moves_gamma: bool
) -> list[Candidate]:
    """Return all candidates tried, by ascending C and gamma."""
    Cs = np.unique(Cs)
    tried = first = _best_path(measure, Cs, start)
    # Downwards first: most gains lie there, and those paths are the cheaper ones.
    for factor in (1 / _GAMMA_STEP, _GAMMA_STEP) if moves_gamma else ():
        gamma, misses = float(start), 0
        for _ in range(_MOST_GAMMA_STEPS):
            gamma *= factor
            if not (path := _best_path(measure, Cs, gamma)):
                break
            gain, noise = _compare(path, tried)
            tried = tried + path
            misses = 0 if gain > 0 else misses + (1 if gain >= -noise else _PATIENCE)
            if misses >= _PATIENCE:
                break
        if len(tried) > len(first) and np.greater(*_compare(tried, first)):
            break  # a clear gain on one side rules out the other
    return sorted(tried, key=lambda candidate: candidate[:2])


def _best_path(measure: Measure, Cs: np.ndarray, gamma: float | str) -> list[Candidate]:
    """Score `Cs`, and go on beyond an end that is better than all other values."""
    path = measure(Cs, gamma)
    for _ in range(_MOST_EXTENSIONS if path else 0):
        means, n_before = _means(path), len(path)
        if means[-1] > means[:-1].max(initial=-np.inf):
            path = path + measure(path[-1].C * _C_STEPS, gamma)
        elif means[0] > means[1:].max(initial=-np.inf):
            path = measure(path[0].C / _C_STEPS[::-1], gamma) + path
        if len(path) == n_before:
            break
    return path


def _compare(new: list[Candidate], old: list[Candidate]) -> tuple[float, float]:
    """Return the gain of the best of `new` over that of `old`, and twice its error."""
    scores, means = fold_scores(new + old), _means(new + old)
    best_new, best_old = means[: len(new)].argmax(), means[len(new) :].argmax()
    with np.errstate(invalid="ignore"):
        gains = scores[:, best_new] - scores[:, len(new) + best_old]
        return float(gains.mean()), float(2 * gains.std() / np.sqrt(len(gains)))


def _means(candidates: list[Candidate]) -> np.ndarray:
    means = fold_scores(candidates).mean(axis=0)
    return np.where(np.isnan(means), -np.inf, means)
