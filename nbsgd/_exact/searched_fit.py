"""A fit that chooses C and gamma by cross-validation, and then solves all rows."""

from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from nbsgd._common.column_names import fitted_names, record_names
from nbsgd._common.monitor import Callback, Monitor
from nbsgd._common.validation import TrainingData, record_features
from nbsgd._exact.base import ExactModel
from nbsgd._exact.docstrings import with_entries
from nbsgd._exact.one_vs_one import OneVsOneModel
from nbsgd._exact.single_fit import SingleFit
from nbsgd._exact.solver.progress import HISTORY_KEYS
from nbsgd._exact.solver.training import warn_of_shortfall
from nbsgd._io.persistence import take_number
from nbsgd._search.grid import Search
from nbsgd._search.results import best_index, take_results
from nbsgd._search.routing import Arguments, request_for_helpers

# The results that are stored beside `cv_results_`, as a user may have changed them.
_CHOICE = ("C_", "best_score_", "best_params_")


def _of_best_estimator(name: str) -> Any:
    """Return a property that lives in `best_estimator_`, once that exists."""

    def holder(search: Any) -> dict[str, Any]:
        return vars(vars(search).get("best_estimator_", search))

    def read(search: Any) -> Any:
        if name not in (attributes := holder(search)):
            kind = type(search).__name__
            raise AttributeError(f"{kind!r} object has no attribute {name!r}")
        return attributes[name]

    def write(search: Any, value: Any) -> None:
        holder(search)[name] = value

    return property(read, write, doc=f"``best_estimator_.{name}``")


class SearchedFit(ExactModel):
    """The search's results, around the one fitted state that `best_estimator_` has."""

    cv: Any
    scoring: Any
    verbose: bool
    best_estimator_: SingleFit
    _single_fit: type[SingleFit]

    support_ = _of_best_estimator("support_")
    support_vectors_ = _of_best_estimator("support_vectors_")
    n_support_ = _of_best_estimator("n_support_")
    dual_coef_ = _of_best_estimator("dual_coef_")
    intercept_ = _of_best_estimator("intercept_")
    gamma_ = _of_best_estimator("gamma_")
    classes_ = _of_best_estimator("classes_")
    class_weight_ = _of_best_estimator("class_weight_")
    n_iter_ = _of_best_estimator("n_iter_")
    dual_gap_ = _of_best_estimator("dual_gap_")
    fit_status_ = _of_best_estimator("fit_status_")
    history_ = _of_best_estimator("history_")
    shape_fit_ = _of_best_estimator("shape_fit_")
    _objects = _of_best_estimator("_objects")
    _calibration = _of_best_estimator("_calibration")
    _fitted_C = _of_best_estimator("_fitted_C")
    _objective_unit = _of_best_estimator("_objective_unit")

    @with_entries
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
        self._check_parameters()
        Monitor(HISTORY_KEYS, callback=callback)  # refuses a bad callback at once
        data, objects = self._check_data(X, y, sample_weight)
        given = Arguments.route(X, y, sample_weight, groups, params, self)
        units = self._units(data)
        model = self._single(kernel="precomputed" if objects else self.kernel, **units)
        search = Search(self.get_params(deep=False), model, data, given)
        results, fold_gap = search.run()
        best = best_index(results)
        chosen = results["params"][best]
        limits: dict[str, Any] = {"max_time": search.time_left()}
        monitor = Monitor(
            HISTORY_KEYS, callback=callback, verbose=self.verbose, **limits
        )
        final = self._single(**chosen, **units)
        settings = final._check_parameters()
        final, gap = final._solve(settings, data, objects, monitor, folds=search.folds)
        warn_of_shortfall(gap, "The fit to all rows")
        warn_of_shortfall(fold_gap if gap is None else None, "A fit to a fold")
        fitted = self._snapshot()
        fitted._adopt(final, results, best)
        record_features(fitted, data)
        return self._become(fitted)

    def get_metadata_routing(self) -> MetadataRequest:
        """Return what the methods request, and with it what `cv` and `scoring` do.

        Returns
        -------
        MetadataRequest
            The requests, for scikit-learn's metadata routing.
        """
        return request_for_helpers(super().get_metadata_routing(), self)

    @property
    def _model(self) -> OneVsOneModel:
        fitted = self._snapshot()
        if fitted.best_estimator_.n_features_in_ != fitted.n_features_in_:
            raise ValueError("best_estimator_ was fitted to other features.")
        return fitted.best_estimator_._model

    def _snapshot(self) -> Self:
        twin = super()._snapshot()
        if isinstance(best := vars(twin).get("best_estimator_"), SingleFit):
            twin.best_estimator_ = best._snapshot()
        return twin

    def _units(self, data: TrainingData) -> dict[str, Any]:
        """Return the arguments of one fit that depend on the targets' unit."""
        return {}

    def _single(self, **changes: Any) -> SingleFit:
        """Return the estimator of one fit, with the arguments that it shares."""
        shared = self._single_fit._defaults().keys() & self._defaults().keys()
        return self._single_fit(**{key: getattr(self, key) for key in shared} | changes)

    def _adopt(self, final: SingleFit, results: dict[str, Any], best: int) -> None:
        self.best_estimator_, self.cv_results_, self.best_index_ = final, results, best
        self.best_params_, self.C_ = dict(results["params"][best]), final._fitted_C
        self.best_score_ = float(results["mean_test_score"][best])

    def _export_fitted(self) -> dict[str, Any]:
        self._model  # noqa: B018 (refuses a misfit)
        final, usual = self.best_estimator_, vars(self._single())
        own = final.get_params(deep=False)
        columns = {key: np.asarray(value) for key, value in self.cv_results_.items()}
        del columns["params"]
        return final._export_fitted() | {
            "cv_results": columns,
            "best_index": self.best_index_,
            "best": {name: getattr(self, name) for name in _CHOICE},
            "final_parameters": {k: own[k] for k in own if own[k] is not usual.get(k)},
        }

    def _import_fitted(self, state: dict[str, Any]) -> None:
        results = take_results(state["cv_results"])
        last = len(results["params"]) - 1
        best = take_number(state, "best_index", low=0, high=last, integer=True)
        final = self._single(**state.get("final_parameters", results["params"][best]))
        final.n_features_in_ = self.n_features_in_
        record_names(final, fitted_names(self))
        final._import_fitted(state)
        self._adopt(final, results, best)
        if "best" in state:
            self.__dict__.update({name: state["best"][name] for name in _CHOICE})
