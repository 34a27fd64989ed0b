"""NuSVC and NuSVR: a share of the rows takes the place of C or of epsilon."""

from typing import Any

from nbsgd._estimators.exact.base import ExactClassifier, ExactRegressor
from nbsgd._estimators.exact.docstrings import documented
from nbsgd._solvers.dual.nu_learner import NuLearner


@documented
class NuSVC(ExactClassifier):
    """Nu support vector classification, in place of :class:`sklearn.svm.NuSVC`.

    For each pair of classes it finds the C at which :class:`~nbsgd.ScreenedSVC` has
    the share `nu`. `dual_gap_` and `history_` are those of that problem.

    Parameters
    ----------
    nu : float, default=0.5
        In each pair of classes, at most this share of the weight violates the margin
        and at least this share is support vectors. It cannot exceed twice the smaller
        class's share.
    {kernel}
    {gamma}
    {kernel_shape}
    {convergence}
    class_weight : dict or "balanced", default=None
        Factors of the classes' weights. With "balanced", any `nu` is feasible.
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
    >>> from sklearn.datasets import make_moons
    >>> from nbsgd.svm import NuSVC
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> 60 <= len(NuSVC(nu=0.3).fit(X, y).support_) < 70
    True
    """

    _solver = NuLearner

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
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
        self.nu = nu
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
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
class NuSVR(ExactRegressor):
    """Nu support vector regression, in place of :class:`sklearn.svm.NuSVR`.

    It finds the epsilon at which :class:`~nbsgd.ScreenedSVR` has the share `nu`.
    `dual_gap_` and `history_` are those of that problem.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube. At least this share is
        support vectors, unless the tube has shrunk to nothing.
    C : float, default=1.0
        Weight of the loss against the squared norm of the model.
    {kernel}
    {gamma}
    {kernel_shape}
    {convergence}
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
    >>> from sklearn.datasets import load_diabetes
    >>> from nbsgd.svm import NuSVR
    >>> X, y = load_diabetes(return_X_y=True)
    >>> NuSVR(nu=0.4, normalize_y=True).fit(X, y).score(X, y) > 0.6
    True
    """

    _solver = NuLearner

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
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
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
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
