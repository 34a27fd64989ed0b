"""Convert fitted models to ONNX, to predict without Python.

This needs the ``onnx`` extra: ``pip install "nbsgd[onnx]"``. Importing the module also
registers the estimators with skl2onnx, whose own functions then convert them.
"""

import warnings
from typing import Any

try:
    import onnxruntime  # noqa: F401
    import skl2onnx  # noqa: F401
    from onnx import ModelProto
except ImportError as error:
    raise ImportError(
        "nbsgd.onnx needs onnx, onnxruntime, skl2onnx and a scikit-learn that suits "
        'it: pip install "nbsgd[onnx]"'
    ) from error

import narwhals.stable.v2 as nw
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from nbsgd._common.lock import lock_of
from nbsgd._common.parameters import ParameterError
from nbsgd._estimators.auto.base import AutoEstimator
from nbsgd._estimators.auto.estimators import AutoSVR
from nbsgd._onnx.agreement import check_agreement
from nbsgd._onnx.assembly import assemble
from nbsgd._onnx.estimators import CONVERTIBLE, model_of
from nbsgd._onnx.pipeline import describe, describe_inputs, flat_steps
from nbsgd._onnx.probes import MOST_ROWS, Probes
from nbsgd._onnx.registry import register
from nbsgd._onnx.table import as_numbers, column_needing_name, read_inputs

__all__ = ["to_onnx"]

register()


def to_onnx(
    model_or_pipeline: Any, X_sample: Any, *, coverage: float | None = 0.9
) -> ModelProto:
    """Convert a fitted estimator, or a Pipeline that ends in one.

    The estimator becomes standard operators of opset 18 that compute in float64. Steps
    before it are converted by skl2onnx, and have its limits. The graph is run in
    onnxruntime and compared with the model.

    Parameters
    ----------
    model_or_pipeline : estimator or Pipeline
        Any estimator of nbsgd with a built-in kernel. Of a ``GridSearchCV`` or
        ``RandomizedSearchCV``, the best is taken.
    X_sample : {array-like, sparse matrix, table} of shape (n_rows, n_features)
        A row or more, as ``predict`` takes them. The graph's input ``X`` is a dense
        matrix of their type. A pipeline that starts with a ``ColumnTransformer`` of
        named columns has one input of shape (n_rows, 1) for each column instead. So has
        a self-tuning model of a table: float64 for numbers, with NaN for missing,
        float64 seconds since 1970 for dates, and strings for levels.
    coverage : float or None, default=0.9
        That of an ``AutoSVR``'s intervals. None leaves them out.

    Returns
    -------
    onnx.ModelProto
        A regressor has the output ``prediction``, and ``AutoSVR`` also ``interval``.
        The others have ``label``, then ``probabilities`` if they have
        ``predict_proba``, and then ``scores``, which is ``decision_function``. Each has
        the shape that the method returns. Numbers are float32 if all the sample's are,
        and float64 otherwise. A run fails on NaN or infinity that no step fills in, as
        ``predict`` does.

    Raises
    ------
    ValueError
        If a part has no converter, such as the words of a column of text, or if the
        graph answers otherwise than the model.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from sklearn.datasets import load_iris
    >>> from nbsgd import ScreenedSVC
    >>> from nbsgd.onnx import to_onnx
    >>> X, y = load_iris(return_X_y=True)
    >>> converted = to_onnx(ScreenedSVC().fit(X, y), X[:1])
    >>> session = InferenceSession(converted.SerializeToString())
    >>> session.run(["label"], {"X": X[::50]})[0].tolist()
    [0, 1, 2]
    """
    if hasattr(model_or_pipeline, "fit"):
        check_is_fitted(model_or_pipeline)
    *transformers, estimator = flat_steps(model_or_pipeline) or [model_or_pipeline]
    _check_convertible(estimator)
    sample = X_sample.tocsr() if sparse.issparse(X_sample) else X_sample
    # This refuses rows of the wrong width or kind.
    model_or_pipeline.predict(sample[:1] if getattr(sample, "shape", ()) else sample)
    if not (isinstance(estimator, AutoSVR) and model_of(estimator).residuals):
        coverage = None
    elif coverage is not None:
        estimator._residual_limits(coverage)  # which checks it
    # The caller can do nothing about warnings of made-up rows.
    with warnings.catch_warnings(action="ignore"), lock_of(estimator):
        if isinstance(estimator, AutoEstimator) and not transformers:
            has_names = estimator._schema.feature_names is not None
            if has_names or column_needing_name(estimator):
                return _convert_by_columns(estimator, sample, coverage)
            sample = as_numbers(estimator, sample)
        inputs = describe_inputs(transformers, sample)
        probes = Probes(model_or_pipeline, transformers, inputs, sample)
        finite = probes.columns_without_nan() if transformers else {}
        converted = assemble(transformers, estimator, inputs, finite, coverage)
        check_agreement(converted, estimator, transformers, [*probes.cases()], coverage)
    return converted


def _convert_by_columns(
    estimator: AutoEstimator, sample: Any, coverage: float | None
) -> ModelProto:
    columns, feed = read_inputs(estimator, sample)
    inputs = [describe(name, values) for name, values in feed.items()]
    converted = assemble([], estimator, inputs, {}, coverage, columns)
    feed = {name: values[:MOST_ROWS] for name, values in feed.items()}
    head = nw.from_native(sample, pass_through=True)[:MOST_ROWS]
    cases = [(feed, nw.to_native(head, pass_through=True))]
    check_agreement(converted, estimator, [], cases, coverage)
    return converted


def _check_convertible(estimator: Any) -> None:
    if type(estimator) in CONVERTIBLE:
        return
    name = type(estimator).__name__
    if isinstance(estimator, CONVERTIBLE):
        reason = "a subclass may predict in another way than its base"
    else:
        reason = "it is not an estimator of nbsgd. Try skl2onnx.to_onnx"
    raise ParameterError(f"model_or_pipeline cannot be or end in a {name}: {reason}.")
