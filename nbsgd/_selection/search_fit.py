"""A model that a search chose, with the table of all that it tried."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._data.table.columns import NUMBER, Reading, Table
from nbsgd._data.table.encoding import DenseEncoding
from nbsgd._io.constraints import Array, Columns, Sizes
from nbsgd._io.fields import stored
from nbsgd._model.bounded import Bounded
from nbsgd._model.embedding import Embedding
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._model.intervals import Intervals, Residuals
from nbsgd._model.thresholded import Thresholded
from nbsgd._model.transformed import Embedded, Transformed


@stored("SearchFit", own_sizes=True)
@dataclass(frozen=True, eq=False)
class SearchFit(Fitted):
    """`results` is `cv_results_` without its "params". `best` describes the winner."""

    results: Annotated[
        dict[str, np.ndarray], Columns("mean_test_score", "rank_test_score")
    ]
    best: EstimatorSpec

    def validate(self) -> None:
        super().validate()
        if not len(self.results["rank_test_score"]):
            raise ValueError("cv_results_ is empty")

    @property
    def best_fit(self) -> Fitted:
        return self.model.find(Fitted)

    @property
    def best_index(self) -> int:
        return int(self.results["rank_test_score"].argmin())

    @property
    def best_score(self) -> float:
        return float(self.results["mean_test_score"][self.best_index])

    @property
    def best_params(self) -> dict[str, Any]:
        return dict(self.cv_results["params"][self.best_index])

    @cached_property
    def cv_results(self) -> dict[str, Any]:
        """The table in GridSearchCV's layout, where "params" follows its columns."""
        keys = [key for key in self.results if key.startswith("param_")]
        names = [key.removeprefix("param_") for key in keys]
        rows = zip(*(self.results[key].tolist() for key in keys), strict=True)
        table: dict[str, Any] = {}
        for key, column in self.results.items():
            table[key] = column
            if key == keys[-1]:
                table["params"] = [dict(zip(names, row, strict=True)) for row in rows]
        return table


@stored("TunedFit", own_sizes=True)
@dataclass(frozen=True, eq=False)
class TunedFit(SearchFit):
    """A self-tuned model. `importances` are those of the columns that it uses.

    `score` is the ensemble's, and `best` describes its heaviest member.
    """

    model: Transformed
    importances: Annotated[np.ndarray, Array(None)]
    score: Annotated[np.ndarray, Array(finite=False)]
    intervals: Intervals | None

    def validate(self) -> None:
        super().validate()
        encoding, size = self.model.encoding, self.intervals and self.intervals.size
        if not encoding.accepts(self.schema.n_features):
            raise ValueError("the encoding does not fit the columns")
        if (
            size
            and size.embedding
            and not size.embedding.accepts(len(encoding.sources))
        ):
            raise ValueError("the intervals do not fit the features")
        Sizes().require("importances", self.importances.shape, self._used.shape)

    @property
    def best_score(self) -> float:
        return float(self.score)

    @property
    def embedding(self) -> Embedding:
        """That of the heaviest member."""
        return self.find(Embedded).embedding

    @property
    def thresholds(self) -> np.ndarray | None:
        """What a classifier takes off its scores, if its scoring moved them."""
        return next((each.thresholds for each in self.find_all(Thresholded)), None)

    @property
    def bounds(self) -> np.ndarray:
        """What a regression's predictions are clipped to."""
        unbounded = np.array([-np.inf, np.inf])
        return next((each.bounds for each in self.find_all(Bounded)), unbounded)

    def transform(self, X: Any) -> Matrix:
        """Return the rows as the heaviest member's kernel sees them."""
        return self.model.apply(self.embedding.apply, X)

    def residual_sizes(self, X: Any, n_threads: int | None) -> np.ndarray:
        """Return the unit of each row's residual, in a column."""
        if self.intervals is None:
            return np.ones((X.shape[0], 1))
        size = self.intervals.size

        def sizes(features: Any) -> np.ndarray:
            predictions = self.model.model.scores(features, n_threads)[:, 0]
            return size(features, predictions, n_threads)[:, None]

        return self.model.apply(sizes, X)

    @property
    def residuals(self) -> Residuals | None:
        return self.intervals.residuals if self.intervals else None

    def read(self, X: Any) -> Table:
        return self.model.read(X)

    def columns(self) -> list[tuple[int, Reading | None, str]]:
        """Return each column's index and reading, and why it is left out."""
        encoding, used = self.model.encoding, set(self._used.tolist())
        if not isinstance(encoding, DenseEncoding):
            return [(j, Reading(NUMBER), "") for j in encoding.sources.tolist()]
        pairs = enumerate(zip(encoding.readings, encoding.reasons, strict=True))
        return [
            (j, reading, reason or ("" if j in used else "no weight in the metric"))
            for j, (reading, reason) in pairs
        ]

    def features(self) -> list[tuple[int, str]]:
        """Return the column and the suffix of each feature that the kernel sees."""
        sources, suffixes = self.model.encoding.sources, self.model.encoding.suffixes
        return [(int(sources[i]), suffixes[i]) for i in self.embedding.kept]

    @property
    def feature_importances(self) -> np.ndarray:
        importances = np.zeros(self.schema.n_features)
        importances[self._used] = self.importances
        return importances

    @property
    def _used(self) -> np.ndarray:
        return self.model.used_columns
