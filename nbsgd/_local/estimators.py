"""LocalClassifier and LocalRegressor."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from nbsgd._common.validation import check_fitted
from nbsgd._exact.estimators import ScreenedSVC, ScreenedSVR
from nbsgd._local.base import LocalEstimator
from nbsgd._local.cells import CONSTANTS
from nbsgd._local.docstrings import documented


def _estimator_has(method: str) -> Callable[[LocalEstimator], bool]:
    """The estimator's own AttributeError says what would give it the method."""

    def check(local: LocalEstimator) -> bool:
        cells = getattr(local, "estimators_", ())
        fitted = (cell for cell in cells if not isinstance(cell, CONSTANTS))
        return bool(getattr(next(fitted, local._template), method))

    return check


@documented
class LocalClassifier(ClassifierMixin, LocalEstimator):
    """A kernel classifier for each cell of the space, for large and intricate data.

    Recursive k-means cuts the space into cells of a bounded number of rows. So the fit
    takes about linear time, and a prediction costs what one cell's model does. Scores
    jump at the borders between cells.

    Parameters
    ----------
    estimator : nbsgd classifier, default=None
        What each cell fits a clone of. None is ``ScreenedSVC(gamma="variance")``. A
        rule for gamma, cross-validation, `budget` and `max_time` apply to each cell.
        The classes and their weights are settled once, on all rows. `nu` is lowered in
        a cell whose classes are too unequal for it.
    {cells}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from nbsgd import LocalClassifier, ScreenedSVC
    >>> X = np.random.default_rng(0).uniform(0, 8, (6000, 2))
    >>> y = X.astype(int).sum(axis=1) % 2  # a chessboard
    >>> exact = ScreenedSVC(C=100, gamma="variance")
    >>> model = LocalClassifier(exact, cell_size=300, random_state=0)
    >>> model.fit(X[:5000], y[:5000]).score(X[5000:], y[5000:]) > 0.95
    True
    >>> int(np.bincount(model.apply(X[:5000])).max()) <= 300
    True
    """

    _exact = ScreenedSVC

    @property
    def classes_(self) -> Any:
        check_fitted(self)
        return self._model.classes

    @available_if(_estimator_has("decision_function"))
    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row with its cell's estimator.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, a positive score stands for ``classes_[1]``. For more
            there is a column for each class, whatever `decision_function_shape` says,
            and a class that the cell never saw has the lowest score.
        """
        model, X = self._check_rows(X)
        return model.scores(X, self.n_threads)

    @available_if(_estimator_has("predict_proba"))
    @documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate each class's probability, if `estimator` does.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`. The classes that are missing
            from a cell's n training rows share 1 / (n + 2).
        """
        model, X = self._check_rows(X)
        return model.probabilities(X, self.n_threads)

    @available_if(_estimator_has("predict_proba"))
    @documented
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, which is always finite.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithms, in the order of `classes_`.
        """
        return np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))


@documented
class LocalRegressor(RegressorMixin, LocalEstimator):
    """A kernel regressor for each cell of the space, for large and intricate data.

    Recursive k-means cuts the space into cells of a bounded number of rows. So the fit
    takes about linear time, and a prediction costs what one cell's model does.
    Predictions jump at the borders between cells.

    Parameters
    ----------
    estimator : nbsgd regressor, default=None
        What each cell fits a clone of. None is
        ``ScreenedSVR(gamma="variance", normalize_y=True)``. A rule for gamma,
        cross-validation, `normalize_y`, `budget` and `max_time` apply to each cell.
    {cells}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from nbsgd import LocalRegressor
    >>> X = np.random.default_rng(0).uniform(0, 100, (3000, 1))
    >>> y = np.sin(X[:, 0])
    >>> LocalRegressor(cell_size=200, random_state=0).fit(X, y).score(X, y) > 0.98
    True
    """

    _exact = ScreenedSVR
