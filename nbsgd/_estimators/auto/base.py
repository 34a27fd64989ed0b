"""What AutoSVC and AutoSVR share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from nbsgd._common.column_names import read_names
from nbsgd._common.features import Matrix
from nbsgd._common.lock import lock_of
from nbsgd._common.run import Callback, Run
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema
from nbsgd._data.table.reading import read_table
from nbsgd._estimators.attributes import attribute
from nbsgd._estimators.auto.columns import TableEstimator
from nbsgd._estimators.auto.docstrings import documented
from nbsgd._estimators.base import Estimator
from nbsgd._io.fields import write_record
from nbsgd._model.base import Model
from nbsgd._model.expansion import KnownScores
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._model.thresholded import Thresholded
from nbsgd._selection.fold_path import UserArguments
from nbsgd._selection.search_fit import TunedFit
from nbsgd._selection.streaming import AutoStream
from nbsgd._selection.tuning.learner import TuningLearner
from nbsgd._selection.tuning.settings import Learners, TuningPlan
from nbsgd._solvers.learner import Learner


class AutoEstimator(TransformerMixin, TableEstimator):
    """Exposes a `TunedFit` or an `AutoStream`, made of fits of the `_kinds`."""

    _state_kind: ClassVar[Any] = TunedFit | AutoStream
    _kinds: ClassVar[tuple[type[Estimator], ...]]
    _plan: ClassVar[TuningPlan] = TuningPlan()
    __metadata_request__fit: ClassVar = {"groups": True}

    cv_results_ = attribute(TunedFit, "cv_results")
    best_params_ = attribute(TunedFit, "best_params")
    best_score_ = attribute(TunedFit, "best_score")
    feature_importances_ = attribute(TunedFit, "feature_importances")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def best_estimator_(self) -> Any:
        fitted = self._fitted
        estimator = self._nested_estimator(0, fitted.best_fit, fitted.best)
        estimator.n_threads = self.n_threads
        return estimator

    @property
    def member_weights_(self) -> dict[str, float]:
        with lock_of(self):
            if not isinstance(state := self._current, AutoStream):
                raise AttributeError("member_weights_ needs a call of partial_fit.")
            return dict(zip(state.names, state.weights().tolist(), strict=True))

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Encode the table, learn metrics, and fit an ensemble of kernel models.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,)
            The labels or targets.
        {sample_weight}
        {fit}

        Returns
        -------
        self
            The fitted estimator.
        """
        self._tune(X, y, sample_weight, groups, callback)
        return self

    @documented
    def fit_transform(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        callback: Callback | None = None,
    ) -> Matrix:
        """Fit, and return the rows with target means that leave their own targets out.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,)
            The labels or targets.
        {sample_weight}
        {fit}

        Returns
        -------
        ndarray or CSR array of shape (n_samples, n_kernel_features)
            As from `transform`, but cross-fitted, so that a later model may learn them.
        """
        return self._tune(X, y, sample_weight, groups, callback)()

    def _tune(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, callback: Callback | None
    ) -> Callable[[], Matrix]:
        """Fit, and return a function that gives the cross-fitted rows."""
        learner = replace(self._learner(), given=UserArguments(X, y, {}, {}, True))
        run = Run.of(learner.parameters, callback)
        data = self._dataset(learner, X, y, sample_weight, None).with_groups(groups)
        fit, rows = learner.tune(data, run)
        self._install(fit)
        return rows

    @documented
    def transform(self, X: Any) -> Matrix:
        """Return the rows as `best_estimator_`, the heaviest member, takes them.

        For training rows, a level's mean target includes the row's own; `fit_transform`
        gives cross-fitted means.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray or CSR array of shape (n_samples, n_kernel_features)
            In float32, and sparse if the training rows were.
        """
        with lock_of(self):
            if isinstance(state := self._current, AutoStream) and not state.tuned:
                return state.encoding.features(self._check_rows(X, state))
            fitted, table = super()._prepare(X)
        return fitted.transform(table)

    def _make_learner(self, spec: EstimatorSpec) -> Learner:
        return TuningLearner(
            spec, Learners(*(kind()._learner() for kind in self._kinds)), self._plan
        )

    def _read_training_rows(self, X: Any) -> tuple[Any, Schema]:
        table = read_table(X)
        return table, Schema(table.shape[1], read_names(X))

    def _check_rows(self, X: Any, state: TunedFit | AutoStream) -> Any:
        return state.schema.check_rows(X, state.read, type(self).__name__, True)

    def _prepare(self, X: Any) -> tuple[Any, Any]:
        with lock_of(self):
            if not isinstance(state := self._current, AutoStream):
                return super()._prepare(X)
            self._check_threads()
            X = self._check_rows(X, state)
            model: Model = KnownScores(state.scores(X, self.n_threads))
            if state.thresholds is not None:
                model = Thresholded(model, state.thresholds)
            return Fitted(model, state.schema), X

    def _partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        encode: Callable[[Dataset], Dataset] | None = None,
    ) -> Self:
        """Learn a chunk. A classifier's `encode` turns its labels into indices."""
        with lock_of(self):
            learner, state = self._learner(), self._state_or_none()
            if state is None:
                rows, schema = self._read_training_rows(X)
            elif y is not None and np.shape(y) == np.shape(X)[:1] == (0,):
                return self
            else:
                rows, schema = self._check_rows(X, state), state.schema
            chunk = Dataset.check(
                rows,
                y,
                sample_weight,
                schema,
                numeric=not encode,
                allow_empty=bool(state),
            )
            chunk = encode(chunk) if encode else chunk
            return self._install(learner.update(chunk, state)) if chunk.n_rows else self

    def _edit(self, node: type[Model], change: Callable[[Any], Model]) -> None:
        """A stream's fitted member is edited within the stream."""
        with lock_of(self):
            if not isinstance(stream := self._current, AutoStream):
                return super()._edit(node, change)
            old = stream.fitted.find(node)
            write_record(edited := stream.fitted.substitute(old, change(old)))
            stream.tuned = edited
            return None

    def _edit_schema(self, **changes: Any) -> None:
        with lock_of(self):
            if isinstance(stream := self._current, AutoStream):
                stream.schema = self._checked_schema(changes)
            else:
                super()._edit_schema(**changes)
