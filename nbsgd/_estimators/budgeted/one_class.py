"""NBSGDOneClassSVM: novelty detection under a budget, for a batch or a stream."""

from typing import Any, Self

import numpy as np

from nbsgd._common.column_names import read_names
from nbsgd._common.features import check_features
from nbsgd._common.lock import lock_of
from nbsgd._common.run import Callback
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema
from nbsgd._estimators.attributes import assignable, coef_attribute, gamma_attribute
from nbsgd._estimators.novelty import NoveltyDetector
from nbsgd._estimators.streaming import StreamingEstimator
from nbsgd._model.expansion import Expansion
from nbsgd._model.fitted import EstimatorSpec
from nbsgd._solvers.learner import Learner
from nbsgd._solvers.novelty.learner import NoveltyFit, NoveltyLearner


class NBSGDOneClassSVM(NoveltyDetector, StreamingEstimator):
    """Novelty detection with a budget of support vectors, which can follow a stream.

    It has the methods and signs of :class:`sklearn.svm.OneClassSVM`. A random third of
    the rows (in `fit`, at most 10,000) is not learned, and sets the offset instead. The
    model keeps up to ``window / 3`` of them, also in its file.

    Parameters
    ----------
    nu : float, default=0.5
        The share of new rows that is flagged, if they are like the rows so far.
    kernel : {"rbf", "laplacian", "poly", "linear"}, default="rbf"
        The kernel. Only the first two flag far rows in every direction.
    gamma : float or {"variance", "scale", "auto"}, default="variance"
        The kernel's coefficient. "variance" is 1 / the sum of the columns' weighted
        variances; "scale" and "auto" are as in SVC. A stream applies the rule to its
        window, and again whenever the result is off by a factor of two.
    degree : int, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=0.0
        The constant of the "poly" kernel.
    budget : int, default=256
        The most support vectors.
    window : int or None, default=None
        About how many of the latest rows a stream counts as normal. The model changes
        every ``window / 32`` rows. None is ``60 / nu``, between 2,000 and 30,000.
    max_time : float or None, default=None
        Seconds after which `fit` stops its steps, and sets the offset.
    random_state : int, RandomState or None, default=None
        The seed. With an int, the model is the same for any `n_threads`.
    n_threads : int or None, default=None
        Threads for fitting and prediction. None is the cores this process may use.
    verbose : bool, default=False
        Whether `fit` shows a progress bar.

    Attributes
    ----------
    support_vectors_ : ndarray or CSR array of shape (n_vectors, n_features)
        Merged vectors are not rows of X. They are sparse if X is sparse and wide.
    dual_coef_ : ndarray of shape (1, n_vectors)
        `score_samples` is ``K(X, support_vectors_) @ dual_coef_[0]``. They sum to about
        1, where OneClassSVM's sum to ``nu * n_samples``.
    intercept_ : ndarray of shape (1,)
        ``-offset_``. A stream replaces an assigned one at its next step.
    coef_ : ndarray or CSR array of shape (1, n_features)
        For the linear kernel, the weights of the columns.
    gamma_ : float
        The value of gamma that is used.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> from nbsgd import NBSGDOneClassSVM
    >>> X = np.random.default_rng(0).normal(size=(5000, 2))
    >>> model = NBSGDOneClassSVM(nu=0.1, random_state=0)
    >>> model.partial_fit(X).predict([[0, 0], [9, 9]])
    array([ 1, -1])
    >>> model.partial_fit(X + 9).predict([[0, 0], [9, 9]])
    array([-1,  1])
    """

    _state_kind = NoveltyFit
    _scoring_node = Expansion

    support_vectors_ = assignable(
        Expansion, "vectors", "support_vectors_", vector_axis=0
    )
    dual_coef_ = assignable(Expansion, "coef", "dual_coef_", vector_axis=1)
    intercept_ = assignable(Expansion, "intercept", "intercept_")
    gamma_ = gamma_attribute(Expansion, allows_zero=False)
    coef_ = coef_attribute(Expansion)

    def __init__(
        self,
        nu: float = 0.5,
        *,
        kernel: str = "rbf",
        gamma: float | str = "variance",
        degree: int = 3,
        coef0: float = 0.0,
        budget: int = 256,
        window: int | None = None,
        max_time: float | None = None,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.budget = budget
        self.window = window
        self.max_time = max_time
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        callback: Callback | None = None,
    ) -> Self:
        """Find the region of the training rows, whose order does not matter.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight. Rows of weight 0 count as absent.
        callback : callable or None, default=None
            Called after each step with a dict of "step" (rows visited), "n_support" and
            "time". If it returns True, the fit ends with the model so far.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, None, sample_weight, callback)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the next rows of a stream, also after `fit`, and forget old ones.

        The model is ready after one row, and does not depend on the chunks' sizes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Any number of rows, in the order of time.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight. Rows of weight 0 count as absent.

        Returns
        -------
        self
            The estimator.
        """
        with lock_of(self):
            learner = self._learner()
            state = self._state_or_none()
            if state is None:
                rows = _read_chunk(X)
                schema = Schema(rows.shape[1], read_names(X))
            else:
                schema = state.schema
                rows = schema.check_rows(X, _read_chunk, type(self).__name__)
            y = np.zeros(rows.shape[0])
            chunk = Dataset.check(
                rows, y, sample_weight, schema, numeric=True, allow_empty=True
            )
            return self._install(learner.update(chunk, state)) if chunk.n_rows else self

    def _make_learner(self, spec: EstimatorSpec) -> Learner:
        return NoveltyLearner(spec)


def _read_chunk(X: Any) -> Any:
    return check_features(X, allow_empty=True)
