"""A coordinate search that starts where the metric's learning ended.

Those starting points are good and held-out rows are few, so a move must lower the loss
by more than the validation noise.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from nbsgd._selection.tuning.candidates import EXACT, Candidate
from nbsgd._selection.tuning.progress import TuningMonitor
from nbsgd._selection.tuning.trials import Trial, Trials

_FACTORS = {"C": 3.0, "gamma": 1.7, "epsilon": 2.0}  # of one move
_STANDARD_ERRORS = 0.7  # standard errors by which a move must lower the loss
_LEAST_GAIN = 0.002  # of the loss, for a further move to be tried
_LEAST_SLOW_GAIN = 0.002  # the least fall in the loss for which a slow fit is accepted
_NEGLIGIBLE = 0.0005  # the rise in the loss that is accepted for a faster fit
_CLOSE = 1.1  # times the best start's loss, within which another metric is tuned too

_loss = attrgetter("loss")


class CoordinateSearch:
    """Searches while `seconds` last."""

    def __init__(
        self, trials: Trials, monitor: TuningMonitor, max_moves: int, seconds: float
    ) -> None:
        self._trials, self._monitor, self._max_moves = trials, monitor, max_moves
        self._deadline = monitor.run.elapsed + seconds

    def run(self, starts: Sequence[Candidate]) -> list[Trial]:
        """Return a trial for each start. The most promising ones are improved."""
        tried = sorted(self._try(starts, None), key=_loss)
        self._monitor.offer(winner := tried[0])
        runners_up = [
            index
            for index, each in enumerate(tried)
            if each.candidate.family != winner.candidate.family
            and each.candidate.model == EXACT  # others take too long to tune twice
            and each.loss < _CLOSE * winner.loss
        ]
        for index in [0, *runners_up[:1]]:
            for name, factor in _FACTORS.items():
                if getattr(tried[index].candidate, name):
                    tried[index] = self._descend(tried[index], name, factor)
        return [self._speed_up(each) for each in tried]

    def _descend(self, trial: Trial, name: str, factor: float) -> Trial:
        """Look both ways along one coordinate, and follow the better one."""
        factors = [1 / factor, factor]
        for _ in range(self._max_moves):
            before, value = trial, getattr(trial.candidate, name)
            trial = self._move(before, name, [value * each for each in factors])
            if not trial.loss < (1 - _LEAST_GAIN) * before.loss:
                break
            factors = [getattr(trial.candidate, name) / value]
        return trial

    def _speed_up(self, trial: Trial) -> Trial:
        """Lower the C of a slow candidate to speed it up, while that costs little."""
        limit = trial.loss + _NEGLIGIBLE
        for _ in range(self._max_moves):
            if not (trial.is_slow and self._has_time(trial, 1)):
                break
            C = trial.candidate.C / _FACTORS["C"]
            [faster] = self._try([replace(trial.candidate, C=C)], None)
            if faster.loss > limit:
                break
            trial = faster
        return trial

    def _has_time(self, like: Trial, count: int) -> bool:
        end = self._monitor.run.elapsed + self._trials.n_batches(count) * like.seconds
        return not self._monitor.stopped and end < self._deadline

    def _move(self, trial: Trial, name: str, values: Sequence[float]) -> Trial:
        """Return the trial with the best of these values, if that beats this one."""
        if not self._has_time(trial, len(values)):
            return trial
        changes: list[dict[str, Any]] = [{name: value} for value in values]
        candidates = [replace(trial.candidate, **change) for change in changes]
        winner = min(self._try(candidates, trial), key=_loss)
        self._monitor.offer(best := winner if _beats(winner, trial) else trial)
        return best

    def _try(
        self, candidates: Sequence[Candidate], neighbour: Trial | None
    ) -> list[Trial]:
        left = self._deadline - self._monitor.run.elapsed
        return self._trials.run(candidates, neighbour, left)


def _beats(trial: Trial, other: Trial) -> bool:
    gains = other.validation.losses - trial.validation.losses
    noise = _STANDARD_ERRORS * gains.std() * math.sqrt(len(gains))
    return bool(gains.sum() > max(noise, _LEAST_SLOW_GAIN * trial.is_slow))
