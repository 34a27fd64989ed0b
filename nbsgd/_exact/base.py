"""What a fitted exact model is, however it was chosen: attributes, scores, state.

A fit replaces all attributes in one step, and a method that reads several works on a
snapshot of them. So a thread that predicts while another fits sees one whole model.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from nbsgd._common.arrays import read_only, row_blocks
from nbsgd._common.features import Matrix, check_features
from nbsgd._common.parameters import (
    ParameterError,
    check_flag,
    check_option,
    check_shared_parameters,
)
from nbsgd._common.validation import (
    TrainingData,
    check_fitted,
    check_new_features,
    check_training_data,
)
from nbsgd._exact.attributes import ShownModel
from nbsgd._exact.calibration import Calibration
from nbsgd._exact.docstrings import with_entries
from nbsgd._exact.objects import ObjectRows
from nbsgd._exact.one_vs_one import OneVsOneModel
from nbsgd._exact.solver.problem import TrainingSet
from nbsgd._exact.solver.settings import SolverSettings
from nbsgd._io.persistence import Persistent


class ExactModel(Persistent, BaseEstimator):
    """The base of the exact estimators."""

    kernel: Any
    n_threads: int | None
    _numeric_target: bool
    _has_target = True
    _shown: ShownModel
    _objects: ObjectRows | None
    _calibration: Callable[[], Calibration] | None

    @property
    def coef_(self) -> Matrix:
        """Weights of the features, for the linear kernel. They are read-only."""
        check_fitted(self)
        model = self._model
        if model.kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return read_only(model.weight_vectors())

    @property
    def _model(self) -> OneVsOneModel:
        """The model that the public attributes state, even if a user changed some."""
        attributes = vars(self).copy()
        return attributes["_shown"].stated_by(attributes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        fitted = self._snapshot()
        state = Persistent.__getstate__(fitted)
        if objects := getattr(fitted, "_objects", None):  # only pickle can store them
            state["objects"] = tuple(objects)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "objects" in state:
            self._objects = ObjectRows(*state["objects"])

    def _export_state(self) -> dict[str, Any]:
        """Refuse now a changed attribute that could not be read back later."""
        state = Persistent._export_state(self._snapshot())
        object.__new__(type(self))._import_state(state)
        return state

    def _check_parameters(self) -> SolverSettings:
        return SolverSettings.check(self.get_params(deep=False))

    def _check_data(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[TrainingData, ObjectRows | None]:
        """Check the arguments of `fit`. Objects are replaced by their kernel matrix."""
        if objects := ObjectRows.of(self.kernel, X):
            X = objects.kernel_values(X)
        if not self._has_target:
            y = np.zeros(check_features(X).shape[0])
        numeric = self._numeric_target
        return check_training_data(X, y, sample_weight, numeric_target=numeric), objects

    def _training_set(self, data: TrainingData) -> TrainingSet:
        return TrainingSet.of_targets(data)

    def _check_rows(self, X: Any) -> Matrix:
        check_shared_parameters({"n_threads": self.n_threads})
        check_fitted(self)
        if self._objects:
            X = self._objects.kernel_values(X)
        return check_new_features(self, X)

    def _only_scores(self, X: Any) -> np.ndarray:
        """Score rows with a model that has one decision function."""
        fitted = self._snapshot()
        X = fitted._check_rows(X)
        return fitted._model.scores(X, fitted.n_threads)[:, 0]


class ExactRegressor(RegressorMixin, ExactModel):
    """The predictions of an exact regression."""

    normalize_y: bool | None
    _numeric_target = True

    @with_entries
    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        {rows}

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions.
        """
        return self._only_scores(X)

    def _check_parameters(self) -> SolverSettings:
        check_flag("normalize_y", self.normalize_y)
        return super()._check_parameters()


def _offers_probabilities(model: "ExactClassifier") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class ExactClassifier(ClassifierMixin, ExactModel):
    """The predictions of exact one-against-one classification."""

    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    probability: bool
    classes_: np.ndarray
    _numeric_target = False

    @with_entries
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
        fitted = self._snapshot()
        X, model = fitted._prepare(X)
        if len(model.counts) == 2:
            return model.scores(X, fitted.n_threads)[:, 0]
        if fitted.decision_function_shape == "ovo":
            return model.scores(X, fitted.n_threads)
        return model.votes(X, fitted.n_threads, graded=True)

    @with_entries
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
        fitted = self._snapshot()
        codes = fitted._winners(*fitted._prepare(X))
        return np.asarray(fitted.classes_)[codes]

    @available_if(_offers_probabilities)
    @with_entries
    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate each class's probability. It needs ``probability=True``.

        Parameters
        ----------
        {rows}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities. As in scikit-learn, the largest need not be that of the
            class which `predict` gives.
        """
        fitted = self._snapshot()
        X, model = fitted._prepare(X)
        if fitted._calibration is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. "
                "Fit the model again."
            )
        calibration, n_classes = fitted._calibration(), len(model.counts)
        probabilities = np.empty((X.shape[0], n_classes))
        for rows in row_blocks(X.shape[0], n_classes**2):
            scores = model.scores(X[rows], fitted.n_threads)
            probabilities[rows] = calibration.probabilities(scores)
        return probabilities

    @available_if(_offers_probabilities)
    @with_entries
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        {rows}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The logarithms, which are finite.
        """
        return np.log(self.predict_proba(X))

    def _prepare(self, X: Any) -> tuple[Matrix, OneVsOneModel]:
        """Return the checked rows, and the model to score them with."""
        self._check_voting()
        X, model = self._check_rows(X), self._model
        if np.shape(self.classes_) != model.counts.shape:
            raise ValueError(f"classes_ must hold {len(model.counts)} labels.")
        return X, model

    def _winners(self, X: Matrix, model: OneVsOneModel) -> np.ndarray:
        if len(model.counts) == 2:
            return (model.scores(X, self.n_threads)[:, 0] > 0).astype(np.intp)
        return model.votes(X, self.n_threads, graded=self.break_ties).argmax(axis=1)

    def _check_parameters(self) -> SolverSettings:
        self._check_voting()
        check_flag("probability", self.probability)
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
