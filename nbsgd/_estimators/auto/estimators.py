"""AutoSVC and AutoSVR."""

from typing import Any

import numpy as np

from nbsgd._estimators.attributes import attribute
from nbsgd._estimators.auto.base import AutoEstimator
from nbsgd._estimators.auto.docstrings import documented
from nbsgd._estimators.base import Classifier, Regressor
from nbsgd._estimators.budgeted.classifier import NBSGDClassifier
from nbsgd._estimators.budgeted.regressor import NBSGDRegressor
from nbsgd._estimators.exact.svm import ScreenedSVC, ScreenedSVR
from nbsgd._estimators.local.estimators import LocalClassifier, LocalRegressor
from nbsgd._model.fitted import Fitted


@documented
class AutoSVC(Classifier, AutoEstimator):
    """A support vector classifier that takes a raw table and tunes itself.

    It encodes the columns, learns a scale and a warp for each, and chooses the kernel,
    gamma and C on held-out rows, and the solver by the size of the data.

    Probabilities are calibrated on the held-out rows, and `predict` gives the most
    probable class. `decision_function` gives the log odds of ``classes_[1]`` or, for
    more than two classes, each one's log probability.

    Parameters
    ----------
    {scoring}
    class_weight : dict, "balanced" or None, default=None
        A factor for each class's rows. "balanced" gives all classes the same total
        weight. With a `scoring`, the search also tries balancing them.
    {running}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nbsgd import AutoSVC
    >>> X, y = load_wine(return_X_y=True)
    >>> model = AutoSVC(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _kinds = (ScreenedSVC, NBSGDClassifier, LocalClassifier)
    classes_ = attribute(Fitted, "classes")  # read-only: best_estimator_ has them too

    def __init__(
        self,
        *,
        scoring: Any = None,
        class_weight: Any = None,
        budget: int | None = None,
        max_time: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.scoring = scoring
        self.class_weight = class_weight
        self.budget = budget
        self.max_time = max_time
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose


@documented
class AutoSVR(Regressor, AutoEstimator):
    """A support vector regressor that takes a raw table and tunes itself.

    It encodes the columns, learns a scale and a warp for each, and chooses the kernel,
    gamma, C and the loss on held-out rows, and the solver by the size of the data.

    Parameters
    ----------
    {scoring}
    {running}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from nbsgd import AutoSVR
    >>> X, y = make_friedman1(400, random_state=0)  # five of ten columns are noise
    >>> model = AutoSVR(random_state=0).fit(X, y)
    >>> sorted(model.feature_importances_.argsort()[:5].tolist())
    [5, 6, 7, 8, 9]
    """

    _kinds = (ScreenedSVR, NBSGDRegressor, LocalRegressor)

    def __init__(
        self,
        *,
        scoring: Any = None,
        budget: int | None = None,
        max_time: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.scoring = scoring
        self.budget = budget
        self.max_time = max_time
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
