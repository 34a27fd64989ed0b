"""Fit candidates on every holdout, side by side, and keep what was found."""

from collections.abc import Iterable, Sequence
from itertools import islice
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from nbsgd._auto.candidates import Recipe, pair_scores
from nbsgd._auto.holdout import Holdout
from nbsgd._auto.judge import Judge, Verdict
from nbsgd._auto.settings import AutoSettings
from nbsgd._auto.task import Task
from nbsgd._common.features import Matrix
from nbsgd._common.warning import collect_warnings
from nbsgd._common.workers import side_by_side
from nbsgd._local.cells import constant

MOST_EXACT_ROWS = 40_000

_SLOW_WORK = 2e10  # steps times rows
_TOL = 0.03  # held-out scores settle long before the solver does
_STEPS_A_ROW = 200  # beyond which a candidate is too slow to be worth having
_LEAST_SECONDS = 0.05


class Arena(NamedTuple):
    """A holdout, with its training and held-out rows under each family's metric."""

    holdout: Holdout
    embedded: list[tuple[Matrix, Matrix]]


class Trial(NamedTuple):
    """A candidate, its model on each holdout, their mean costs, and the verdict.

    It `is_slow` if the exact solver would take long on all rows. Steps tell that, with
    those of its warm start, since seconds would make the choice differ between runs.
    """

    candidate: Recipe
    models: list[Any]
    seconds: float
    steps_a_row: float
    is_slow: bool
    verdict: Verdict

    @property
    def loss(self) -> float:
        return float(self.verdict.losses.sum())


class Trials:
    """Runs trials. `n_rows` is the mean number of rows that their models learn from."""

    def __init__(self, arenas: list[Arena], task: Task, settings: AutoSettings) -> None:
        self._arenas, self._task, self._settings = arenas, task, settings
        holdouts = [arena.holdout for arena in arenas]
        self.n_rows = float(np.mean([len(each.train) for each in holdouts]))
        held = np.concatenate([each.held for each in holdouts])
        share = np.concatenate(
            [np.full(len(each.held), each.share) for each in holdouts]
        )
        self._judge = Judge(settings.scorer, task, held, share)

    def n_waves(self, n_candidates: int) -> int:
        """Return how many fits each thread makes for so many candidates."""
        return -(-n_candidates * len(self._arenas) // self._settings.n_threads)

    def run(
        self, candidates: Sequence[Recipe], near: Trial | None, seconds: float | None
    ) -> list[Trial]:
        """Try candidates within `seconds`, starting from the models of `near`."""
        n_arenas = len(self._arenas)
        jobs = [(each, place) for each in candidates for place in range(n_arenas)]
        if seconds is not None:
            seconds = max(seconds / self.n_waves(len(candidates)), _LEAST_SECONDS)
        n_threads = max(1, self._settings.n_threads // len(jobs))

        def fit(job: tuple[Recipe, int]) -> tuple[Any, float, np.ndarray]:
            candidate, place = job
            model = candidate.build(
                _TOL, self._settings.seed, n_threads=n_threads, max_time=seconds
            )
            if near is not None and candidate.budget is None:
                model = _warm(model, near.models[place])
            return self._fit(model, candidate, self._arenas[place])

        with side_by_side(fit, jobs, self._settings.n_threads) as results:
            return [
                self._sum_up(each, islice(results, n_arenas), near)
                for each in candidates
            ]

    def _sum_up(
        self, candidate: Recipe, results: Iterable[Any], near: Trial | None
    ) -> Trial:
        models, times, answers = zip(*results, strict=True)
        verdict = self._judge(np.concatenate(answers), candidate.balance)
        steps = np.mean([np.sum(getattr(model, "n_iter_", 0)) for model in models])
        steps_a_row = float(steps / self.n_rows) + (near.steps_a_row if near else 0)
        is_slow = (
            steps_a_row * min(len(self._task.y), MOST_EXACT_ROWS) ** 2 > _SLOW_WORK
        )
        seconds = float(np.mean(times))
        return Trial(candidate, list(models), seconds, steps_a_row, is_slow, verdict)

    def _fit(
        self, model: Any, candidate: Recipe, arena: Arena
    ) -> tuple[Any, float, np.ndarray]:
        train, n_classes = arena.holdout.train, self._task.n_classes
        X, X_held = arena.embedded[candidate.family]
        y, began = self._task.y[train], perf_counter()
        if n_classes and (y == y[0]).all():
            model = constant(y[:1], is_label=True)
        else:
            if candidate.budget is None:
                model.set_params(max_iter=_STEPS_A_ROW * len(y))
            with collect_warnings():  # a candidate's troubles show in its score
                model.fit(X, y, self._task.balanced(candidate.balance)[train])
        seconds = perf_counter() - began
        if n_classes:
            return model, seconds, pair_scores(model, X_held, np.arange(n_classes))
        return model, seconds, model.predict(X_held)


def _warm(model: Any, earlier: Any) -> Any:
    """Return a model with these arguments that goes on from an earlier solution."""
    if type(earlier) is not type(model):
        return model
    twin = object.__new__(type(model))
    vars(twin).update(vars(earlier) | vars(model) | {"warm_start": True})
    return twin
