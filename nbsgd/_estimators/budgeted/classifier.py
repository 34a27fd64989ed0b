"""The budgeted classifier."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from nbsgd._common.validation import check_classes
from nbsgd._data.dataset import Dataset
from nbsgd._estimators.base import Classifier
from nbsgd._estimators.budgeted.base import BudgetedEstimator
from nbsgd._estimators.budgeted.docstrings import documented
from nbsgd._estimators.streaming import with_stream_classes
from nbsgd._objective.names import CLASSIFICATION_LOSSES, make_objective


@documented
class NBSGDClassifier(Classifier, BudgetedEstimator):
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
        weight; a stream can use it only after `fit`. A y of several columns takes none.
    {run}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels. There is one output for two classes, and else one for each. If y
        has a column for each label, they are the columns' numbers.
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
        average: float | str = "auto",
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @documented
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Take one step on each row of a chunk, in order.

        The stream learns which of its models best predicts a chunk of this size ahead.
        A chunk that is sorted by `y` is shuffled first.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The labels, or a column of 0 and 1 for each label.
        classes : array-like of shape (n_classes,), default=None
            Every label of the stream. The first call needs it. A later, longer list
            adds classes, which until they are learned are never predicted. A y of
            several columns needs none.
        {sample_weight}

        Returns
        -------
        self
            The estimator, ready to predict.
        """
        return self._partial_fit(X, y, sample_weight, partial(self._encode, classes))

    def _encode(self, classes: Any, chunk: Dataset) -> Dataset:
        if chunk.y.ndim == 2:
            schema = chunk.schema.with_label_columns(self.class_weight, classes)
            return chunk._replace(schema=schema)
        classes = extend_classes(chunk.schema.classes, classes)
        return with_stream_classes(chunk, classes, self.class_weight)

    def _require_probabilities(self) -> None:
        if not (
            self.loss in self._losses and make_objective(self.loss).has_probabilities
        ):
            raise AttributeError(
                "Probabilities need loss='log_loss', or CalibratedClassifierCV around "
                "this."
            )


def extend_classes(known: np.ndarray | None, classes: Any) -> np.ndarray:
    """Return the `known` classes, or the argument `classes` if that lists more."""
    if known is None:
        if classes is None:
            raise ValueError(
                "classes must be passed on the first call to partial_fit: list every "
                "label that the stream will have."
            )
        return check_classes(classes)
    if classes is None or np.asarray(classes).tolist() == known.tolist():
        return known
    classes = check_classes(classes)
    listed = set(classes.tolist())
    if missing := [label for label in known.tolist() if label not in listed]:
        raise ValueError(
            f"classes={classes.tolist()} lacks {missing}, which the last call had. "
            "Classes can be added, but not taken away."
        )
    return known if len(classes) == len(known) else classes
