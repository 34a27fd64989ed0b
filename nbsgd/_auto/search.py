"""A coordinate search that starts where the metric's learning ended.

Those starts are good, and held-out rows are few. So a move must gain more than their
noise explains.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nbsgd._auto.candidates import Candidate
from nbsgd._auto.progress import TuningMonitor
from nbsgd._auto.trials import Trial, Trials

_FACTORS = {"C": 3.0, "gamma": 1.7, "epsilon": 2.0}  # of one move
_BALANCES = (0.5, 1.0)
_MOST_MOVES = 4  # along one coordinate
_EVIDENCE = 0.7  # standard errors by which a move must lower the loss
_LEAST_GAIN = 0.002  # of the loss, for a further move to be tried


class CoordinateSearch:
    """Holds the `best` trial so far. With `by_score`, the user's score comes first."""

    def __init__(self, trials: Trials, monitor: TuningMonitor, by_score: bool) -> None:
        self._trials, self._monitor, self._by_score = trials, monitor, by_score
        self._rows: list[tuple[Candidate, float, float, float]] = []
        self._deadline = math.inf
        self.best: Trial

    def run(self, starts: Sequence[Candidate], seconds: float) -> None:
        """Try the starts, and improve on the best while `seconds` last."""
        self._deadline = self._monitor.elapsed + seconds
        self._try(starts[:1] if self._monitor.stopped else starts, None)
        if self._by_score and self.best.candidate.classifies:
            self._move([replace(self.best.candidate, balance=b) for b in _BALANCES])
        for name, factor in _FACTORS.items():
            if getattr(self.best.candidate, name):
                self._descend(name, factor)

    def results(self, names: Sequence[str]) -> dict[str, Any]:
        """Return `cv_results_` but for its "params". `names` are the families'."""
        candidates, seconds, scores, losses = zip(*self._rows, strict=True)
        results = {"mean_fit_time": np.array(seconds)}
        params = [describe(each, names) for each in candidates]
        for key in params[0]:
            results[f"param_{key}"] = np.array([each[key] for each in params])
        is_other = [each != self.best.candidate for each in candidates]
        costs = -np.array(scores) * self._by_score
        ranks = 1 + np.lexsort((losses, costs, is_other)).argsort().astype(np.int32)
        return results | {
            "mean_test_score": np.array(scores),
            "mean_test_loss": np.array(losses),
            "rank_test_score": ranks,
        }

    def _descend(self, name: str, factor: float) -> None:
        """Look both ways along one coordinate, and follow the better one."""
        factors = [1 / factor, factor]
        for _ in range(_MOST_MOVES):
            before = self.best
            value = getattr(before.candidate, name)
            self._move(
                [replace(before.candidate, **{name: value * f}) for f in factors]
            )
            is_slight = self.best.loss > (1 - _LEAST_GAIN) * before.loss
            if self.best is before or (is_slight and not self._by_score):
                return
            factors = [getattr(self.best.candidate, name) / value]

    def _move(self, candidates: Sequence[Candidate]) -> None:
        needed = self._trials.n_waves(len(candidates)) * self.best.seconds
        if (
            not self._monitor.stopped
            and self._monitor.elapsed + needed < self._deadline
        ):
            self._try(candidates, self.best)

    def _try(self, candidates: Sequence[Candidate], near: Trial | None) -> None:
        left = self._deadline - self._monitor.elapsed
        trials = self._trials.run(candidates, near, left if left < math.inf else None)
        leader = min(trials, key=self._cost)
        if near is None or self._beats(leader, near):
            self.best = leader
        for trial in trials:
            self._rows.append(
                (trial.candidate, trial.seconds, trial.verdict.score, trial.loss)
            )
            self._monitor.note("search", self.best.verdict.score)

    def _cost(self, trial: Trial) -> tuple[float, float]:
        score = trial.verdict.score if self._by_score else 0.0
        return (math.inf if math.isnan(score) else -score), trial.loss

    def _beats(self, trial: Trial, best: Trial) -> bool:
        if self._cost(trial)[0] != self._cost(best)[0]:
            return self._cost(trial) < self._cost(best)
        gains = best.verdict.losses - trial.verdict.losses
        return bool(gains.sum() > _EVIDENCE * gains.std() * math.sqrt(len(gains)))


def describe(candidate: Candidate, names: Sequence[str]) -> dict[str, Any]:
    """Return a candidate's entry of "params"."""
    own = "balance" if candidate.classifies else "epsilon"
    keys = ("kernel", "gamma", "C", "loss", own)
    return {"metric": names[candidate.family]} | {
        k: getattr(candidate, k) for k in keys
    }
