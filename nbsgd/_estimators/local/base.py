"""What the local classifier and regressor share."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import get_tags

from nbsgd._common.parameters import ParameterError
from nbsgd._common.run import Callback
from nbsgd._estimators.base import Estimator
from nbsgd._estimators.local.adapter import UserLearner, UserModel
from nbsgd._estimators.local.docstrings import documented
from nbsgd._io.format import own_class
from nbsgd._model.constant import Constant
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._solvers.cells.learner import LocalFit, LocalLearner
from nbsgd._solvers.learner import Learner


class LocalEstimator(MetaEstimatorMixin, Estimator):
    """Exposes a `LocalFit`."""

    _state_kind: ClassVar[Any] = LocalFit
    _default: ClassVar[Callable[[], Estimator]]

    def __init__(
        self,
        estimator: Any = None,
        *,
        cell_size: int = 10_000,
        overlap: float = 0.5,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.cell_size = cell_size
        self.overlap = overlap
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @property
    def estimators_(self) -> list[Any]:
        fitted = self._fitted
        pairs = zip(fitted.model.cells, fitted.specs, strict=True)
        return [
            self._cell_estimator(number, *pair) for number, pair in enumerate(pairs)
        ]

    @property
    def n_cells_(self) -> int:
        return len(self._fitted.specs)

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        callback: Callback | None = None,
    ) -> Self:
        """Cut the space into cells, and fit the estimator in each.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,)
            The labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in its cell's fit. Rows of weight 0 count as absent.
        callback : callable, default=None
            Gets a dict after each cell: ``"step"`` cells are done, of ``"n_cells"``,
            after ``"time"`` seconds. If it returns True, each cell that has not begun
            becomes a constant: its heaviest class, or its mean.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, callback)

    @documented
    def apply(self, X: Any) -> np.ndarray:
        """Find the cell of each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            Indices into `estimators_`.
        """
        fitted, X = self._prepare(X)
        return fitted.model.apply(X, self.n_threads)

    @property
    def _template(self) -> Any:
        return type(self)._default() if self.estimator is None else self.estimator

    def _make_learner(self, spec: EstimatorSpec) -> Learner:
        estimator, kind = self._template, get_tags(self).estimator_type
        if not (
            isinstance(estimator, Estimator)
            and get_tags(estimator).estimator_type == kind
        ):
            raise ParameterError(
                f"estimator must be None or one of nbsgd's {kind}s, such as "
                f"{type(type(self)._default()).__name__}(); got {estimator!r}."
            )
        learner = clone(estimator)._learner()
        if own_class(type(estimator)) is not type(estimator):
            learner = UserLearner(learner.spec, estimator, learner)
        return LocalLearner(spec, learner)

    def _cell_estimator(self, number: int, cell: Fitted, spec: Any) -> Any:
        if isinstance(cell.model, UserModel):
            return cell.model.estimator
        if not isinstance(cell.model, Constant):
            return self._nested_estimator(number, cell, spec)
        if cell.schema.classes is None:
            return DummyRegressor().fit([[0]], [cell.model.value])
        return DummyClassifier().fit([[0]], cell.schema.classes)
