"""What the self-tuning estimators tell of their columns, and how they find them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from nbsgd._data.dataset import Dataset
from nbsgd._data.table.report import describe_column
from nbsgd._estimators.streaming import StreamingEstimator


class TableEstimator(StreamingEstimator):
    """Its state lists its `columns` and its `features`."""

    _matches_names = True

    @property
    def columns_(self) -> list[dict[str, Any]]:
        state = self._state_of_columns
        names = state.schema.feature_names
        return [
            describe_column(j if names is None else str(names[j]), reading, reason)
            for j, reading, reason in state.columns()
        ]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` returns, after those of X.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            The names of X's columns. None is `feature_names_in_`, or else "x0", "x1"
            and so on.

        Returns
        -------
        ndarray of str objects
            Names such as "age", "age_missing" and "town=Leeds".
        """
        features = self._state_of_columns.features()
        name: Callable[[int], str] = "x{}".format
        if input_features is not None or hasattr(self, "feature_names_in_"):
            given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
            name = given.__getitem__
        names: dict[str, None] = {}
        for j, suffix in features:
            own = f"{name(j)}{suffix}"
            while own in names:  # a column may be named like another's feature
                own += "_"
            names[own] = None
        return np.array(list(names), object)

    @property
    def _state_of_columns(self) -> Any:
        state = self._current
        return state if hasattr(state, "columns") else state.fitted

    def _dataset(self, *args: Any, **kwargs: Any) -> Dataset:
        data = super()._dataset(*args, **kwargs)
        data.schema.warn_of_similar_classes()
        return data
