"""Train and apply models on Dask arrays and frames.

This needs the ``dask`` extra: ``pip install "nbsgd[dask]"``.
"""

import copy
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from nbsgd._cluster.labels import encode_partitions
from nbsgd._cluster.partitions import identity
from nbsgd._common.run import Run
from nbsgd._common.validation import check_classes
from nbsgd._estimators.budgeted.classifier import extend_classes
from nbsgd._solvers.cells.learner import join_cells

try:
    import dask
    import dask.array as da
    import dask.dataframe
    import distributed  # noqa: F401
    import pandas as pd
except ImportError as error:
    raise ImportError('nbsgd.dask needs Dask: pip install "nbsgd[dask]"') from error

from nbsgd._cluster import loading
from nbsgd._cluster.cells import ClusterFit
from nbsgd._cluster.source import ClusterSource
from nbsgd._common.cancel import CancelToken
from nbsgd._data.schema import Schema
from nbsgd._estimators.budgeted.base import BudgetedEstimator
from nbsgd._estimators.local.base import LocalEstimator

__all__ = ["fit", "predict"]

_Estimator = TypeVar("_Estimator", bound=BudgetedEstimator | LocalEstimator)


def fit(
    estimator: _Estimator,
    X: Any,
    y: Any,
    *,
    classes: Any = None,
    sample_weight: Any = None,
) -> _Estimator:
    """Fit one budgeted or local model on partitioned data.

    For a budgeted model, SGD runs on each partition, the models are joined down to the
    budget, and refinement works on sums over the partitions, which stay on their
    workers. For a local model, the rows are shuffled to their cells, and each cell is
    a task. The current ``distributed.Client`` is used; without one, all partitions are
    loaded into this process.

    Parameters
    ----------
    estimator : NBSGDClassifier, NBSGDRegressor, LocalClassifier or LocalRegressor
        The estimator, which is fitted in place.
    X : Dask array or DataFrame of shape (n_samples, n_features)
        The rows. The blocks of an array may be SciPy sparse matrices. A frame's
        partitions may have their columns in any order.
    y : Dask collection or array-like of shape (n_samples,) or (n_samples, n_outputs)
        The labels or targets. They are paired with the rows from one evaluation if
        both come from one frame, else by a unique index, else by position. Only the
        budgeted models take several columns.
    classes : array-like of shape (n_classes,), default=None
        A classifier's labels. By default, those that y has.
    sample_weight : like y, default=None
        Each row's weight. Rows of weight 0 count as absent.

    Returns
    -------
    estimator
        The same estimator, fitted.

    Raises
    ------
    ValueError
        If only position could pair the rows, and Dask has sorted or shuffled X but
        not y, or the reverse.

    Examples
    --------
    >>> import dask.array as da
    >>> from sklearn.datasets import make_moons
    >>> import nbsgd
    >>> X, y = make_moons(2000, noise=0.1, random_state=0)
    >>> model = nbsgd.NBSGDClassifier(C=10, budget=30, random_state=0)
    >>> model = nbsgd.dask.fit(model, da.from_array(X, chunks=(500, 2)), y)
    >>> model.score(X, y) > 0.99
    True
    """
    if not isinstance(estimator, BudgetedEstimator | LocalEstimator):
        raise TypeError(
            "estimator must be an NBSGDClassifier, NBSGDRegressor, LocalClassifier or "
            f"LocalRegressor, got {type(estimator).__name__}. The last two can hold "
            "it, and the CV estimators reach a cluster through joblib's Dask backend."
        )
    if classes is not None and not is_classifier(estimator):
        raise ValueError("classes is for classifiers. Leave it out for a regressor.")
    learner = estimator._learner()
    run, is_local = Run.of(learner.parameters), isinstance(estimator, LocalEstimator)
    numeric = not is_classifier(estimator)
    data = loading.load(
        X,
        y,
        sample_weight,
        numeric_target=numeric,
        pinned=not is_local,
        allow_2d=not is_local,
    )
    schema, start = loading.check_partitions(data), estimator._warm_start(learner)
    if start:
        _check_columns(estimator, X)
        start.schema.require_targets(schema.n_targets)
        schema = start.schema
    if not numeric and schema.n_targets > 1:
        schema = schema.with_label_columns(learner.class_weight, classes)
    elif not numeric:
        classes = _resolve_classes(schema.classes, classes)
        schema = encode_partitions(data, schema, classes, learner.class_weight)
    if not is_local:
        data.update(learner.settings.objective.encode)
        return estimator._install(
            learner.fit_source(ClusterSource(data, schema), run, start)
        )
    with (token := CancelToken()):
        tree, cells = ClusterFit(learner, learner.cell_fitter(), token).run(
            data, run.verbose
        )
    return estimator._install(join_cells(tree, cells, schema))


