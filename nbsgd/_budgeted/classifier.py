"""The budgeted classifier."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from nbsgd._budgeted.base import BudgetedEstimator
from nbsgd._budgeted.docstrings import documented
from nbsgd._budgeted.primal.settings import CLASSIFICATION_LOSSES
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.stream.new_classes import NewClasses
from nbsgd._budgeted.stream.turns import turn_at
from nbsgd._common.monitor import Callback
from nbsgd._common.validation import (
    TrainingData,
    check_classes,
    encode_weighted_labels,
)
from nbsgd._io.persistence import take_array, take_classes


def count_outputs(classes: np.ndarray) -> int:
    """Two classes share one score."""
    return 1 if len(classes) == 2 else len(classes)


def to_targets(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Turn indices of classes into what the losses take."""
    return 2.0 * codes - 1 if len(classes) == 2 else codes.astype(np.float64)


def _encode(
    data: TrainingData, classes: np.ndarray | None, class_weight: Any
) -> tuple[np.ndarray, TrainingRows, np.ndarray]:
    """Return the classes, the rows with their targets, and the classes' weights."""
    order = None
    if classes is not None and not _is_sorted(classes):  # the user has renamed them
        if len(check_classes(classes)) < len(classes):
            raise ValueError(
                "classes_ lists a label twice, so a row's output is unclear. Restore "
                "it, or start anew with a clone."
            )
        order = classes.argsort()
        classes = classes[order]
    classes, codes, weights, per_class = encode_weighted_labels(
        data.y, classes, data.weight, class_weight
    )
    if order is not None:
        back = order.argsort()
        classes, codes, per_class = classes[back], order[codes], per_class[back]
    table = TrainingRows.of(data.X, to_targets(codes, classes), weights)
    return classes, table, per_class


def _is_sorted(classes: np.ndarray) -> bool:
    return np.count_nonzero(classes[:-1] < classes[1:]) == len(classes) - 1


def _has_probabilities(estimator: "NBSGDClassifier") -> bool:
    if estimator.loss != "log_loss":
        raise AttributeError(
            "Probabilities need loss='log_loss', or CalibratedClassifierCV around this."
        )
    return True


