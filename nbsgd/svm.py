"""The kernel estimators of :mod:`sklearn.svm`, under their names there.

``SVC`` is :class:`~nbsgd.ScreenedSVC` and ``SVR`` is :class:`~nbsgd.ScreenedSVR`.
"""

from nbsgd._exact.estimators import ScreenedSVC as SVC
from nbsgd._exact.estimators import ScreenedSVR as SVR
from nbsgd._exact.nu_estimators import NuSVC, NuSVR
from nbsgd._exact.one_class import OneClassSVM

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
