"""What a fitted exact model is, however it was chosen: attributes, scores, state."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from nbsgd._common.features import Matrix, check_features, lock_indices
from nbsgd._common.monitor import History
from nbsgd._common.parameters import (
    ParameterError,
    check_flag,
    check_option,
    check_shared_parameters,
)
from nbsgd._common.validation import TrainingData, check_fitted, check_new_features
from nbsgd._exact.one_vs_one import OneVsOneModel
from nbsgd._exact.solver.problem import TrainingSet
from nbsgd._exact.solver.progress import HISTORY_KEYS
from nbsgd._exact.solver.settings import SolverSettings
from nbsgd._exact.solver.stages import Solution
from nbsgd._exact.solver.supplied import to_dense
from nbsgd._exact.solver.training import Training, shortfall
from nbsgd._io.persistence import (
    Persistent,
    take_array,
    take_classes,
    take_history,
    take_number,
)


class ExactModel(Persistent, BaseEstimator):
    """The base of the four exact estimators."""

    kernel: Any
    n_threads: int | None
    _numeric_target: bool

    @property
    def coef_(self) -> Matrix:
        """Weights of the features, for the linear kernel."""
        check_fitted(self)
        if self._model.kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._model.weight_vectors()

    @property
    def _model(self) -> OneVsOneModel:
        """The model that the public attributes state, even if a user replaced some."""
        model, shown = self._installed
        if all(getattr(self, name) is value for name, value in shown.items()):
            return model
        state = model.export() | {name[:-1]: getattr(self, name) for name in shown}
        if sparse.issparse(coef := state["dual_coef"]):
            checked = (
                check_features(coef, name="dual_coef_") if coef.shape[-1] else coef
            )
            state["dual_coef"] = to_dense(checked)
        return OneVsOneModel.restore(state, self.shape_fit_, len(model.counts))

    def _install(self, model: OneVsOneModel) -> None:
        vectors, coef = model.vectors, model.coef
        shown = {
            "support_": model.support,
            "support_vectors_": lock_indices(vectors),
            "n_support_": model.counts,
            "dual_coef_": type(vectors)(coef) if sparse.issparse(vectors) else coef,
            "intercept_": model.intercept,
        }
        self.__dict__.update(shown)
        self.gamma_ = model.kernel.gamma
        self._installed = model, shown

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _check_parameters(self) -> SolverSettings:
        return SolverSettings.check(self.get_params(deep=False))

    def _training_set(self, data: TrainingData) -> TrainingSet:
        return TrainingSet.of_targets(data)

    def _adopt(
        self,
        training: Training,
        C: float,
        solutions: Sequence[Solution],
        history: History,
    ) -> None:
        """Become the model that the solutions, one for each problem, make up."""
        self._install(OneVsOneModel.assemble(training, solutions))
        self._fitted_C, self.history_ = C, history
        self.shape_fit_ = training.data.X.shape
        self.n_features_in_ = self.shape_fit_[1]
        self.dual_gap_ = float(sum(solution.status.gap for solution in solutions))
        self.fit_status_ = int(shortfall(solutions, training.settings.tol) is not None)
        n_steps = np.array([solution.status.step for solution in solutions])
        self.n_iter_: Any = int(n_steps[0])
        if training.data.classes is not None:
            self.n_iter_, self.classes_ = n_steps, training.data.classes
            self.class_weight_ = training.data.class_weight

    def _check_rows(self, X: Any) -> Matrix:
        check_shared_parameters({"n_threads": self.n_threads})
        return check_new_features(self, X)

    def _export_fitted(self) -> dict[str, Any]:
        state = self._model.export() | {
            "C": self._fitted_C,
            "n_rows": self.shape_fit_[0],
            "n_iter": self.n_iter_,
            "dual_gap": self.dual_gap_,
            "fit_status": self.fit_status_,
            "history": self.history_,
        }
        if not self._numeric_target:
            state |= {"classes": self.classes_, "class_weight": self.class_weight_}
        return state

    def _import_fitted(self, state: dict[str, Any]) -> None:
        n_rows = take_number(state, "n_rows", low=1, integer=True)
        self.shape_fit_ = (n_rows, self.n_features_in_)
        if self._numeric_target:
            n_classes = 1
            self.n_iter_ = take_number(state, "n_iter", low=0, integer=True)
        else:
            self.classes_ = take_classes(state, "classes")
            n_classes = len(self.classes_)
            self.class_weight_ = take_array(state, "class_weight", (n_classes,))
            n_pairs = n_classes * (n_classes - 1) // 2
            self.n_iter_ = take_array(state, "n_iter", (n_pairs,), np.integer)
        self._install(OneVsOneModel.restore(state, self.shape_fit_, n_classes))
        self._fitted_C = take_number(state, "C", low=0, open_low=True)
        self.dual_gap_ = take_number(state, "dual_gap", low=0)
        self.fit_status_ = take_number(state, "fit_status", low=0, high=1, integer=True)
        self.history_ = take_history(state, "history", HISTORY_KEYS)


class ExactRegressor(RegressorMixin, ExactModel):
    """The predictions of an exact regression."""

    _numeric_target = True

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows. With a precomputed kernel, their kernel values against the
            training rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions.
        """
        X = self._check_rows(X)
        return self._model.scores(X, self.n_threads)[:, 0]


class ExactClassifier(ClassifierMixin, ExactModel):
    """The predictions of exact one-against-one classification."""

    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    _numeric_target = False

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row, as :meth:`sklearn.svm.SVC.decision_function` does.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows. With a precomputed kernel, their kernel values against the
            training rows.

        Returns
        -------
        ndarray
            For two classes, one score a row: positive means ``classes_[1]``. For
            more, a column for each class (``"ovr"``) or pair of classes (``"ovo"``).
        """
        X = self._check_rows(X)
        self._check_voting()
        if len(self.classes_) == 2:
            return self._model.scores(X, self.n_threads)[:, 0]
        if self.decision_function_shape == "ovo":
            return self._model.scores(X, self.n_threads)
        return self._model.votes(X, self.n_threads, graded=True)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class that wins most of its pairs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows. With a precomputed kernel, their kernel values against the
            training rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predicted labels.
        """
        X = self._check_rows(X)
        self._check_voting()
        if len(self.classes_) == 2:
            codes = self._model.scores(X, self.n_threads)[:, 0] > 0
        else:
            codes = self._model.votes(X, self.n_threads, graded=self.break_ties).argmax(
                axis=1
            )
        return self.classes_[codes.astype(np.intp)]

    def _check_parameters(self) -> SolverSettings:
        self._check_voting()
        return super()._check_parameters()

    def _check_voting(self) -> None:
        shape = self.decision_function_shape
        check_option("decision_function_shape", shape, ("ovr", "ovo"))
        if check_flag("break_ties", self.break_ties) and shape == "ovo":
            raise ParameterError(
                "break_ties must be False when decision_function_shape is 'ovo'."
            )

    def _training_set(self, data: TrainingData) -> TrainingSet:
        return TrainingSet.of_labels(data, self.class_weight)
