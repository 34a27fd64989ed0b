"""OneClassSVM: the region that holds most of the training rows."""

from typing import Any, Self

from nbsgd._common.run import Callback
from nbsgd._estimators.exact.base import ExactEstimator
from nbsgd._estimators.exact.docstrings import documented
from nbsgd._estimators.novelty import NoveltyDetector
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._solvers.dual.nu_learner import OneClassLearner


@documented
class OneClassSVM(NoveltyDetector, ExactEstimator):
    """Novelty detection, in place of :class:`sklearn.svm.OneClassSVM`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight is left outside, and at least this share is
        support vectors.
    {kernel}
    {gamma}
    {kernel_shape}
    {convergence}
    {limits}
    {warm_start}
    {random_state}
    {running}

    Attributes
    ----------
    {n_iter}
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from nbsgd.svm import OneClassSVM
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> OneClassSVM(nu=0.05, gamma=0.1).fit(X).predict([[0, 0], [5, 5]])
    array([ 1, -1])
    """

    _solver = OneClassLearner
    _scoring_node = OneVsOne

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 500,
        max_iter: int = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @documented
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        callback: Callback | None = None,
    ) -> Self:
        """Find the region of the training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The training rows, or with a precomputed kernel their square matrix.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_rows,), default=None
            The rows' weights. A row of weight zero is as if absent.
        {callback}

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, None, sample_weight, callback)
