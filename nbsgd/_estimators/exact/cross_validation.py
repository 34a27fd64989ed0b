"""ScreenedSVCCV and ScreenedSVRCV."""

from typing import Any

from nbsgd._estimators.exact.base import ExactClassifier, ExactRegressor
from nbsgd._estimators.exact.docstrings import documented
from nbsgd._estimators.exact.search import GridEstimator
from nbsgd._estimators.exact.svm import ScreenedSVC, ScreenedSVR


@documented
class ScreenedSVCCV(GridEstimator, ExactClassifier):
    """Exact support vector classification, with C and gamma cross-validated.

    By default it moves C and gamma until the score stops rising. On a given grid it
    makes the choice of ``GridSearchCV(SVC())``. All values of C for a fold are solved
    as one path, each from the solution before it.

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
    {probability}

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

    _tuned_kind = ScreenedSVC

    def __init__(
        self,
        *,
        Cs: Any = 20,
        gammas: Any = None,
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
        probability: bool = False,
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
        self.probability = probability


@documented
class ScreenedSVRCV(GridEstimator, ExactRegressor):
    """Exact support vector regression, with C and gamma cross-validated.

    By default it moves C and gamma until the score stops rising. On a given grid it
    makes the choice of ``GridSearchCV(SVR())``. All values of C for a fold are solved
    as one path, each from the solution before it.

    Parameters
    ----------
    {grid}
    epsilon : float, default=None
        Errors up to this size cost nothing. It is in the units of y, or with
        ``normalize_y=True`` in y's standard deviations. None is 0.1, in standard
        deviations wherever y is standardised.
    {kernel}
    {solver}
    {limits}
    {random_state}
    {running}
    normalize_y : bool, default=None
        Whether to standardise y for the solver. None does so if `Cs` is a count, and
        not if it lists values. The model is in y's units; `C_`, `tol`, `dual_gap_` and
        `history_` are in the solver's.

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

    _tuned_kind = ScreenedSVR

    def __init__(
        self,
        *,
        Cs: Any = 20,
        gammas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        epsilon: float | None = None,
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
        normalize_y: bool | None = None,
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
        self.normalize_y = normalize_y
