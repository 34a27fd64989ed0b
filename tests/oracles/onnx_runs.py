"""Run a converted model in onnxruntime, and compare it with the estimator."""

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_allclose

from nbsgd.onnx import to_onnx

METHODS = {
    "label": "predict",
    "prediction": "predict",
    "interval": "predict_interval",
    "probabilities": "predict_proba",
    "scores": "decision_function",
}


def run(converted, feed):
    onnx.checker.check_model(converted, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(converted.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_converts(model, X, feed=None, rounding=1e-9, lacks=()):
    """Every method has its output, with the same shape and values."""
    has_intervals = hasattr(model, "predict_interval")
    converted = to_onnx(model, X[:1], coverage=0.9 if has_intervals else None)
    feed = feed or {"X": np.asarray(X)}
    outputs = {k.rstrip("_"): v for k, v in run(converted, feed).items()}
    methods = {METHODS[name] for name in outputs}
    offered = {method for method in METHODS.values() if hasattr(model, method)}
    assert methods == offered - set(lacks)
    for name, values in outputs.items():
        expected = getattr(model, METHODS[name])(X)
        assert values.shape == expected.shape
        if name == "label":
            assert values.tolist() == expected.tolist()
        else:
            assert_allclose(values, expected, rtol=rounding, atol=rounding)
    for name, values in run(converted, {k: v[:0] for k, v in feed.items()}).items():
        assert values.shape == outputs[name.rstrip("_")][:0].shape
    return converted
