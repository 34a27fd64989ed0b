"""nbsgd's estimators and their peers, unfitted and set up for a case."""

from typing import Any

from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from nbsgd import NBSGDClassifier, NBSGDRegressor, ScreenedSVC, ScreenedSVR

from .cases import Dataset

CACHE_MB = 500  # The peers get the kernel cache that nbsgd has by default.


def exact_svm(data: Dataset) -> Any:
    """Return nbsgd's exact estimator."""
    return (ScreenedSVR if data.is_regression else ScreenedSVC)(**data.settings)


def budgeted_svm(data: Dataset, budget: int | str = 500) -> Any:
    """Return nbsgd's budgeted estimator."""
    kind = NBSGDRegressor if data.is_regression else NBSGDClassifier
    return kind(**data.settings, budget=budget, random_state=0)


def boosted_trees(data: Dataset) -> Any:
    """Return histogram gradient boosting with early stopping. It needs dense rows."""
    kinds = HistGradientBoostingClassifier, HistGradientBoostingRegressor
    return kinds[data.is_regression](max_iter=1000, early_stopping=True, random_state=0)


def intelex_svm() -> Any:
    """Return scikit-learn-intelex's `svm` module, or exit if it is not installed."""
    try:
        from sklearnex import svm
    except ModuleNotFoundError:
        raise SystemExit(
            'This benchmark needs an x86-64 machine and: pip install ".[benchmarks]"'
        ) from None
    return svm
