"""The base of all estimators.

All that an estimator has learned is in `_state`, which a fit replaces by one
assignment and a method reads once. So an error loses nothing, and a thread that
predicts while another fits sees one whole model.
"""

import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nbsgd._common.arrays import read_only
from nbsgd._common.column_names import read_names
from nbsgd._common.docstrings import fill_entries
from nbsgd._common.features import check_features
from nbsgd._common.parameters import check_number
from nbsgd._common.run import Callback, Run
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema
from nbsgd._io.constraints import Sizes
from nbsgd._io.fields import read_record, write_record
from nbsgd._io.format import own_class
from nbsgd._io.persistence import Persistent
from nbsgd._model.base import Model
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._solvers.learner import Learner

_ENTRIES = {
    "X": """\
X : array-like, sparse matrix or table of shape (n_samples, n_features)
    The rows, in a form that `fit` takes. With a precomputed kernel, their kernel
    values against the training rows.""",
}
documented = partial(fill_entries, entries=_ENTRIES)


class Inconsistent(NamedTuple):
    """A model whose attributes were replaced one by one, and do not yet agree."""

    fitted: Fitted
    reason: str


class Estimator(Persistent, BaseEstimator):
    """A subclass supplies its parameters, and the learner that they stand for."""

    n_threads: int | None
    _state_kind: ClassVar[Any]
    _schema_node: ClassVar[type[Fitted]] = Fitted  # where an assigned schema goes
    _matches_names: ClassVar[bool] = False  # or else the columns keep their order
    _takes_2d_y: ClassVar[bool] = False
    _transient = ("_learner_cache", "_nested", "_outer", "_node")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    @property
    def n_features_in_(self) -> int:
        return self._schema.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self._schema.feature_names
        if names is None or names.dtype != object:
            raise AttributeError("feature_names_in_ needs a fit to named columns.")
        return read_only(names)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        self._edit_schema(feature_names=np.array(names, object))

    @feature_names_in_.deleter
    def feature_names_in_(self) -> None:
        self._edit_schema(feature_names=None)

    # Fitting

    def _make_learner(self, spec: EstimatorSpec) -> Learner:
        raise NotImplementedError

    def _learner(self) -> Any:
        """Check the parameters, and return the learner."""
        kind = own_class(type(self))
        parameters = {name: getattr(self, name) for name in kind._defaults()}
        return self._make_learner(EstimatorSpec(kind.__name__, parameters))

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, callback: Callback | None
    ) -> Self:
        learner = self._learner()
        run = Run.of(learner.parameters, callback)
        start = self._warm_start(learner)
        data = self._dataset(learner, X, y, sample_weight, start)
        return self._install(learner.fit(data, run, start))

    def _warm_start(self, learner: Learner) -> Any:
        """Return the fit to go on from, if `warm_start` asks for one."""
        is_warm = learner.parameters.get("warm_start") and self.__sklearn_is_fitted__()
        return self._consistent if is_warm else None

    def _read_training_rows(self, X: Any) -> tuple[Any, Schema]:
        rows = check_features(X)
        return rows, Schema(rows.shape[1], read_names(X))

    def _dataset(
        self, learner: Learner, X: Any, y: Any, sample_weight: Any, start: Fitted | None
    ) -> Dataset:
        """Check the arguments of `fit`. It is the only check that they get."""
        rows, schema = self._read_training_rows(X)
        has_classes = isinstance(self, Classifier)
        data = Dataset.check(
            rows,
            y,
            sample_weight,
            schema,
            numeric=not has_classes,
            allow_2d=self._takes_2d_y,
        )
        return data.with_classes(learner.class_weight) if has_classes else data

    def _install(self, state: Any) -> Self:
        self._state, own = state, self.__dict__
        if "_outer" in own and (outer := own["_outer"]()) is not None:
            old, own["_node"] = own["_node"], state.fitted
            outer._edit(Fitted, lambda tree: tree.substitute(old, own["_node"]))
        return self

    # Reading the state

    @property
    def _current(self) -> Any:
        if "_state" not in vars(self):
            check_is_fitted(self)
        return self._state

    @property
    def _schema(self) -> Schema:
        state = self._current
        return (state.fitted if isinstance(state, Inconsistent) else state).schema

    @property
    def _fitted(self) -> Any:
        """The model, even if its attributes disagree."""
        return self._current.fitted

    @property
    def _consistent(self) -> Any:
        """The model, if it can be used."""
        return self._consistent_state().fitted

    def _consistent_state(self) -> Any:
        if isinstance(state := self._current, Inconsistent):
            raise ValueError(
                f"The fitted attributes disagree: {state.reason}. Replace all that "
                "belong together, or fit the model again."
            )
        return state

    def _read_fitted(self, record: Any) -> Any:
        state = read_record(record, self._state_kind)
        if bool(state.schema.n_classes) != isinstance(self, Classifier):
            raise ValueError("the model is of another kind")
        if state.schema.n_classes == 1:
            raise ValueError("classes does not hold two or more labels")
        return state

    def _prepare(self, X: Any) -> tuple[Any, Any]:
        """Return the current model, and the rows checked against it."""
        fitted = self._consistent
        self._check_threads()
        name, by_name = type(self).__name__, self._matches_names
        return fitted, fitted.schema.check_rows(X, fitted.read, name, by_name)

    def _check_threads(self) -> None:
        if self.n_threads is not None:
            check_number("n_threads", self.n_threads, low=1, integer=True)

    # Changing the state

    def _edit(self, node: type[Model], change: Callable[[Any], Model]) -> None:
        """Replace the first `node` in the tree by a function of it."""
        tree = self._fitted
        old = tree.find(node)
        state = edited = tree.substitute(old, change(old))
        try:
            write_record(edited)
        except ValueError as error:
            state = Inconsistent(edited, str(error).rstrip("."))
        self._install(state)

    def _edit_schema(self, **changes: Any) -> None:
        schema = self._checked_schema(changes)
        self._edit(self._schema_node, partial(replace, schema=schema))

    def _checked_schema(self, changes: dict[str, Any]) -> Schema:
        old = self._schema
        for name, value in changes.items():
            size = old.n_classes if name == "classes" else old.n_features
            if value is not None:
                Sizes().require(f"{name}_", value.shape, (size,))
        write_record(schema := old._replace(**changes))
        return schema

    def _nested_estimator(self, key: int, node: Fitted, spec: EstimatorSpec) -> Any:
        """Expose a nested fit as an estimator, whose changes apply here too."""
        known = self.__dict__.setdefault("_nested", {})
        if key not in known or vars(known[key])["_node"] is not node:
            known[key] = as_estimator(node, spec)
            vars(known[key]).update(_node=node, _outer=weakref.ref(self))
        return known[key]


