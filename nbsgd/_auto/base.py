"""What AutoSVC and AutoSVR share: the fit, the attributes and the stored state."""

from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    is_classifier,
)
from sklearn.utils import Tags

from nbsgd._auto.docstrings import documented
from nbsgd._auto.model import TunedModel
from nbsgd._auto.progress import TuningMonitor
from nbsgd._auto.settings import AutoSettings
from nbsgd._auto.table.columns import read_table
from nbsgd._auto.task import Task
from nbsgd._auto.tuning import Tuning
from nbsgd._common.column_names import check_names, read_names, record_names
from nbsgd._common.features import Matrix
from nbsgd._common.monitor import Callback
from nbsgd._common.parameters import check_shared_parameters
from nbsgd._common.threads import single_threaded_blas
from nbsgd._common.validation import check_fitted, check_width
from nbsgd._io.persistence import Persistent


class AutoEstimator(
    Persistent, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Holds all that was learned in one `TunedModel`."""

    max_time: float | None
    n_threads: int | None
    verbose: bool
    _model: TunedModel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def best_estimator_(self) -> Any:
        return self._fitted.estimator

    @property
    def best_params_(self) -> dict[str, Any]:
        return self._fitted.params[self._model.best_index]

    @property
    def best_score_(self) -> float:
        return float(self._fitted.results["mean_test_score"][self._model.best_index])

    @property
    def cv_results_(self) -> dict[str, Any]:
        return self._fitted.results | {"params": self._model.params}

    @property
    def feature_importances_(self) -> np.ndarray:
        model, importances = self._fitted, np.zeros(self.n_features_in_)
        importances[model.important] = model.importances
        importances.flags.writeable = False
        return importances

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        callback: Callback | None = None,
    ) -> Self:
        """Encode the table, learn a metric, tune a kernel model and fit it to all rows.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,)
            The labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight, in learning and in scoring. Rows of weight 0 count as
            absent.
        callback : callable, default=None
            Gets a dict of "step", "stage", "best_score" and "time" at each stage and
            move. If it returns True, the best candidate so far is fitted.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings = AutoSettings.check(self)
        monitor = TuningMonitor(callback, self.max_time, self.verbose)
        table = read_table(X)
        task = self._task(y, sample_weight, table.shape[0])
        with monitor, single_threaded_blas():
            model = Tuning(table, task, settings, monitor).run()
        model.estimator.n_threads = self.n_threads
        fitted = self._snapshot()
        fitted.n_features_in_, fitted._model = table.shape[1], model
        record_names(fitted, read_names(X))
        return self._become(fitted)

    @documented
    def transform(self, X: Any) -> Matrix:
        """Return the rows as the kernel sees them, which `best_estimator_` takes.

        For training rows, a level's mean target includes the row's own; `fit` itself
        learned from cross-fitted means.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray or CSR array of shape (n_samples, n_kernel_features)
            In float32, and sparse if the training rows were.
        """
        return self._embed(X)[1]

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the label or target of each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        model, rows = self._embed(X)
        return model.estimator.predict(rows)

    @property
    def _fitted(self) -> TunedModel:
        check_fitted(self)
        return self._model

    @property
    def _n_features_out(self) -> int:
        return len(self._fitted.embedding.kept)

    def _task(self, y: Any, sample_weight: Any, n_rows: int) -> Task:
        raise NotImplementedError

    def _embed(self, X: Any) -> tuple[TunedModel, Matrix]:
        """Return the model, read once in case another thread fits, and X's rows."""
        model = self._fitted
        check_shared_parameters({"n_threads": self.n_threads})
        check_names(self, X)
        table = read_table(X, model.encoding.text_columns)
        check_width(self, table.shape[1])
        model.estimator.n_threads = self.n_threads
        return model, model.transform(table)

    def _export_fitted(self) -> dict[str, Any]:
        return self._model.export()

    def _import_fitted(self, state: dict[str, Any]) -> None:
        self._model = TunedModel.restore(
            state, self.n_features_in_, is_classifier(self)
        )
