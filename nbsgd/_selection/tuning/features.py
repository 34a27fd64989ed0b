"""Encode the table, for all rows and as each fold's training rows would."""

from dataclasses import replace
from typing import Any

import numpy as np

from nbsgd._data.table.encoding import fit_encoding
from nbsgd._data.targets import gross_outlier_limits
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.tuning.rows import TuningRows
from nbsgd._selection.tuning.trend import find_trends


class Features:
    """The cross-fitted features of `all` rows, and those of each fold in `by_fold`.

    `trends` and `detrended` have an entry for each fold, and lastly one for all rows.
    The kernel models learn the `detrended` targets. There may be no trends.
    """

    def __init__(
        self, rows: TuningRows, targets: Targets, order: np.ndarray, has_cv: bool
    ) -> None:
        self._table, self.targets = rows.data.X, targets
        self._encode(order)
        if not targets.n_classes:
            limits = gross_outlier_limits(self.all, targets.y, targets.weight)
            if limits != targets.outer_limits:  # which only the features can show
                self.targets = targets = replace(targets, outer_limits=limits)
                self._encode(order)
        self.trends = find_trends(self.all, targets, rows.folds) if has_cv else []
        detrended = [targets.less(each.apply(self.plain)) for each in self.trends]
        self.detrended = detrended or [targets] * (len(rows.folds) + 1)
        self.by_fold = [self._cross_fitted(fold.train) for fold in rows.folds]

    def _encode(self, order: np.ndarray) -> None:
        """`plain` has the features as `predict` would make them."""
        summary, weights = self.targets.summary, self.targets.row_weight
        self.encoding = fit_encoding(self._table, summary, weights=weights)
        self.plain = self.encoding.features(self._table)
        self.all = self._cross_fitted(order)

    def _cross_fitted(self, train: np.ndarray) -> Any:
        targets = self.targets
        return self.encoding.cross_fitted(
            self._table,
            self.plain,
            targets.summary,
            train,
            weights=targets.row_weight,
            parts=targets.parts,
        )
