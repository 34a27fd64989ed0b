"""The learners of a stream, the race between their members, and their mixture."""

import math
from dataclasses import replace

import numpy as np

from nbsgd._common.arrays import stack
from nbsgd._common.features import Matrix
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.sgd.race import weighted_sum
from nbsgd._data.dataset import Dataset
from nbsgd._io.constraints import Count
from nbsgd._io.fields import stored
from nbsgd._model.expansion import Expansion
from nbsgd._solvers.online.after_fit import OnlineNewton
from nbsgd._solvers.online.detector import BLOCK_STEPS, LONGEST_GAP
from nbsgd._solvers.online.held import copy_rows
from nbsgd._solvers.online.learner import (
    AVERAGE,
    FITTED,
    LAST_ITERATE,
    RECENT_AVERAGE,
    FixedModel,
)
from nbsgd._solvers.online.linear import OnlineLinear
from nbsgd._solvers.online.online_sgd import OnlineSGD
from nbsgd._solvers.online.race import Race
from nbsgd._solvers.online.records import StreamLog

# The t statistic by which a member must lead to draw level. The latest rows say less
# about rows that lie further ahead, so the handicap of a short memory grows with the
# chunks, up to `_LONG_HORIZON` rows.
_HANDICAPS = {FITTED: 0.0, AVERAGE: 0.0, RECENT_AVERAGE: 0.5, LAST_ITERATE: 1.0}
_LONG_HORIZON = 64
_FITTED_LEAD = 1.0  # a refined fit is better than SGD's steps, until shown otherwise
_JUDGED_ROWS = 120  # of a block; more would slow a stream that comes in large chunks
_TRIAL_STEPS = 2 * BLOCK_STEPS
# A burst of odd rows must not cost a model. So a beaten learner stays for this share
# of the steps so far, in which it may win again.
_GRACE_SHARE = 1 / 8


