"""LocalClassifier and LocalRegressor."""

from functools import partial

from nbsgd._estimators.attributes import attribute
from nbsgd._estimators.base import Classifier, Regressor
from nbsgd._estimators.exact.svm import ScreenedSVC, ScreenedSVR
from nbsgd._estimators.local.base import LocalEstimator
from nbsgd._estimators.local.docstrings import documented
from nbsgd._model.fitted import Fitted


@documented
class LocalClassifier(Classifier, LocalEstimator):
    """A kernel classifier for each cell of the space, for large and intricate data.

    Recursive k-means cuts the space into cells of a bounded number of rows. So the fit
    takes about linear time, and a prediction costs what one cell's model does. Scores
    jump at the borders between cells.

    `decision_function` has a column for each of more than two classes, whatever
    `decision_function_shape` says, and a class that a cell never saw has the lowest
    score. In `predict_proba`, the classes that are missing from a cell's n training
    rows share 1 / (n + 2).

    Parameters
    ----------
    estimator : nbsgd classifier, default=None
        What each cell fits a clone of. None is ``ScreenedSVC(gamma="variance")``. A
        rule for gamma, cross-validation, `budget` and `max_time` apply to each cell.
        The classes and their weights are computed once, on all rows. `nu` is lowered in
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

    _default = staticmethod(partial(ScreenedSVC, gamma="variance"))
    classes_ = attribute(Fitted, "classes")  # read-only: the cells have them too

    def _require_probabilities(self) -> None:
        """Raise the cells' own AttributeError if they have no probabilities."""
        fitted = self._fitted if self.__sklearn_is_fitted__() else None
        spec = next(filter(None, fitted.specs), None) if fitted else None
        if not (fitted and fitted.has_probabilities):
            _ = (spec.estimator() if spec else self._template).predict_proba


@documented
class LocalRegressor(Regressor, LocalEstimator):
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

    _default = staticmethod(partial(ScreenedSVR, gamma="variance", normalize_y=True))
