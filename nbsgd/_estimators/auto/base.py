"""What AutoSVC and AutoSVR share."""

from typing import Any, ClassVar, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from nbsgd._common.column_names import read_names
from nbsgd._common.features import Matrix
from nbsgd._common.run import Callback
from nbsgd._data.schema import Schema
from nbsgd._data.table.columns import read_table
from nbsgd._estimators.attributes import attribute
from nbsgd._estimators.auto.docstrings import documented
from nbsgd._estimators.base import Estimator
from nbsgd._model.fitted import EstimatorSpec
from nbsgd._selection.search_fit import TunedFit
from nbsgd._selection.tuning.learner import TuningLearner
from nbsgd._selection.tuning.settings import Learners, TuningPlan
from nbsgd._solvers.learner import Learner


class AutoEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Exposes a `TunedFit`. Its candidates are fits of the three `_kinds`."""

    _state_kind: ClassVar[Any] = TunedFit
    _kinds: ClassVar[tuple[type[Estimator], ...]]
    _plan: ClassVar[TuningPlan] = TuningPlan()

    cv_results_ = attribute(TunedFit, "cv_results")
    best_params_ = attribute(TunedFit, "best_params")
    best_score_ = attribute(TunedFit, "best_score")
    feature_importances_ = attribute(TunedFit, "feature_importances")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def best_estimator_(self) -> Any:
        fitted = self._fitted
        estimator = self._nested_estimator(0, fitted.best_fit, fitted.best)
        estimator.n_threads = self.n_threads
        return estimator

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        callback: Callback | None = None,
    ) -> Self:
        """Encode the table, learn a metric, tune a kernel model and fit it to all rows.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,)
            The labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight, in learning and in scoring. Rows of weight 0 count as
            absent.
        callback : callable, default=None
            Gets a dict of "step", "stage", "best_score" and "time" at each stage and
            move. If it returns True, the best candidate so far is fitted.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, callback)

    @documented
    def transform(self, X: Any) -> Matrix:
        """Return the rows as the kernel sees them, which `best_estimator_` takes.

        For training rows, a level's mean target includes the row's own; `fit` itself
        learned from cross-fitted means.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray or CSR array of shape (n_samples, n_kernel_features)
            In float32, and sparse if the training rows were.
        """
        fitted, table = self._prepare(X)
        return fitted.model.transform(table)

    @property
    def _n_features_out(self) -> int:
        return len(self._fitted.model.embedding.kept)

    def _make_learner(self, spec: EstimatorSpec) -> Learner:
        return TuningLearner(
            spec, Learners(*(kind()._learner() for kind in self._kinds)), self._plan
        )

    def _read_training_rows(self, X: Any) -> tuple[Any, Schema]:
        table = read_table(X)
        return table, Schema(table.shape[1], read_names(X))
