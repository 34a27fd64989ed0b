"""The budgeted regressor."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from nbsgd._estimators.base import Regressor
from nbsgd._estimators.budgeted.base import BudgetedEstimator
from nbsgd._estimators.budgeted.docstrings import documented
from nbsgd._objective.names import REGRESSION_LOSSES


@documented
class NBSGDRegressor(Regressor, BudgetedEstimator):
    """A kernel regressor whose model stays small, for large data and for streams.

    It runs the budgeted kernel SGD of Le et al. (2016), in time linear in the rows, and
    then refines the vectors that were kept. Several targets share one set of vectors.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "epsilon_insensitive", "quantile"}, \
default="squared_error"
        Half the squared residual (kernel ridge), its size, its size beyond `epsilon`
        (SVR), or twice the pinball loss.
    epsilon : float, default=0.1
        The residual that "epsilon_insensitive" ignores: in standard deviations of y
        with `normalize_y`, and otherwise in y's units.
    quantile : float, default=0.5
        The share of the targets that "quantile" leaves below its predictions, strictly
        between 0 and 1. At 0.5 that loss is "absolute_error".
    normalize_y : bool, default=True
        Whether to standardise each target for learning, so that `C` suits any unit. The
        attributes are in y's units, and `history_` in the standardised ones. With the
        losses that are not squared, outlying targets do not count towards the mean
        and the deviation.
    {problem}
    {run}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from nbsgd import NBSGDRegressor
    >>> X, y = make_friedman1(4000, random_state=0)
    >>> model = NBSGDRegressor(C=10, budget=100, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.95
    True
    """

    _losses = REGRESSION_LOSSES

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        epsilon: float = 0.1,
        quantile: float = 0.5,
        normalize_y: bool = True,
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
        max_iter: int | None = None,
        max_time: float | None = None,
        shuffle: bool = True,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.epsilon = epsilon
        self.quantile = quantile
        self.normalize_y = normalize_y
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
        self.max_iter = max_iter
        self.max_time = max_time
        self.shuffle = shuffle
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @documented
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take one step on each row of a chunk, in order.

        The stream learns which of its models best predicts a chunk of this size ahead.
        A chunk that is sorted by `y` is shuffled first.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        {sample_weight}

        Returns
        -------
        self
            The estimator, ready to predict.
        """
        return self._partial_fit(X, y, sample_weight)
