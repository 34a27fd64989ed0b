"""The names that stored models depend on. Code may be renamed; these may not.

They are the classes below, and the names and fields of all that `stored` declares. To
change one, raise `FORMAT_VERSION` and convert the older states in migration.py.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any

FORMAT = "nbsgd"
FORMAT_VERSION = 2

# Stored name: where the public API has the class.
CLASSES = {
    "AutoSVC": "nbsgd:AutoSVC",
    "AutoSVR": "nbsgd:AutoSVR",
    "NBSGDClassifier": "nbsgd:NBSGDClassifier",
    "NBSGDOneClassSVM": "nbsgd:NBSGDOneClassSVM",
    "NBSGDRegressor": "nbsgd:NBSGDRegressor",
    "ScreenedSVC": "nbsgd:ScreenedSVC",
    "ScreenedSVR": "nbsgd:ScreenedSVR",
    "ScreenedSVCCV": "nbsgd:ScreenedSVCCV",
    "ScreenedSVRCV": "nbsgd:ScreenedSVRCV",
    "LocalClassifier": "nbsgd:LocalClassifier",
    "LocalRegressor": "nbsgd:LocalRegressor",
    "SemiparametricClassifier": "nbsgd:SemiparametricClassifier",
    "SemiparametricRegressor": "nbsgd:SemiparametricRegressor",
    "SVC": "nbsgd.svm:SVC",
    "SVR": "nbsgd.svm:SVR",
    "NuSVC": "nbsgd.svm:NuSVC",
    "NuSVR": "nbsgd.svm:NuSVR",
    "OneClassSVM": "nbsgd.svm:OneClassSVM",
    "SVMPath": "nbsgd:SVMPath",
}


@cache
def stored_class(name: str) -> Any:
    """Return the class that a stored name stands for."""
    return resolve_name(CLASSES[name])


def is_own(kind: type) -> bool:
    """Tell whether a class has a stored name, as a user's subclass has not."""
    return kind.__name__ in CLASSES and stored_class(kind.__name__) is kind


def own_class(kind: type) -> Any:
    """Return a class, or for a user's subclass the one of ours that it extends."""
    return next(filter(is_own, kind.__mro__))
