"""Train and apply models on Dask arrays and frames.

This needs the ``dask`` extra: ``pip install "nbsgd[dask]"``.
"""

import copy
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier

try:
    import dask
    import dask.array as da
    import dask.dataframe
    import distributed  # noqa: F401
    import pandas as pd
except ImportError as error:
    raise ImportError('nbsgd.dask needs Dask: pip install "nbsgd[dask]"') from error

from nbsgd._budgeted.base import BudgetedEstimator
from nbsgd._budgeted.classifier import NBSGDClassifier, count_outputs
from nbsgd._cluster import labels, loading
from nbsgd._cluster.cells import ClusterFit
from nbsgd._cluster.source import ClusterSource
from nbsgd._common.cancel import CancelToken
from nbsgd._common.validation import (
    check_fitted,
    check_new_features,
    record_features,
)
from nbsgd._local.base import LocalEstimator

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
    y : Dask array or Series, or array-like, of shape (n_samples,)
        The labels or targets. They are paired with the rows from one evaluation if
        both come from one frame, else by a unique index, else by position.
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
    if isinstance(estimator, LocalEstimator):
        _fit_local(estimator, X, y, classes, sample_weight)
    else:
        _fit_budgeted(estimator, X, y, classes, sample_weight)
    return estimator


def _fit_local(
    estimator: LocalEstimator, X: Any, y: Any, classes: Any, sample_weight: Any
) -> None:
    settings, numeric = estimator._check_parameters(), not is_classifier(estimator)
    data = loading.load(X, y, sample_weight, numeric_target=numeric, tied=False)
    header = loading.check_partitions(data)
    agreed = None
    if not numeric:
        class_weight = getattr(settings.estimator, "class_weight", None)
        agreed = labels.agree_on_classes(data, classes, class_weight)
    classes, weights = agreed or (None, None)
    fitter, token = estimator._cell_fitter(settings, classes, weights), CancelToken()
    with token:
        job = ClusterFit(settings, fitter, agreed, token)
        tree, cells = job.run(data, estimator.verbose)
    estimator._adopt(tree, cells, classes, header)


def _fit_budgeted(
    estimator: BudgetedEstimator, X: Any, y: Any, classes: Any, sample_weight: Any
) -> None:
    classifier = estimator if isinstance(estimator, NBSGDClassifier) else None
    estimator._check_settings()
    numeric = classifier is None
    data = loading.load(X, y, sample_weight, numeric_target=numeric, tied=True)
    header = loading.check_partitions(data)
    goes_on = estimator.warm_start and estimator._is_fitted
    if goes_on:
        check_new_features(estimator, _no_rows(X), allow_empty=True)
    agreed = None
    if classifier is not None:
        classes = classifier._stream_classes(classes) if goes_on else classes
        agreed = labels.agree_on_classes(data, classes, classifier.class_weight)
    n_outputs = 1 if agreed is None else count_outputs(agreed.labels)
    labels.make_tables(data, agreed)
    estimator._fit_source(ClusterSource(data, n_outputs, header.feature_names), None)
    record_features(estimator, header)
    if classifier is not None and agreed is not None:
        classifier.classes_, classifier._class_weights = agreed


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
    Dask array or Series of shape (n_samples,)
        The predictions, in X's partitions. For a frame they are a Series with its
        index, since Dask may reorder a frame's rows. Nothing is computed yet.
    """
    check_fitted(estimator)
    X = loading.in_whole_rows(X)
    is_array = isinstance(X, da.Array)
    if not (is_array and np.isnan(X.shape[1])):
        check_new_features(estimator, _no_rows(X), allow_empty=True)
    model = copy.copy(estimator)
    model.n_threads = model.n_threads or 1  # Dask's own threads fill the cores
    dtype = estimator.classes_.dtype if hasattr(estimator, "classes_") else np.float64
    meta = np.empty(0, dtype)
    if is_array:
        shared = dask.delayed(model, traverse=False)
        return X.map_blocks(_predict, shared, dtype, drop_axis=1, meta=meta)
    label = partial(_predict_series, model=model, columns=X.columns, dtype=dtype)
    series = pd.Series(meta, X._meta.index)
    return X.map_partitions(label, meta=series, enforce_metadata=False)


def _predict_series(X: Any, model: Any, columns: Any, dtype: Any) -> Any:
    predicted = _predict(loading.in_column_order(X, columns), model, dtype)
    # pandas would infer another type from some strings than from none.
    return pd.Series(predicted, X.index, pd.Series(predicted[:0]).dtype)


def _predict(X: Any, model: Any, dtype: Any) -> np.ndarray:
    return np.asarray(model.predict(X) if X.shape[0] else [], dtype)


def _no_rows(X: Any) -> Any:
    """An empty stand-in with X's width and column names."""
    return np.empty((0, X.shape[1])) if isinstance(X, da.Array) else X._meta
