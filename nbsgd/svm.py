"""Everything in :mod:`sklearn.svm`, under its name there.

The kernel estimators are nbsgd's. ``LinearSVC``, ``LinearSVR`` and ``l1_min_c`` are
scikit-learn's own.
"""

from sklearn.svm import LinearSVC, LinearSVR, l1_min_c

from nbsgd._estimators.exact.nu import NuSVC, NuSVR
from nbsgd._estimators.exact.one_class import OneClassSVM
from nbsgd._estimators.exact.svm import SVC, SVR

__all__ = [
    "SVC",
    "SVR",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "l1_min_c",
]
