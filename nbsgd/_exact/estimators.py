"""ScreenedSVC and ScreenedSVR: one exact fit."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from nbsgd._common.cancel import CancelToken
from nbsgd._common.monitor import Callback, Monitor
from nbsgd._common.threads import resolve_threads
from nbsgd._common.validation import TrainingData, check_training_data, record_features
from nbsgd._exact.base import ExactClassifier, ExactModel, ExactRegressor
from nbsgd._exact.docstrings import with_entries
from nbsgd._exact.solver.problem import DualProblem, TrainingSet
from nbsgd._exact.solver.progress import HISTORY_KEYS, FitProgress, SolveProgress
from nbsgd._exact.solver.training import (
    Training,
    WarmStart,
    shortfall,
    warn_of_shortfall,
)
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._search.protocol import PathPoint


class _SingleFit(ExactModel):
    C: float
    gamma: float | str
    max_time: float | None
    warm_start: bool
    verbose: bool

    @with_entries
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        callback: Callback | None = None,
    ) -> Self:
        """Solve the SVM.

        Parameters
        ----------
        {fit}
        callback : callable, default=None
            Gets each record of `history_` as a dict, and stops the fit by
            returning True.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings = self._check_parameters()
        monitor = Monitor(
            HISTORY_KEYS,
            callback=callback,
            max_time=self.max_time,
            verbose=self.verbose,
        )
        data = check_training_data(
            X, y, sample_weight, numeric_target=self._numeric_target
        )
        rows = self._training_set(data)
        gamma = resolve_gamma(
            self.gamma,
            data.X,
            data.weight,
            settings.kernel,
            feature_names=data.feature_names,
        )
        training = Training(rows, settings, gamma, [self.C])
        with monitor:
            progress = FitProgress(monitor, len(rows.y))
            n_threads = resolve_threads(self.n_threads)
            [solutions] = training.run(progress, n_threads, self._warm_start(rows))
        if not monitor.asked_to_stop:
            cure = " With warm_start=True, another fit goes on from here."
            warn_of_shortfall(shortfall(solutions, settings.tol), "The solver", cure)
        self._adopt(training, float(self.C), solutions, monitor.history())
        record_features(self, data)
        return self

    def _row_weights(self, data: TrainingData) -> np.ndarray:
        return self._training_set(data).weight

    def _fit_path(
        self, data: TrainingData, Cs: np.ndarray, token: CancelToken
    ) -> Iterator[PathPoint]:
        settings = self._check_parameters()
        gamma = resolve_gamma(
            self.gamma, data.X, data.weight, settings.kernel, warn=False
        )
        training = Training(self._training_set(data), settings, gamma, Cs)
        progress = SolveProgress(Monitor(["step"], max_time=self.max_time), token)
        path = training.run(progress, resolve_threads(self.n_threads))
        for self.C, solutions in zip(training.Cs, path, strict=True):
            progress.poll()
            self._adopt(training, self.C, solutions, {})
            seconds = sum(solution.seconds for solution in solutions)
            missed = shortfall(solutions, settings.tol)
            yield PathPoint(seconds, len(self.support_), missed)

    def _warm_start(self, rows: TrainingSet) -> WarmStart | None:
        """The last solution, if it has a coefficient for each of these rows."""
        if not (self.warm_start and hasattr(self, "n_features_in_")):
            return None
        model, n_rows = self._model, len(rows.y)
        if self.shape_fit_[0] != n_rows or len(model.counts) != len(rows.members):
            return None

        def start(index: int, problem: DualProblem) -> tuple[np.ndarray, float]:
            coef = np.zeros(n_rows)
            coef[model.support] = model.pair_coef[[index]].toarray()[0]
            return coef[problem.positions], self._fitted_C

        return start


@with_entries
class ScreenedSVC(_SingleFit, ExactClassifier):
    """Exact support vector classification, in place of :class:`sklearn.svm.SVC`.

    It solves the same problem, one for each pair of classes, and reports the duality
    gap as proof.

    Parameters
    ----------
    {C}
    {kernel}
    {gamma}
    {solver}
    {class_weight}
    {voting}
    {limits}
    {warm_start}
    {random_state}
    {running}

    Attributes
    ----------
    {classes}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nbsgd import ScreenedSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ScreenedSVC(C=10).fit(X, y)
    >>> model.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    >>> model.dual_gap_ < 0.1
    True
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        screening: str | None = "auto",
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 500,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.screening = screening
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose


@with_entries
class ScreenedSVR(_SingleFit, ExactRegressor):
    """Exact support vector regression, in place of :class:`sklearn.svm.SVR`.

    It solves the same problem, and reports the duality gap as proof.

    Parameters
    ----------
    {C}
    {epsilon}
    {kernel}
    {gamma}
    {solver}
    {limits}
    {warm_start}
    {random_state}
    {running}

    Attributes
    ----------
    {n_iter}
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from nbsgd import ScreenedSVR
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> y = np.sin(X[:, 0])
    >>> ScreenedSVR(epsilon=0.01).fit(X, y).score(X, y) > 0.99
    True
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        screening: str | None = "auto",
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 500,
        max_iter: int = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.screening = screening
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
