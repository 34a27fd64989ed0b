"""A coordinate search that starts where the metric's learning ended.

Those starting points are good and held-out rows are few, so a move must lower the loss
by more than the validation noise.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nbsgd._selection.tuning.candidates import Candidate
from nbsgd._selection.tuning.progress import TuningMonitor
from nbsgd._selection.tuning.settings import TuningSettings
from nbsgd._selection.tuning.trials import Trial, Trials

_FACTORS = {"C": 3.0, "gamma": 1.7, "epsilon": 2.0}  # of one move
_BALANCES = (0.5, 1.0)
_STANDARD_ERRORS = 0.7  # standard errors by which a move must lower the loss
_LEAST_GAIN = 0.002  # of the loss, for a further move to be tried
_LEAST_SLOW_GAIN = 0.002  # the least fall in the loss for which a slow fit is accepted
_NEGLIGIBLE = 0.0005  # the rise in the loss that is accepted for a faster fit
_CLOSE = 1.1  # times the best start's loss, within which another metric is tuned too


class CoordinateSearch:
    """Holds the `best` trial so far. A user's scoring takes priority over the loss."""

    def __init__(
        self, trials: Trials, monitor: TuningMonitor, settings: TuningSettings
    ) -> None:
        self._trials, self._monitor = trials, monitor
        self._by_score, self._max_moves = settings.has_scoring, settings.plan.max_moves
        self._rows: list[tuple[Candidate, float, float, float]] = []
        self._deadline = math.inf
        self.best: Trial

    def run(self, starts: Sequence[Candidate], seconds: float) -> None:
        """Try the starts, and improve on the best while `seconds` last."""
        self._deadline = self._monitor.run.elapsed + seconds
        tried = self._try(starts[:1] if self._monitor.stopped else starts, None)
        winner, *others = sorted(tried, key=self._cost)
        self._keep(winner)
        runners_up = [
            each
            for each in others
            if each.candidate.family != winner.candidate.family
            and each.candidate.budget is None  # those take too long to tune twice
            and each.loss < _CLOSE * winner.loss
        ]
        for trial in [winner, *runners_up[:1]]:
            if self._by_score and trial.candidate.classifies:
                trial = self._move(trial, "balance", _BALANCES)
            for name, factor in _FACTORS.items():
                if getattr(trial.candidate, name):
                    trial = self._descend(trial, name, factor)
        if not self._by_score:
            self._speed_up()

    def results(self, names: Sequence[str]) -> dict[str, Any]:
        """Return `cv_results_` but for its "params". `names` are the families'."""
        candidates, seconds, scores, losses = zip(*self._rows, strict=True)
        results = {"mean_fit_time": np.array(seconds)}
        params = [describe(each, names) for each in candidates]
        for key in params[0]:
            results[f"param_{key}"] = np.array([each[key] for each in params])
        is_other = [each is not self.best.candidate for each in candidates]
        costs = -np.array(scores) * self._by_score
        ranks = 1 + np.lexsort((losses, costs, is_other)).argsort().astype(np.int32)
        return results | {
            "mean_test_score": np.array(scores),
            "mean_test_loss": np.array(losses),
            "rank_test_score": ranks,
        }

    def _descend(self, trial: Trial, name: str, factor: float) -> Trial:
        """Look both ways along one coordinate, and follow the better one."""
        factors = [1 / factor, factor]
        for _ in range(self._max_moves):
            before, value = trial, getattr(trial.candidate, name)
            trial = self._move(before, name, [value * each for each in factors])
            is_slight = trial.loss > (1 - _LEAST_GAIN) * before.loss
            if trial is before or (is_slight and not self._by_score):
                break
            factors = [getattr(trial.candidate, name) / value]
        return trial

    def _speed_up(self) -> None:
        """Lower the C of a slow winner, which speeds it up, while that costs little."""
        limit = self.best.loss + _NEGLIGIBLE
        for _ in range(self._max_moves):
            if not (self.best.is_slow and self._has_time(self.best, 1)):
                return
            candidate = self.best.candidate
            [trial] = self._try(
                [replace(candidate, C=candidate.C / _FACTORS["C"])], None
            )
            if trial.loss > limit:
                return
            self._keep(trial)

    def _has_time(self, like: Trial, count: int) -> bool:
        end = self._monitor.run.elapsed + self._trials.n_batches(count) * like.seconds
        return not self._monitor.stopped and end < self._deadline

    def _move(self, trial: Trial, name: str, values: Sequence[Any]) -> Trial:
        """Return the trial with the best of these values, if that beats this one."""
        if not self._has_time(trial, len(values)):
            return trial
        candidates = [replace(trial.candidate, **{name: value}) for value in values]
        winner = min(self._try(candidates, trial), key=self._cost)
        if self._beats(winner, trial):
            trial = winner
        self._keep(min(self.best, trial, key=self._cost))
        return trial

    def _try(
        self, candidates: Sequence[Candidate], neighbour: Trial | None
    ) -> list[Trial]:
        left = self._deadline - self._monitor.run.elapsed
        trials = self._trials.run(
            candidates, neighbour, left if left < math.inf else None
        )
        self._rows += [
            (t.candidate, t.seconds, t.validation.score, t.loss) for t in trials
        ]
        return trials

    def _keep(self, best: Trial) -> None:
        self.best = best
        self._monitor.note("search", best.validation.score)

    def _cost(self, trial: Trial) -> tuple[float, float]:
        score = trial.validation.score if self._by_score else 0.0
        return (math.inf if math.isnan(score) else -score), trial.loss

    def _beats(self, trial: Trial, other: Trial) -> bool:
        if self._cost(trial)[0] != self._cost(other)[0]:
            return self._cost(trial) < self._cost(other)
        gains = other.validation.losses - trial.validation.losses
        noise = _STANDARD_ERRORS * gains.std() * math.sqrt(len(gains))
        return bool(gains.sum() > max(noise, _LEAST_SLOW_GAIN * trial.is_slow))


def describe(candidate: Candidate, names: Sequence[str]) -> dict[str, Any]:
    """Return a candidate's entry of "params"."""
    own = "balance" if candidate.classifies else "epsilon"
    keys = ("kernel", "gamma", "C", "loss", own)
    return {"metric": names[candidate.family]} | {
        k: getattr(candidate, k) for k in keys
    }
