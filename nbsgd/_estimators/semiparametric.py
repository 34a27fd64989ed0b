"""SemiparametricClassifier and SemiparametricRegressor."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from nbsgd._common.docstrings import fill_entries
from nbsgd._common.run import Callback
from nbsgd._estimators.attributes import assignable, gamma_attribute
from nbsgd._estimators.base import Classifier, Estimator, Regressor
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._model.semiparametric import Semiparametric
from nbsgd._solvers.learner import Learner
from nbsgd._solvers.semiparametric.learner import SemiparametricLearner

_ENTRIES = {
    "model": """\
Its score is a kernel expansion, plus a line and a piecewise linear curve for each
column. It finds out for itself how much to regularise each of those, and so suits
noisy tables. Scale the columns first. The self-tuning estimators do that, and use
it as a member of their ensemble.""",
    "parameters": """\
C : float, default=1.0
    A factor on the prior variances that were found. Below 1, the model is smoother.
kernel : {"rbf", "laplacian"}, default="rbf"
    The kernel.
gamma : float, "variance", "scale" or "auto", default="variance"
    The kernel's inverse width, as in :class:`ScreenedSVC`.
exponent : float, default=2.0
    Makes "rbf" ``exp(-(gamma r^2) ** (exponent / 2))``, at a distance r. Up to 2;
    lower values allow rougher functions.
budget : int, default=1000
    The most support vectors. The curves have about as many pieces in all.
max_time : float or None, default=None
    Seconds after which the regularisation is no longer improved.
random_state : int, RandomState or None, default=None
    The seed. With an int and no `max_time`, the model is the same for any
    `n_threads`.
n_threads : int or None, default=None
    Threads for fitting and prediction. None is the cores this process may use.
verbose : bool, default=False
    Whether `fit` shows a progress bar.""",
    "attributes": """\
support_vectors_ : ndarray of shape (n_vectors, n_features)
    The training rows that the kernel expansion is built on.
dual_coef_ : ndarray of shape (n_outputs, n_vectors)
    Their coefficients.
intercept_ : ndarray of shape (n_outputs,)
    The constant in the scores.
gamma_ : float
    The gamma that was used.
n_features_in_ : int
    The number of columns.
feature_names_in_ : ndarray of shape (n_features,)
    The names of the columns, if X had any.""",
}
documented = partial(fill_entries, entries=_ENTRIES)


class SemiparametricEstimator(Estimator):
    """What the classifier and the regressor share."""

    _state_kind: ClassVar[Any] = Fitted

    support_vectors_ = assignable(Semiparametric, "vectors", "support_vectors_", 0)
    dual_coef_ = assignable(Semiparametric, "coef", "dual_coef_", 1)
    gamma_ = gamma_attribute(Semiparametric, allows_zero=False)
    intercept_ = assignable(Semiparametric, "intercept", "intercept_")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        callback: Callback | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, of up to 2,048 columns. Time grows as the cube of the columns
            plus `budget`.
        y : array-like of shape (n_samples,)
            The labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight, relative to the others. Rows of weight 0 count as absent.
        callback : callable, default=None
            Gets a dict of "step", "stage" and "time" after each of the two stages. If
            it returns True, the regularisation is no longer improved.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, callback)

    def _make_learner(self, spec: EstimatorSpec) -> Learner:
        return SemiparametricLearner(spec)


@documented
class SemiparametricClassifier(Classifier, SemiparametricEstimator):
    """Kernel logistic regression with additive and linear parts.

    {model}

    Parameters
    ----------
    {parameters}
    class_weight : dict, "balanced" or None, default=None
        A factor for each class's rows. "balanced" gives all classes the same total
        weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from nbsgd import SemiparametricClassifier
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> SemiparametricClassifier(random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "variance",
        exponent: float = 2.0,
        budget: int = 1000,
        class_weight: Any = None,
        max_time: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.exponent = exponent
        self.budget = budget
        self.class_weight = class_weight
        self.max_time = max_time
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose


@documented
class SemiparametricRegressor(Regressor, SemiparametricEstimator):
    """Kernel ridge regression with additive and linear parts.

    {model}

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from nbsgd import SemiparametricRegressor
    >>> X, y = make_friedman1(200, random_state=0)
    >>> SemiparametricRegressor(random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "variance",
        exponent: float = 2.0,
        budget: int = 1000,
        max_time: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.exponent = exponent
        self.budget = budget
        self.max_time = max_time
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
