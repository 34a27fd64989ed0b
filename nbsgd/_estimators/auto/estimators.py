"""AutoSVC and AutoSVR."""

from functools import partial
from typing import Any, Self

import numpy as np

from nbsgd._common.arrays import read_only
from nbsgd._common.lock import lock_of
from nbsgd._common.parameters import check_number
from nbsgd._common.validation import check_classes
from nbsgd._common.warning import warn_caller
from nbsgd._data.dataset import Dataset
from nbsgd._estimators.auto.base import AutoEstimator
from nbsgd._estimators.auto.docstrings import documented
from nbsgd._estimators.base import Classifier, Regressor
from nbsgd._estimators.budgeted.classifier import NBSGDClassifier
from nbsgd._estimators.budgeted.regressor import NBSGDRegressor
from nbsgd._estimators.exact.svm import ScreenedSVC, ScreenedSVR
from nbsgd._estimators.local.estimators import LocalClassifier, LocalRegressor
from nbsgd._estimators.semiparametric import (
    SemiparametricClassifier,
    SemiparametricRegressor,
)
from nbsgd._estimators.streaming import with_stream_classes
from nbsgd._selection.streaming import AutoStream


@documented
class AutoSVC(Classifier, AutoEstimator):
    """A support vector classifier that takes a raw table and tunes itself.

    It encodes the columns, learns how to measure distances between rows, tunes a few
    kernel models, and weighs them by how well they predict held-out rows.

    Probabilities are calibrated, whatever the `scoring`. `predict` gives the most
    probable class, unless `scoring` has moved the threshold. `decision_function` gives
    the log odds of ``classes_[1]`` or, for more than two classes, each one's log
    probability, less that threshold.

    Parameters
    ----------
    {scoring}
    class_weight : dict, "balanced" or None, default=None
        A factor for each class's rows. "balanced" gives all classes the same total
        weight. The probabilities are then those of the weighted rows.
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

    _kinds = (ScreenedSVC, NBSGDClassifier, LocalClassifier, SemiparametricClassifier)
    # It cannot be assigned, since best_estimator_ could not follow.
    classes_ = property(lambda self: read_only(self._schema.labels))

    def __init__(
        self,
        *,
        scoring: Any = None,
        class_weight: Any = None,
        cv: Any = None,
        budget: int | None = None,
        max_time: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.scoring = scoring
        self.class_weight = class_weight
        self.cv = cv
        self.budget = budget
        self.max_time = max_time
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @documented
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn the next rows of a raw table, in bounded memory.

        {streaming}

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,)
            The labels. One that has not been seen before adds a class.
        classes : array-like of shape (n_classes,), default=None
            Labels that are still to come. Needed only if the first chunk has one class.
        {sample_weight}

        Returns
        -------
        self
            The estimator, ready to predict.
        """
        return self._partial_fit(X, y, sample_weight, partial(self._encode, classes))

    def _encode(self, classes: Any, chunk: Dataset) -> Dataset:
        weight, known = chunk.sample_weight, chunk.schema.classes
        listed = [] if known is None else known.tolist()
        found = {*(chunk.y if weight is None else chunk.y[weight > 0]).tolist()}
        if classes is not None:
            found |= {*check_classes(classes).tolist()}
        if known is None and len(found) < 2:
            raise ValueError(
                "The first chunk has one class, so pass classes with at least one more."
            )
        if known is None or not found.issubset(listed):
            dtype = (
                object
                if object in (chunk.y.dtype, getattr(known, "dtype", 0))
                else None
            )
            known = check_classes(np.array([*found.union(listed)], object))
            known = known if dtype or known.dtype != object else known.astype(str)
        return with_stream_classes(chunk, known, self.class_weight)


@documented
class AutoSVR(Regressor, AutoEstimator):
    """A support vector regressor that takes a raw table and tunes itself.

    It encodes the columns, learns how to measure distances between rows, tunes a few
    kernel models, and weighs them by how well they predict held-out rows. If no target
    was negative, no prediction is; and likewise if none was positive.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile"}, default="squared_error"
        What is predicted: the mean, the median or a quantile.
    quantile : float or None, default=None
        With ``loss="quantile"``, the share of targets that lie below the prediction.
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

    _kinds = (ScreenedSVR, NBSGDRegressor, LocalRegressor, SemiparametricRegressor)

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        scoring: Any = None,
        cv: Any = None,
        budget: int | None = None,
        max_time: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.scoring = scoring
        self.cv = cv
        self.budget = budget
        self.max_time = max_time
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @documented
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the next rows of a raw table, in bounded memory.

        {streaming}

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,)
            The targets.
        {sample_weight}

        Returns
        -------
        self
            The estimator, ready to predict.
        """
        return self._partial_fit(X, y, sample_weight)

    @documented
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return a range for each row's target, wider where the model errs more.

        The ranges are conformal: they come from the errors on rows that the model had
        not learned from. They cover that share of new rows on average, if those are
        like the held-out rows of `fit`, or the last 1,000 of a stream.

        Parameters
        ----------
        {X}
        coverage : float, default=0.9
            The share of targets that are to lie within their range, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper limits. They are infinite, with a warning, if there are
            too few errors to vouch for that coverage.
        """
        with lock_of(self):
            limits, state = self._residual_limits(coverage), self._current
            fitted, X = self._prepare(X)
            predictions = fitted.scores(X, self.n_threads)
            sizes = state.residual_sizes(X, self.n_threads)
            return (predictions + sizes * limits).clip(*state.bounds)

    def _residual_limits(self, coverage: float) -> np.ndarray:
        """Return the quantiles of the held-out residuals."""
        check_number("coverage", coverage, low=0, high=1, open_low=True, open_high=True)
        state = self._consistent_state()
        if (residuals := state.residuals) is None:
            raise ValueError(
                "The model is from a version that kept no residuals, so it has no "
                "intervals. Fit it again, or go on with partial_fit."
            )
        if np.isinf(limits := residuals.limits(coverage)).any():
            is_stream = isinstance(state, AutoStream)
            cure = "learn more chunks" if is_stream else "hold out more with cv=5"
            warn_caller(
                f"The intervals are unbounded: coverage={coverage} needs at least "
                f"{round((1 + coverage) / (1 - coverage))} held-out rows, and there "
                f"were {len(residuals.values)}. Lower it, or {cure}."
            )
        return limits