def _resolve_classes(known: np.ndarray | None, classes: Any) -> np.ndarray | None:
    """Check the argument `classes`. A warm start keeps those that are `known`."""
    if known is None:
        return None if classes is None else check_classes(classes)
    if len(extended := extend_classes(known, classes)) > len(known):
        raise ValueError(
            f"classes={extended.tolist()} is not the same as on the last call, "
            f"{known.tolist()}. Only partial_fit can add a class."
        )
    return known


def predict(estimator: Any, X: Any) -> Any:
    """Predict lazily, a partition at a time.

    Parameters
    ----------
    estimator : estimator
        Any fitted nbsgd estimator. Later changes to it do not affect the result.
    X : Dask array or DataFrame of shape (n_samples, n_features)
        The rows.

    Returns
    -------
    Dask array, Series or DataFrame of shape (n_samples,) or (n_samples, n_outputs)
        The predictions, in X's partitions. For a frame they have its index, since
        Dask may reorder a frame's rows. Nothing is computed yet.
    """
    check_is_fitted(estimator)
    X = loading.in_whole_rows(X)
    is_array = isinstance(X, da.Array)
    if not (is_array and np.isnan(X.shape[1])):
        _check_columns(estimator, X)
    model = copy.copy(estimator)
    model.n_threads = model.n_threads or 1  # Dask's own threads fill the cores
    empty = _no_predictions(estimator._schema)
    if is_array:
        shared = dask.delayed(model, traverse=False)
        layout: dict[str, Any] = {"drop_axis": 1}
        if empty.ndim == 2:
            layout = {"chunks": (X.chunks[0], empty.shape[1:])}
        return X.map_blocks(
            partial(_predict, empty=empty), shared, meta=empty, **layout
        )
    label = partial(_predict_frame, model=model, columns=X.columns, empty=empty)
    meta = _with_index(empty, X._meta.index)
    return X.map_partitions(label, meta=meta, enforce_metadata=False)


def _no_predictions(schema: Schema) -> np.ndarray:
    """Return the predictions for no rows, which have the type and width of any."""
    if schema.n_targets > 1:
        return np.empty((0, schema.n_targets), np.int64 if schema.n_classes else float)
    return np.empty(0, float if schema.classes is None else schema.classes.dtype)


def _predict_frame(X: Any, model: Any, columns: Any, empty: np.ndarray) -> Any:
    predicted = _predict(loading.in_column_order(X, columns), model, empty)
    return _with_index(predicted, X.index)


def _with_index(predicted: np.ndarray, index: Any) -> Any:
    if predicted.ndim == 2:
        return pd.DataFrame(predicted, index)
    # pandas would infer another type from some strings than from none.
    return pd.Series(predicted, index, pd.Series(predicted[:0]).dtype)


def _predict(X: Any, model: Any, empty: np.ndarray) -> np.ndarray:
    return np.asarray(model.predict(X), empty.dtype) if X.shape[0] else empty


def _check_columns(estimator: Any, X: Any) -> None:
    """Check X's width and column names on an empty stand-in."""
    empty = np.empty((0, X.shape[1])) if isinstance(X, da.Array) else X._meta
    estimator._schema.check_rows(empty, identity, type(estimator).__name__)
