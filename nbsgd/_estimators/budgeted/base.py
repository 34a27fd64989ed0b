"""What the budgeted classifier and regressor share."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

from nbsgd._common.column_names import read_names
from nbsgd._common.features import check_features
from nbsgd._common.lock import lock_of
from nbsgd._common.run import Callback
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema
from nbsgd._estimators.attributes import (
    assignable,
    attribute,
    coef_attribute,
    gamma_attribute,
)
from nbsgd._estimators.base import Classifier, Estimator
from nbsgd._estimators.budgeted.docstrings import documented
from nbsgd._estimators.streaming import StreamingEstimator
from nbsgd._io.encoding import Record
from nbsgd._model.base import Model
from nbsgd._model.expansion import Expansion
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._solvers.budgeted.learner import BudgetedLearner, RunningStream
from nbsgd._solvers.learner import Learner
from nbsgd._solvers.primal.state import BudgetedFit


class BudgetedEstimator(StreamingEstimator):
    """Its state is a `BudgetedFit` or a `RunningStream`."""

    _state_kind: ClassVar[Any] = BudgetedFit | RunningStream
    _losses: ClassVar[tuple[str, ...]]
    _takes_2d_y = True

    support_vectors_ = assignable(
        Expansion, "vectors", "support_vectors_", vector_axis=0
    )
    dual_coef_ = assignable(Expansion, "coef", "dual_coef_", vector_axis=1)
    intercept_ = assignable(Expansion, "intercept", "intercept_")
    gamma_ = gamma_attribute(Expansion, allows_zero=False)
    coef_ = coef_attribute(Expansion)
    history_ = attribute(BudgetedFit, "history")

    @property
    def n_iter_(self) -> int:
        return int(self._fitted.counters.n_passes)

    @property
    def member_weights_(self) -> dict[str, float]:
        with lock_of(self):
            if not isinstance(state := self._current, RunningStream):
                raise AttributeError("member_weights_ needs a call of partial_fit.")
            entrants = state.stream.learners
            return dict(zip(entrants.names, entrants.weights().tolist(), strict=True))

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
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or targets. Several columns, which for a classifier hold 0 or 1,
            share one set of support vectors.
        {sample_weight}
        {callback}

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, callback)

    def _make_learner(self, spec: EstimatorSpec) -> Learner:
        return BudgetedLearner(spec, self._losses)

    def _dataset(
        self, learner: Learner, X: Any, y: Any, sample_weight: Any, start: Fitted | None
    ) -> Dataset:
        """A warm start keeps the columns and the classes of its model."""
        if start is None:
            return super()._dataset(learner, X, y, sample_weight, start)
        schema = start.schema
        data = self._check_more_rows(X, y, sample_weight, schema, is_chunk=False)
        if schema.classes is None:
            return data
        return data.with_classes(learner.class_weight, schema.classes)

    def _check_more_rows(
        self, X: Any, y: Any, sample_weight: Any, schema: Schema | None, is_chunk: bool
    ) -> Dataset:
        read = partial(check_features, allow_empty=is_chunk)
        rows = schema.check_rows(X, read, type(self).__name__) if schema else read(X)
        data = Dataset.check(
            rows,
            y,
            sample_weight,
            schema or Schema(rows.shape[1], read_names(X)),
            numeric=not isinstance(self, Classifier),
            allow_empty=is_chunk,
            allow_2d=True,
        )
        if schema and len(data.y):
            schema.require_targets(data.columns_of_y.shape[1])
        elif schema:  # an empty y has no width to go by
            shape = (0,) if schema.n_targets == 1 else (0, schema.n_targets)
            return data._replace(y=data.y.reshape(shape), schema=schema)
        return data

    def _partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        encode: Callable[[Dataset], Dataset] | None = None,
    ) -> Self:
        """Learn a chunk. A classifier's `encode` turns its labels into indices."""
        with lock_of(self):
            learner = self._learner()
            state = self._state_or_none()
            schema = state and state.schema
            chunk = self._check_more_rows(X, y, sample_weight, schema, is_chunk=True)
            state = learner.update(encode(chunk) if encode else chunk, state)
            return Estimator._install(self, state)

    def _prepare(self, X: Any) -> tuple[Any, Any]:
        with lock_of(self):
            if not isinstance(state := self._current, RunningStream):
                return super()._prepare(X)
            self._check_threads()
            X = state.schema.check_rows(X, check_features, type(self).__name__)
            return state.answering(X), X

    def _edit(self, node: type[Model], change: Callable[[Any], Model]) -> None:
        """Make the edited model the whole state, from which a stream then starts."""
        with lock_of(self):
            if isinstance(state := self._current, RunningStream):
                self._state = state.fitted
            super()._edit(node, change)

    def _edit_schema(self, **changes: Any) -> None:
        with lock_of(self):
            if isinstance(state := self._current, RunningStream):
                self._install(state._replace(schema=self._checked_schema(changes)))
            else:
                super()._edit_schema(**changes)

    def _export_fitted(self) -> Record | None:
        with lock_of(self):
            if isinstance(state := vars(self).get("_state"), RunningStream):
                _ = state.fitted  # so that it opens with the same bits on any processor
            return super()._export_fitted()
