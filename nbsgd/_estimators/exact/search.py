"""What the two cross-validating estimators share."""

from dataclasses import replace
from typing import Any, ClassVar, Self

from sklearn.utils.metadata_routing import MetadataRouter

from nbsgd._common.run import Callback, Run
from nbsgd._estimators.attributes import attribute
from nbsgd._estimators.base import as_estimator
from nbsgd._estimators.exact.base import ExactEstimator
from nbsgd._estimators.exact.docstrings import documented
from nbsgd._estimators.exact.routing import make_router, route
from nbsgd._model.fitted import EstimatorSpec
from nbsgd._selection.grid_learner import GridFit, GridLearner
from nbsgd._selection.search_fit import SearchFit
from nbsgd._solvers.dual.learner import ExactFit
from nbsgd._solvers.learner import Learner


class GridEstimator(ExactEstimator):
    """Chooses C and gamma for a `_tuned_kind`, whose attributes it exposes."""

    cv: Any
    scoring: Any
    _tuned_kind: ClassVar[type[ExactEstimator]]
    _state_kind: ClassVar[Any] = GridFit
    __metadata_request__fit: ClassVar = {"groups": True}

    C_ = attribute(ExactFit, "C")
    cv_results_ = attribute(SearchFit, "cv_results")
    best_index_ = attribute(SearchFit, "best_index")
    best_params_ = attribute(SearchFit, "best_params")
    best_score_ = attribute(SearchFit, "best_score")

    @property
    def best_estimator_(self) -> Any:
        fitted = self._fitted
        return self._nested_estimator(0, fitted.best_fit, fitted.best)

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        callback: Callback | None = None,
        **params: Any,
    ) -> Self:
        """Score a path for each fold and gamma, and fit all rows at the best point.

        Parameters
        ----------
        {fit}
            The folds' scores are weighted too.
        groups : array-like of shape (n_rows,), default=None
            The rows' groups. A number of folds keeps each group in one fold, and a
            splitter gets them.
        callback : callable, default=None
            Gets each record of the last fit's `history_` as a dict, and stops that
            fit by returning True.
        **params : dict
            With metadata routing, whatever else `cv` and `scoring` request.

        Returns
        -------
        self
            The fitted estimator.
        """
        learner = self._learner()
        run = Run.of(learner.parameters, callback)
        data = self._dataset(learner, X, y, sample_weight, None).with_groups(groups)
        given = route(self, X, y, sample_weight, groups, params)
        return self._install(replace(learner, given=given).fit(data, run))

    def get_metadata_routing(self) -> MetadataRouter:
        """Return what the methods request, and with it what `cv` and `scoring` do.

        Returns
        -------
        MetadataRouter
            The requests, for scikit-learn's metadata routing.
        """
        return make_router(self)

    def _make_learner(self, spec: EstimatorSpec) -> Learner:
        return GridLearner(spec, self._tuned_kind()._learner(), as_estimator)
