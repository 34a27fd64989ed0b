"""AutoSVC and AutoSVR."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from nbsgd._auto.base import AutoEstimator
from nbsgd._auto.candidates import highest
from nbsgd._auto.docstrings import documented
from nbsgd._auto.task import Task
from nbsgd._common.arrays import read_only


@documented
class AutoSVC(ClassifierMixin, AutoEstimator):
    """A support vector classifier that takes a raw table and tunes itself.

    It encodes the columns, learns a scale and a warp for each, and chooses the kernel,
    gamma and C on held-out rows, and the solver by the size of the data.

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

    @property
    def classes_(self) -> np.ndarray:
        return read_only(self.best_estimator_.classes_)

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        model, rows = self._embed(X)
        return model.estimator.classes_[highest(model.class_scores(rows))]

    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row on the scale of the probabilities.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log odds of ``classes_[1]``. For more, each class's
            log probability.
        """
        model, rows = self._embed(X)
        scores = model.class_scores(rows)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate each class's probability, as calibrated on the held-out rows.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities. In each row, the largest is the predicted class's.
        """
        model, rows = self._embed(X)
        return model.probabilities(rows)

    @documented
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithms, which are finite.
        """
        return np.log(self.predict_proba(X))

    def _task(self, y: Any, sample_weight: Any, n_rows: int) -> Task:
        return Task.of_labels(y, sample_weight, n_rows, self.class_weight)


@documented
class AutoSVR(RegressorMixin, AutoEstimator):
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

    def _task(self, y: Any, sample_weight: Any, n_rows: int) -> Task:
        return Task.of_targets(y, sample_weight, n_rows)
