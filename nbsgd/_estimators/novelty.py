"""What the exact and the budgeted one-class estimators share."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import OutlierMixin

from nbsgd._common.arrays import read_only
from nbsgd._data.dataset import Dataset
from nbsgd._estimators.base import Estimator, documented
from nbsgd._model.base import Model
from nbsgd._model.fitted import Fitted
from nbsgd._solvers.learner import Learner


class NoveltyDetector(OutlierMixin, Estimator):
    """An estimator that tells rows like its training rows from others."""

    intercept_: Any
    _scoring_node: ClassVar[type[Model]]  # the one that holds the intercept

    @property
    def offset_(self) -> np.ndarray:
        """The threshold of `score_samples`, ``-intercept_``. It can be assigned."""
        return read_only(-self.intercept_)

    @offset_.setter
    def offset_(self, value: Any) -> None:
        self.intercept_ = -np.array(value, np.float64).reshape(1)

    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row against the threshold.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            Positive inside the region and negative outside.
        """
        fitted, X = self._prepare(X)
        return fitted.scores(X, self.n_threads)[:, 0]

    @documented
    def score_samples(self, X: Any) -> np.ndarray:
        """Score each row without the threshold.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            ``decision_function(X) + offset_``. The lower, the more unusual.
        """
        fitted, X = self._prepare(X)
        intercept = fitted.find(self._scoring_node).intercept
        return fitted.scores(X, self.n_threads)[:, 0] - intercept

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Tell whether each row is like the training rows.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            1 inside the region and -1 outside.
        """
        return np.where(self.decision_function(X) >= 0, 1, -1).astype(np.intp)

    def _dataset(
        self, learner: Learner, X: Any, y: Any, sample_weight: Any, start: Fitted | None
    ) -> Dataset:
        rows, schema = self._read_training_rows(X)
        return Dataset.check(
            rows, np.zeros(rows.shape[0]), sample_weight, schema, numeric=True
        )