@documented
class NBSGDClassifier(ClassifierMixin, BudgetedEstimator):
    """A kernel classifier whose model stays small, for large data and for streams.

    It runs the budgeted kernel SGD of Le et al. (2016), in time linear in the rows, and
    then refines the vectors that were kept. All classes share one set of vectors.

    Parameters
    ----------
    loss : {"hinge", "log_loss"}, default="hinge"
        An SVM, or logistic regression. For several classes they are the Crammer-Singer
        loss and softmax.
    {problem}
    class_weight : dict, "balanced" or None, default=None
        A factor for each class's rows. "balanced" gives all classes the same total
        weight; a stream can use it only after `fit`.
    {run}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels. There is one output for two classes, and else one for each.
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from nbsgd import NBSGDClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = NBSGDClassifier(C=10, budget=100, random_state=0).fit(X[::2], y[::2])
    >>> model.support_vectors_.shape
    (100, 64)
    >>> model.score(X[1::2], y[1::2]) > 0.97
    True
    """

    _losses = CLASSIFICATION_LOSSES
    classes_: np.ndarray
    _class_weights: np.ndarray

    def __init__(
        self,
        loss: str = "hinge",
        *,
        C: float = 1.0,
        alpha: float | None = None,
        kernel: str = "rbf",
        gamma: float | str = "variance",
        degree: int = 3,
        coef0: float = 0.0,
        budget: int | str | None = "auto",
        max_budget: int = 4096,
        beta: float | None = None,
        beta_fraction: float | None = None,
        maintenance: str = "auto",
        update: str = "auto",
        average: float = 0.5,
        refine: bool = True,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        max_iter: int | None = None,
        max_time: float | None = None,
        shuffle: bool = True,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.C = C
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.budget = budget
        self.max_budget = max_budget
        self.beta = beta
        self.beta_fraction = beta_fraction
        self.maintenance = maintenance
        self.update = update
        self.average = average
        self.refine = refine
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.max_time = max_time
        self.shuffle = shuffle
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        callback: Callback | None = None,
    ) -> Self:
        """Learn from all rows: SGD passes, and then refinement.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,)
            The labels.
        {sample_weight}
        {callback}

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_settings()
        data = self._check_data(
            X, y, sample_weight, goes_on=self.warm_start, is_chunk=False
        )
        known = self._known_classes() if self.warm_start and self._is_fitted else None
        classes, table, per_class = _encode(data, known, self.class_weight)
        own = {"classes_": classes, "_class_weights": per_class}
        self._fit(data, table, count_outputs(classes), callback, **own)
        return self

    @documented
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Take one step on each row of a chunk, in order.

        The model does not depend on how the stream is cut into chunks.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,)
            The labels.
        classes : array-like of shape (n_classes,), default=None
            Every label of the stream. The first call needs it. A later, longer list
            adds classes, which until they are learned are never predicted.
        {sample_weight}

        Returns
        -------
        self
            The estimator, ready to predict.
        """
        with turn_at(self):
            data = self._check_data(X, y, sample_weight, goes_on=True, is_chunk=True)
            classes, new_classes = self._extend_classes(classes)
            classes, table, per_class = _encode(data, classes, self._stream_weights())
            self._partial_fit(data, table, count_outputs(classes), new_classes)
            self.classes_, self._class_weights = classes, per_class
        return self

    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """Score the rows.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, a positive score stands for ``classes_[1]``.
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of the highest score.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        with turn_at(self):  # a stream may gain a class
            predictor, classes = self._predictor, self._known_classes()
        scores = self._scores(X, predictor)
        is_binary = scores.shape[1] == 1
        return classes.take(scores[:, 0] > 0 if is_binary else scores.argmax(1))

    @available_if(_has_probabilities)
    @documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate each class's probability. Only for ``loss="log_loss"``.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return np.exp(self.predict_log_proba(X))

    @available_if(_has_probabilities)
    @documented
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, without underflow.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithms, in the order of `classes_`.
        """
        scores = self._scores(X)
        if scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        return log_softmax(scores, axis=1)

    def _known_classes(self) -> np.ndarray:
        """Return classes_, whose places the core uses as indices of the outputs."""
        classes = np.asarray(self.classes_)
        if classes.shape != self._class_weights.shape:
            raise ValueError(
                f"classes_ must hold the {len(self._class_weights)} labels that the "
                "model has outputs for. Restore it, or start anew with a clone."
            )
        return classes

    def _stream_classes(self, classes: Any) -> np.ndarray:
        """Return the classes for a warm start, which cannot add any."""
        classes, new_classes = self._extend_classes(classes)
        if new_classes:
            raise ValueError(
                f"classes={classes.tolist()} is not the same as on the last call, "
                f"{self.classes_.tolist()}. Only partial_fit can add a class."
            )
        return classes

    def _extend_classes(self, classes: Any) -> tuple[np.ndarray, NewClasses | None]:
        """Return the stream's classes from now on, and how they extend the last."""
        if not self._is_fitted:
            if classes is None:
                raise ValueError(
                    "classes must be passed on the first call to partial_fit: list "
                    "every label that the stream will have."
                )
            return check_classes(classes), None
        known = self._known_classes()
        if classes is None or np.asarray(classes).tolist() == known.tolist():
            return known, None
        classes = check_classes(classes)
        places = {label: place for place, label in enumerate(classes.tolist())}
        if missing := [label for label in known.tolist() if label not in places]:
            raise ValueError(
                f"classes={classes.tolist()} lacks {missing}, which the last call had. "
                "Classes can be added, but not taken away."
            )
        if len(classes) == len(known):
            return known, None
        old_places = np.array([places[label] for label in known.tolist()])
        return classes, NewClasses(old_places, len(classes))

    def _stream_weights(self) -> Any:
        class_weight = self.class_weight
        if isinstance(class_weight, str) and class_weight == "balanced":
            if not self._is_fitted:
                raise ValueError(
                    "class_weight='balanced' needs all of y, which partial_fit never "
                    "sees. Pass a dict, such as compute_class_weight gives on a sample."
                )
            return dict(zip(self.classes_, self._class_weights, strict=True))
        return class_weight

    def _export_fitted(self) -> dict[str, Any]:
        classes = self._known_classes()
        own = {"classes": classes, "class_weights": self._class_weights}
        if not _is_sorted(classes):
            own |= {"classes": np.arange(len(classes)), "labels": classes}
        return super()._export_fitted() | own

    def _import_fitted(self, state: dict[str, Any]) -> None:
        self.classes_ = take_classes(state, "classes")
        self._class_weights = take_array(state, "class_weights", self.classes_.shape)
        if "labels" in state:
            self.classes_ = take_array(state, "labels", self.classes_.shape, None)
        self._import_learned(state, count_outputs(self.classes_))