@stored("Entrants")
class Entrants:
    """The members are those of `fitted` and `sgd`, and one of the `challenger`.

    The challenger is a fresh start, or the learner that one has beaten. It has a gamma
    of its own, so it is never mixed: it changes places with `sgd`, or leaves at step
    `challenger_end`. `horizon` is the length of the last chunk.
    """

    def __init__(
        self,
        sgd: OnlineSGD | OnlineLinear,
        fitted: OnlineNewton | FixedModel | None = None,
        challenger: OnlineSGD | OnlineLinear | None = None,
        challenger_end: Count = 0,
        fitted_end: Count = 0,
        race: Race | None = None,
        horizon: Count = _LONG_HORIZON,
    ) -> None:
        self.sgd, self.fitted, self.challenger = sgd, fitted, challenger
        self.challenger_end, self.fitted_end = challenger_end, fitted_end
        self.horizon = horizon
        self._list_members()
        self.race = race or Race.of(self._n_judged)

    def validate(self) -> None:
        if self.race.n_members != self._n_judged:
            raise ValueError("the race of the stream does not fit its learners")

    def _list_members(self) -> None:
        self._mixed = [each for each in (self.fitted, self.sgd) if each]
        self._members = [
            (each, i) for each in self._mixed for i in range(len(each.members))
        ]
        self.names = [each.members[i] for each, i in self._members]
        self._handicaps = np.array([_HANDICAPS[name] for name in self.names])
        self._handicaps *= self.horizon / _LONG_HORIZON
        self._handicaps[0] -= _FITTED_LEAD * bool(self.fitted)
        self._n_judged = len(self.names) + bool(self.challenger)
        # A fresh start is best at its end, and an old learner in its average.
        is_old = (
            self.challenger
            and self.challenger.counters.n_steps > self.sgd.counters.n_steps
        )
        self._challenging_member = 0 if is_old else -1
        self._last_scored: tuple[bytes, np.ndarray] | None = None

    def replace_sgd(self, sgd: OnlineSGD | OnlineLinear) -> None:
        """Let a learner with the same members take over their record."""
        self.sgd = sgd
        self._list_members()

    # Learning

    def judge(self, data: Dataset, horizon: int) -> None:
        """Record each member's errors on rows that it has yet to learn.

        They are part of a chunk of `horizon` rows, which is how far the user predicts.
        """
        if self._n_judged == 1 or not data.n_rows:
            return
        if self.horizon != min(horizon, _LONG_HORIZON):
            self.horizon = min(horizon, _LONG_HORIZON)
            self._list_members()
        share_of_chunk, stride = data.n_rows / horizon, -(-horizon // _JUDGED_ROWS)
        if stride > 1 or data.chosen is not None:
            data = copy_rows(data, np.arange(0, data.n_rows, stride))
        scores = self._member_scores(data.X)
        if self.challenger:
            own = self.challenger.scores(data.X)[:, [self._challenging_member]]
            scores = np.concatenate([scores, own], axis=1)
        if (scaler := self.sgd.statistics.scaler).is_per_target:
            # In the user's units, the largest target would decide alone.
            scores, data = scores / scaler.scale, data._replace(y=data.y / scaler.scale)
        self.race.record(self.sgd.settings.objective, scores, data, share_of_chunk)

    def update(self, data: Dataset, pool: ThreadPool) -> None:
        self._last_scored = None
        for learner in self._mixed:
            learner.update(data, pool)
        if self.challenger:
            self.challenger.update(data, pool)

    def enter(self, challenger: OnlineSGD | OnlineLinear, step: int) -> None:
        self.challenger, self.challenger_end = challenger, step + _TRIAL_STEPS
        self.race = self.race.keep([*range(len(self._members))], n_new=1)
        self._list_members()

    def review(self, step: int) -> bool:
        """Let go of the learners that lost. Return whether the challenger has won."""
        race, size = self.race, len(self._members)
        leader = int(race.weights(self._handicaps).argmax())
        grace_end = step + min(int(_GRACE_SHARE * step), LONGEST_GAP) + _TRIAL_STEPS
        members = [*range(size)]
        challengers = [size] if self.challenger else []
        if self.challenger and race.beats(size, leader):
            new, old = self.challenger, self.sgd
            old.log.offset += old.counters.n_steps - new.counters.n_steps
            new.log, old.log = old.log, StreamLog()
            self.sgd, self.challenger, self.challenger_end = new, old, grace_end
            first = bool(self.fitted)
            challengers = [size - 1 if self._challenging_member == 0 else int(first)]
            members[first:], leader = [size] * len(new.members), size
        elif step >= self.challenger_end:
            self.challenger, challengers = None, []
        if not (self.fitted and race.beats(leader, 0)):
            self.fitted_end = grace_end
        elif step >= self.fitted_end:
            self.fitted, members = None, members[1:]
        self.race = race.keep(members + challengers)
        self._list_members()
        return leader == size

    # Predicting

    def weights(self) -> np.ndarray:
        """Weigh the heaviest members that share a kernel and fit in the budget."""
        weights, sgd = self.race.weights(self._handicaps), self.sgd
        room = sgd.settings.largest_size or math.inf
        if isinstance(sgd, OnlineLinear) or not (
            self.fitted or room < len(weights) * sgd.run.descent.cap
        ):
            return weights
        kernel = None
        for member in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]:
            learner, i = self._members[member]
            size = learner.n_vectors(i)
            if kernel is None or (learner.kernel == kernel and size <= room):
                room, kernel = room - size, learner.kernel
            else:
                weights[member] = 0
        return weights / weights.sum()

    def mixture(self) -> Expansion:
        """Return the weighted mean of the members, as one expansion."""
        weights = self.weights()
        pairs = zip(weights, self._members, strict=True)
        parts = [(weight, each.model(i)) for weight, (each, i) in pairs if weight]
        model = parts[0][1]
        if len(parts) > 1:
            model = replace(
                model,
                vectors=stack([each.vectors for _, each in parts]),
                coef=np.hstack([weight * each.coef for weight, each in parts]),
                intercept=np.sum(
                    [weight * each.intercept for weight, each in parts], 0
                ),
            )
        if self.sgd.settings.has_weight_vectors:
            identity = np.eye(model.n_outputs)
            return replace(model, vectors=model.weight_vectors(), coef=identity)
        return model

    def scores(self, X: Matrix) -> np.ndarray:
        """Return the `mixture`'s scores, without building it."""
        return weighted_sum(self._member_scores(X), self.weights())

    def _member_scores(self, X: Matrix) -> np.ndarray:
        """A row that was just predicted is not scored again when it is judged."""
        key = X.tobytes() if isinstance(X, np.ndarray) and len(X) == 1 else b""
        if key and self._last_scored and self._last_scored[0] == key:
            return self._last_scored[1]
        scores = self.sgd.scores(X)
        if self.fitted:
            scores = np.concatenate([self.fitted.scores(X), scores], axis=1)
        self._last_scored = key, scores
        return scores
