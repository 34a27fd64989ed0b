"""Cross-validation over C and gamma: one joblib task for each fold and gamma."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from nbsgd._common.cancel import CancelToken
from nbsgd._common.monitor import Monitor
from nbsgd._common.parameters import ParameterError, check_Cs, check_gamma
from nbsgd._common.run import Run
from nbsgd._common.warning import warn_caller
from nbsgd._data.dataset import Dataset
from nbsgd._data.folds import Fold
from nbsgd._kernel.gamma import default_rule, resolve_gamma
from nbsgd._selection.fold_path import PathOutcome, PathTask, Validator
from nbsgd._selection.line_search import extend_Cs, line_search
from nbsgd._selection.results import GridPoint, tabulate

_KERNELS_WITHOUT_GAMMA = ("linear", "precomputed")
_TYPICAL_GAMMAS = 6  # values of gamma, among which `max_time` is shared


class Grid(NamedTuple):
    """The checked `Cs` and `gammas`. If it `moves_gamma`, it starts at one rule."""

    Cs: np.ndarray
    gammas: list[float | str]
    is_count: bool
    moves_gamma: bool
    kernel: Any

    @classmethod
    def check(cls, parameters: Mapping[str, Any]) -> Self:
        Cs, gammas, kernel = (parameters[key] for key in ("Cs", "gammas", "kernel"))
        is_count, rule = isinstance(Cs, int | np.integer), default_rule(kernel)
        if gammas is None:
            gammas = "search" if is_count else rule
        moves_gamma = isinstance(gammas, str) and gammas == "search"
        gammas = _check_gammas(rule if moves_gamma else gammas)
        return cls(check_Cs(Cs), gammas, is_count, moves_gamma, kernel)

    @property
    def uses_gamma(self) -> bool:
        return not (callable(self.kernel) or self.kernel in _KERNELS_WITHOUT_GAMMA)

    def scaled_to(self, data: Dataset) -> Self:
        """Raise a linear kernel's default Cs for small rows, which need a large C."""
        if not (self.is_count and self.kernel == "linear"):
            return self
        X, weight = data.X, data.sample_weight
        factor = resolve_gamma("variance", X, weight, "linear", warn=False)
        return self._replace(Cs=self.Cs * max(1.0, factor))


class GridSearch:
    """Validates points of a grid on all `folds`, within the time of `run`."""

    def __init__(
        self,
        validator: Validator,
        data: Dataset,
        folds: list[Fold],
        n_jobs: int | None,
        run: Run,
    ) -> None:
        self._validator, self._data, self._folds = validator, data, folds
        self._n_jobs, self._run = n_jobs, run
        self._outcomes: list[PathOutcome] = []
        self._time_share: float | None = None

    def run(self, grid: Grid, first_gamma: float) -> dict[str, np.ndarray]:
        """Return the table of results."""
        n_paths, run = len(self._folds) * len(grid.gammas), self._run
        at_once = min(effective_n_jobs(self._n_jobs), n_paths)
        # Workers of joblib find their own share of the cores, unless a count was set.
        self._n_threads: int | None = max(1, run.n_threads // at_once)
        if at_once > 1 and self._validator.learner.parameters["n_threads"] is None:
            self._n_threads = None
        if run.max_time is not None:
            n_batches = math.ceil(n_paths / at_once) * (
                _TYPICAL_GAMMAS if grid.moves_gamma else 1
            )
            self._time_share = run.max_time / (n_batches + 1)
        total = None if grid.moves_gamma or grid.is_count else n_paths
        with Monitor(Run(verbose=run.verbose), ["step"], total=total) as self._bar:
            if grid.moves_gamma:
                start = first_gamma if grid.uses_gamma else "scale"
                candidates = line_search(self._step, grid.Cs, start, grid.uses_gamma)
            elif grid.is_count:
                candidates = extend_Cs(self._step, grid.Cs, grid.gammas)
            else:
                candidates = self._measure(grid.Cs, grid.gammas)
        results = tabulate(candidates)
        self._report_failures(np.isnan(results["mean_test_score"]).all())
        return results

    @property
    def largest_gap(self) -> float | None:
        """The largest duality gap of a fit that missed `tol`."""
        return max((gap for each in self._outcomes for gap in each.gaps), default=None)

    def time_left(self) -> float | None:
        """The seconds of `max_time` for the fit to all rows: its share, at least."""
        return self._time_share and max(self._time_share, self._run.time_left)

    def _step(self, Cs: np.ndarray, gammas: Sequence[float | str]) -> list[GridPoint]:
        is_late = self._run.time_left <= (self._time_share or 0)
        return [] if is_late and self._outcomes else self._measure(Cs, gammas)

    def _measure(
        self, Cs: np.ndarray, gammas: Sequence[float | str]
    ) -> list[GridPoint]:
        """Score a grid on all folds. Gamma varies fastest, as in GridSearchCV."""
        token, n_earlier = CancelToken(), len(self._outcomes)
        task = PathTask(Cs, self._n_threads, self._time_share, token)
        calls = (
            delayed(task)(self._validator, self._data, number, fold, gamma)
            for number, fold in enumerate(self._folds)
            for gamma in gammas
        )
        streams = get_active_backend(prefer="threads")[0].supports_return_generator
        form = "generator" if streams else "list"
        with token:
            for each in Parallel(self._n_jobs, prefer="threads", return_as=form)(calls):
                self._outcomes.append(each)
                self._bar.record(step=len(self._outcomes))
        measures = np.reshape(
            [outcome.measures for outcome in self._outcomes[n_earlier:]],
            (len(self._folds), len(gammas), len(Cs)),
        )
        return [
            GridPoint(float(C), gamma, measures[:, column, index])
            for index, C in enumerate(Cs)
            for column, gamma in enumerate(gammas)
        ]

    def _report_failures(self, all_failed: bool) -> None:
        """Raise each of the paths' warnings once, wherever they ran."""
        notes = {str(note): note for each in self._outcomes for note in each.warnings}
        for note in notes.values():
            warn_caller(str(note), type(note))
        failures = [failure for each in self._outcomes for failure in each.failures]
        if failures and all_failed:
            raise ValueError(f"No value of C has a score in all folds. {failures[0]}")
        scores = np.concatenate(
            [each.measures["test_score"] for each in self._outcomes]
        )
        if (n_missing := np.isnan(scores).sum()) and not all_failed:
            warn_caller(
                f"{n_missing} of {len(scores)} scores are NaN. Their candidates rank "
                "last, but a fold without any score is left out of the means. "
                + "".join(failures[:1])
            )


def _check_gammas(gammas: Any) -> list[float | str]:
    values = np.atleast_1d(np.asarray(gammas, dtype=object))
    if values.ndim != 1 or not len(values):
        raise ParameterError(
            "gammas must be None, 'search', one gamma or a non-empty list, got "
            f"{gammas!r}."
        )
    for gamma in values:
        if gamma != 0 or isinstance(gamma, bool):
            check_gamma("Each of gammas", gamma)
    return [str(gamma) if isinstance(gamma, str) else float(gamma) for gamma in values]
