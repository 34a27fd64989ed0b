"""What the exact estimators share: LIBSVM's attributes, the fit and the vote."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from nbsgd._common.arrays import read_only
from nbsgd._common.features import Matrix
from nbsgd._common.parameters import ParameterError, check_flag, check_option
from nbsgd._common.run import Callback
from nbsgd._data.objects import ObjectRows
from nbsgd._data.schema import Schema
from nbsgd._estimators.attributes import (
    assignable,
    attribute,
    coef_attribute,
    gamma_attribute,
)
from nbsgd._estimators.base import Classifier, Estimator, Regressor
from nbsgd._estimators.exact.docstrings import documented
from nbsgd._model.base import highest
from nbsgd._model.fitted import EstimatorSpec
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._selection.calibration import CalibratingLearner
from nbsgd._solvers.dual.learner import ExactFit, ExactLearner
from nbsgd._solvers.learner import Learner


class ExactEstimator(Estimator):
    """Exposes an `ExactFit`, wherever in the tree that is."""

    kernel: Any
    _solver: ClassVar[type[ExactLearner]] = ExactLearner
    _state_kind: ClassVar[Any] = ExactFit
    _schema_node = ExactFit

    support_ = assignable(OneVsOne, "support", "support_", vector_axis=0)
    support_vectors_ = assignable(
        OneVsOne, "vectors", "support_vectors_", vector_axis=0
    )
    n_support_ = assignable(OneVsOne, "counts", "n_support_")
    gamma_ = gamma_attribute(OneVsOne, allows_zero=True)
    coef_ = coef_attribute(OneVsOne)
    dual_gap_ = attribute(ExactFit, "dual_gap")
    history_ = attribute(ExactFit, "history")

    @assignable(OneVsOne, "coef", "dual_coef_", vector_axis=1).getter
    def dual_coef_(self) -> Matrix:
        model = self._fitted.find(OneVsOne)
        is_sparse = sparse.issparse(model.vectors)
        return read_only(type(model.vectors)(model.coef) if is_sparse else model.coef)

    @assignable(OneVsOne, "intercept", "intercept_").getter
    def intercept_(self) -> np.ndarray:
        # Scoring reads this very array, so it may be written in place, as in SVC.
        return self._fitted.find(OneVsOne).intercept

    @property
    def n_iter_(self) -> Any:
        fitted = self._fitted.find(ExactFit)
        return (
            read_only(fitted.n_iter) if fitted.schema.n_classes else fitted.n_dual_steps
        )

    @property
    def fit_status_(self) -> int:
        return int(not self._fitted.find(ExactFit).has_converged)

    @property
    def shape_fit_(self) -> tuple[int, int]:
        fitted = self._fitted.find(ExactFit)
        return fitted.n_rows, fitted.schema.n_features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        callback: Callback | None = None,
    ) -> Self:
        """Solve the SVM.

        Parameters
        ----------
        {fit}
        {callback}

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, callback)

    def _make_learner(self, spec: EstimatorSpec) -> Learner:
        return CalibratingLearner(spec, self._solver(spec))

    def _read_training_rows(self, X: Any) -> tuple[Any, Schema]:
        """Rows that are not numbers are replaced by their kernel matrix."""
        objects = ObjectRows.of(self.kernel, X)
        rows, schema = super()._read_training_rows(
            objects.kernel_values(X) if objects else X
        )
        return rows, schema._replace(objects=objects)


class ExactRegressor(Regressor, ExactEstimator):
    """An exact regression."""


class ExactClassifier(Classifier, ExactEstimator):
    """Exact one-against-one classification."""

    decision_function_shape: str
    break_ties: bool
    probability: bool

    @property
    def class_weight_(self) -> np.ndarray:
        return read_only(self._schema.class_weight)

    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row, as :meth:`sklearn.svm.SVC.decision_function` does.

        Parameters
        ----------
        {rows}

        Returns
        -------
        ndarray
            For two classes, one score a row: positive means ``classes_[1]``. For
            more, a column for each class (``"ovr"``) or pair of classes (``"ovo"``).
        """
        self._check_voting()
        fitted, X = self._prepare(X)
        is_by_pair = self.decision_function_shape == "ovo"
        scores = (fitted.pair_scores if is_by_pair else fitted.scores)(
            X, self.n_threads
        )
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class that wins most of its pairs.

        Parameters
        ----------
        {rows}

        Returns
        -------
        ndarray of shape (n_rows,)
            The predicted labels.
        """
        self._check_voting()
        fitted, X = self._prepare(X)
        votes = fitted.find(OneVsOne).votes(X, self.n_threads, graded=self.break_ties)
        return fitted.schema.classes[highest(votes)]

    def _learner(self) -> Any:
        self._check_voting()
        return super()._learner()

    def _check_voting(self) -> None:
        shape = self.decision_function_shape
        check_option("decision_function_shape", shape, ("ovr", "ovo"))
        if check_flag("break_ties", self.break_ties) and shape == "ovo":
            raise ParameterError(
                "break_ties must be False when decision_function_shape is 'ovo'."
            )

    def _require_probabilities(self) -> None:
        if not self.probability:
            raise AttributeError(
                "predict_proba is not available when probability=False"
            )

    def _prepare_probabilities(self, X: Any) -> tuple[Any, Any]:
        fitted, X = self._prepare(X)
        if not fitted.has_probabilities:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. "
                "Fit the model again."
            )
        return fitted, X
