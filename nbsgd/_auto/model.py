"""All that a self-tuning estimator has learned, its answers and its stored state."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor

from nbsgd._auto.candidates import pair_scores
from nbsgd._auto.metric.embedding import Embedding, restore_embedding
from nbsgd._auto.table.columns import Table
from nbsgd._auto.table.encoding import DenseEncoding, Encoding, restore_encoding
from nbsgd._common.arrays import row_blocks
from nbsgd._common.features import Matrix
from nbsgd._common.validation import check_fitted
from nbsgd._exact.calibration import Calibration
from nbsgd._io.persistence import take_array


@dataclass(frozen=True)
class TunedModel:
    """A table goes through `encoding` and `embedding` to `estimator`.

    `importances` are those of the user's columns `important`; the others have none.
    Without `predicts_most_probable`, as in older stored models, `estimator` predicts.
    """

    encoding: Encoding
    embedding: Embedding
    estimator: Any
    calibration: Calibration | None
    results: dict[str, np.ndarray]
    important: np.ndarray
    importances: np.ndarray
    predicts_most_probable: bool = True

    @classmethod
    def restore(
        cls, state: Mapping[str, Any], n_columns: int, has_classes: bool
    ) -> Self:
        """Undo `export`, checking that the parts fit together."""
        encoding = restore_encoding(state["encoding"], n_columns)
        embedding = restore_embedding(state["embedding"], len(encoding.sources))
        estimator, calibration = state["estimator"], None
        check_fitted(estimator)
        is_of_kind = is_classifier if has_classes else is_regressor
        if not is_of_kind(estimator) or estimator.n_features_in_ != len(embedding.kept):
            raise ValueError("the kernel model is of another kind or width")
        if has_classes:
            n_pairs = len(estimator.classes_) * (len(estimator.classes_) - 1) // 2
            calibration = Calibration.restore(state["calibration"], n_pairs)
        stored = state["results"]
        shape = take_array(stored, "rank_test_score", (None,), np.integer).shape
        take_array(stored, "mean_test_score", shape, finite=False)
        results = {
            key: take_array(stored, key, shape, None, finite=False) for key in stored
        }
        important = np.unique(encoding.sources[embedding.kept])
        importances = take_array(state, "importances", important.shape)
        return cls(
            encoding,
            embedding,
            estimator,
            calibration,
            results,
            important,
            importances,
            state.get("predicts_most_probable", False),
        )

    def export(self) -> dict[str, Any]:
        return {
            "encoding": self.encoding.export(),
            "embedding": self.embedding.export(),
            "estimator": self.estimator,
            "calibration": self.calibration and self.calibration.export(),
            "results": self.results,
            "importances": self.importances,
            "predicts_most_probable": self.predicts_most_probable,
        }

    @property
    def best_index(self) -> int:
        return int(self.results["rank_test_score"].argmin())

    @property
    def params(self) -> list[dict[str, Any]]:
        """The settings of each candidate."""
        keys = [key for key in self.results if key.startswith("param_")]
        names = [key.removeprefix("param_") for key in keys]
        rows = zip(*(self.results[key].tolist() for key in keys), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def transform(self, table: Table) -> Matrix:
        """Return the rows as the kernel sees them. Features exist a block at a time."""
        if not isinstance(self.encoding, DenseEncoding):
            return self.embedding.apply(self.encoding.features(table))
        blocks = map(table.take, row_blocks(table.shape[0], len(self.encoding.sources)))
        return np.vstack(
            [self.embedding.apply(self.encoding.features(b)) for b in blocks]
        )

    def probabilities(self, X: Matrix) -> np.ndarray:
        """Return each class's probability for transformed rows."""
        assert self.calibration is not None
        return self._from_pairs(self.calibration.probabilities, X)

    def class_scores(self, X: Matrix) -> np.ndarray:
        """Return the scores that decide the class of transformed rows."""
        assert self.calibration is not None
        if not self.predicts_most_probable:
            return self.estimator.decision_function(X).reshape(X.shape[0], -1)
        return self._from_pairs(self.calibration.class_scores, X)

    def _from_pairs(self, convert: Any, X: Matrix) -> np.ndarray:
        classes = self.estimator.classes_
        blocks = row_blocks(X.shape[0], len(classes) ** 2)
        return np.vstack(
            [convert(pair_scores(self.estimator, X[rows], classes)) for rows in blocks]
        )
