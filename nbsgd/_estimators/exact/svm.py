"""ScreenedSVC and ScreenedSVR."""

from typing import Any

from nbsgd._estimators.exact.base import ExactClassifier, ExactRegressor
from nbsgd._estimators.exact.docstrings import documented


@documented
class ScreenedSVC(ExactClassifier):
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
    {probability}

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
        probability: bool = False,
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
        self.probability = probability


@documented
class ScreenedSVR(ExactRegressor):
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
    {normalize_y}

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
        normalize_y: bool = False,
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
        self.normalize_y = normalize_y


class SVC(ScreenedSVC):
    """:class:`~nbsgd.ScreenedSVC` under scikit-learn's name.

    ``make_pipeline`` names a step after its class, so grids over ``svc__C`` work.
    """


class SVR(ScreenedSVR):
    """:class:`~nbsgd.ScreenedSVR` under scikit-learn's name.

    ``make_pipeline`` names a step after its class, so grids over ``svr__C`` work.
    """