def as_estimator(fitted: Fitted, spec: EstimatorSpec) -> Any:
    """Return the public estimator of a learner's result."""
    return spec.estimator()._install(fitted)


class Regressor(RegressorMixin, Estimator):
    """An estimator that predicts numbers."""

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, with as many columns as y had.
        """
        fitted, X = self._prepare(X)
        scores = fitted.scores(X, self.n_threads)
        return scores[:, 0] if scores.shape[1] == 1 else scores


def _offers_probabilities(estimator: "Classifier") -> bool:
    estimator._require_probabilities()
    return True


class Classifier(ClassifierMixin, Estimator):
    """An estimator that predicts labels."""

    @property
    def classes_(self) -> np.ndarray:
        return read_only(self._schema.labels)

    @classes_.setter
    def classes_(self, labels: Any) -> None:
        self._edit_schema(classes=np.array(labels))

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each row: that of its highest score.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            The labels. If y had a column for each label, 1 where its score is positive,
            and else 0.
        """
        fitted, X = self._prepare(X)
        codes = fitted.classify(X, self.n_threads)
        return codes if codes.ndim == 2 else fitted.schema.classes[codes]

    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, one score a row: positive means ``classes_[1]``. If y had
            a column for each label, one score for each: positive means 1.
        """
        fitted, X = self._prepare(X)
        scores = fitted.scores(X, self.n_threads)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @available_if(_offers_probabilities)
    @documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate each class's probability, if the parameters provide for that.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`. If y had a column for each
            label, those of a 1 in each.
        """
        fitted, X = self._prepare_probabilities(X)
        return fitted.probabilities(X, self.n_threads)

    @available_if(_offers_probabilities)
    @documented
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithms, which are finite.
        """
        fitted, X = self._prepare_probabilities(X)
        return fitted.log_probabilities(X, self.n_threads)

    def _require_probabilities(self) -> None:
        """Raise AttributeError, with the remedy, if the parameters give none."""

    def _prepare_probabilities(self, X: Any) -> tuple[Any, Any]:
        return self._prepare(X)
