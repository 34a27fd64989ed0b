"""ScreenedSVCCV and ScreenedSVRCV: choose C and gamma, then fit all rows."""

from typing import Any, Self

import numpy as np

from nbsgd._common.monitor import Callback, Monitor
from nbsgd._common.threads import resolve_threads
from nbsgd._common.validation import check_training_data, record_features
from nbsgd._exact.base import ExactClassifier, ExactModel, ExactRegressor
from nbsgd._exact.docstrings import with_entries
from nbsgd._exact.estimators import ScreenedSVC, ScreenedSVR
from nbsgd._exact.solver.progress import HISTORY_KEYS, FitProgress
from nbsgd._exact.solver.training import Training, shortfall, warn_of_shortfall
from nbsgd._io.persistence import take_number
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._search.grid import Search
from nbsgd._search.results import best_index, take_results, warn_at_edge


class _CrossValidated(ExactModel):
    verbose: bool
    _single_fit: type[ExactModel]

    @with_entries
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Score a path for each fold and gamma, and fit all rows at the best point.

        Parameters
        ----------
        {fit}
            The folds' scores are weighted too.
        groups : array-like of shape (n_rows,), default=None
            The rows' groups, for a splitter that needs them.
        callback : callable, default=None
            Gets each record of the last fit's `history_` as a dict, and stops that
            fit by returning True.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings = self._check_parameters()
        Monitor(HISTORY_KEYS, callback=callback)  # refuses a bad callback at once
        data = check_training_data(
            X, y, sample_weight, numeric_target=self._numeric_target
        )
        rows = self._training_set(data)
        search = Search(self.get_params(deep=False), self._single_fit, data, groups)
        results, fold_gap = search.run()
        best = best_index(results)
        chosen = results["params"][best]
        gamma = resolve_gamma(
            chosen["gamma"], data.X, data.weight, settings.kernel, warn=False
        )
        training = Training(rows, settings, gamma, [chosen["C"]])
        with Monitor(
            HISTORY_KEYS,
            callback=callback,
            max_time=search.time_left(),
            verbose=self.verbose,
        ) as monitor:
            progress = FitProgress(monitor, len(rows.y))
            [solutions] = training.run(progress, resolve_threads(self.n_threads))
        gap = None if monitor.asked_to_stop else shortfall(solutions, settings.tol)
        warn_of_shortfall(gap, "The fit to all rows")
        warn_of_shortfall(fold_gap if gap is None else None, "A fit to a fold")
        warn_at_edge(chosen["C"], search.Cs)
        self._adopt(training, chosen["C"], solutions, monitor.history())
        self._adopt_results(results, best)
        record_features(self, data)
        return self

    def _adopt_results(self, results: dict[str, Any], best: int) -> None:
        self.cv_results_, self.best_index_, self.C_ = results, best, self._fitted_C
        self.best_score_ = float(results["mean_test_score"][best])

    def _export_fitted(self) -> dict[str, Any]:
        columns = {
            key: np.asarray(column)
            for key, column in self.cv_results_.items()
            if key != "params"
        }
        search = {"cv_results": columns, "best_index": self.best_index_}
        return super()._export_fitted() | search

    def _import_fitted(self, state: dict[str, Any]) -> None:
        super()._import_fitted(state)
        results = take_results(state["cv_results"])
        last = len(results["params"]) - 1
        best = take_number(state, "best_index", low=0, high=last, integer=True)
        self._adopt_results(results, best)


@with_entries
class ScreenedSVCCV(_CrossValidated, ExactClassifier):
    """Exact support vector classification, with C and gamma cross-validated.

    It makes the choice of ``GridSearchCV(SVC())``, but solves all values of C for a
    fold as one path, each from the solution before it.

    Parameters
    ----------
    {grid}
    {kernel}
    {solver}
    {class_weight}
    {voting}
    {limits}
    {random_state}
    {running}

    Attributes
    ----------
    {search}
    {classes}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nbsgd import ScreenedSVCCV
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ScreenedSVCCV(Cs=[0.01, 0.1, 5, 1000]).fit(X, y)
    >>> model.C_
    5.0
    """

    _single_fit = ScreenedSVC

    def __init__(
        self,
        *,
        Cs: Any = 20,
        gammas: Any = "scale",
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        kernel: Any = "rbf",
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
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.kernel = kernel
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
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose


@with_entries
class ScreenedSVRCV(_CrossValidated, ExactRegressor):
    """Exact support vector regression, with C and gamma cross-validated.

    It makes the choice of ``GridSearchCV(SVR())``, but solves all values of C for a
    fold as one path, each from the solution before it.

    Parameters
    ----------
    {grid}
    {epsilon}
    {kernel}
    {solver}
    {limits}
    {random_state}
    {running}

    Attributes
    ----------
    {search}
    {n_iter}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from nbsgd import ScreenedSVRCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ScreenedSVRCV(Cs=[1, 50, 2500], epsilon=10).fit(X, y).C_
    50.0
    """

    _single_fit = ScreenedSVR

    def __init__(
        self,
        *,
        Cs: Any = 20,
        gammas: Any = "scale",
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        screening: str | None = "auto",
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 500,
        max_iter: int = -1,
        max_time: float | None = None,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.epsilon = epsilon
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.screening = screening
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.max_time = max_time
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
