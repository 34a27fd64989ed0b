"""Kernel SVMs for large data: budgeted SGD, and exact paths with safe screening."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from nbsgd._estimators.auto.estimators import AutoSVC, AutoSVR
from nbsgd._estimators.budgeted.classifier import NBSGDClassifier
from nbsgd._estimators.budgeted.one_class import NBSGDOneClassSVM
from nbsgd._estimators.budgeted.regressor import NBSGDRegressor
from nbsgd._estimators.exact.cross_validation import ScreenedSVCCV, ScreenedSVRCV
from nbsgd._estimators.exact.path import SVMPath, svm_path
from nbsgd._estimators.exact.svm import ScreenedSVC, ScreenedSVR
from nbsgd._estimators.local.estimators import LocalClassifier, LocalRegressor
from nbsgd._estimators.semiparametric import (
    SemiparametricClassifier,
    SemiparametricRegressor,
)
from nbsgd._io.persistence import load
from nbsgd._io.pickling import _unpickle as _unpickle
from nbsgd._io.svmlight import iter_svmlight

__version__ = "0.3.0"

__all__ = [
    "AutoSVC",
    "AutoSVR",
    "LocalClassifier",
    "LocalRegressor",
    "NBSGDClassifier",
    "NBSGDOneClassSVM",
    "NBSGDRegressor",
    "SVMPath",
    "ScreenedSVC",
    "ScreenedSVCCV",
    "ScreenedSVR",
    "ScreenedSVRCV",
    "SemiparametricClassifier",
    "SemiparametricRegressor",
    "iter_svmlight",
    "load",
    "svm_path",
]

_LAZY_MODULES = ("dask", "onnx", "plotting", "svm", "theory")


def __getattr__(name: str) -> _ModuleType:
    if name in _LAZY_MODULES:
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
