"""What the budgeted classifier and regressor share."""

import operator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state

from nbsgd._budgeted.fit import Controls, fit_source
from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.primal.state import FittedState, Predictor
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.source import LocalSource, Source
from nbsgd._budgeted.stream.online import Stream
from nbsgd._budgeted.stream.warm_up import WarmUp
from nbsgd._common.features import Matrix, check_features
from nbsgd._common.monitor import Callback, History
from nbsgd._common.parameters import ParameterError, check_number
from nbsgd._common.validation import (
    TrainingData,
    check_fitted,
    check_new_features,
    check_target,
    check_training_data,
    check_weights,
    record_features,
)
from nbsgd._io.persistence import Persistent

_STREAM_KINDS: dict[str, Any] = {"warm_up": WarmUp, "stream": Stream}
# These shape the stored vectors and coefficients, so a stream cannot change them.
_FIXED_IN_A_STREAM = (
    "kernel",
    "gamma",
    "degree",
    "coef0",
    "normalize_y",
    "fit_intercept",
)


class BudgetedEstimator(Persistent, BaseEstimator):
    """Holds either the `FittedState` of a fit or a running stream, in `_learned`."""

    _losses: ClassVar[tuple[str, ...]]
    _learned: FittedState | WarmUp | Stream
    _checked: tuple[tuple[str, ...], list[Any], BudgetedSettings]

    max_time: float | None
    n_threads: int | None
    random_state: Any
    verbose: bool
    warm_start: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def support_vectors_(self) -> Matrix:
        return self._predictor.model.vectors

    @support_vectors_.setter
    def support_vectors_(self, vectors: Any) -> None:
        vectors = check_features(vectors, allow_empty=True, name="support_vectors_")
        self._replace_model(vectors=vectors.astype(np.float64))

    @property
    def dual_coef_(self) -> np.ndarray:
        return self._predictor.model.coef

    @dual_coef_.setter
    def dual_coef_(self, coef: Any) -> None:
        self._replace_model(
            coef=_own_array(coef, "dual_coef_", len(self.intercept_), 2)
        )

    @property
    def intercept_(self) -> np.ndarray:
        return self._predictor.model.intercept

    @intercept_.setter
    def intercept_(self, intercept: Any) -> None:
        n_outputs = len(self.intercept_)
        self._replace_model(intercept=_own_array(intercept, "intercept_", n_outputs, 1))

    @property
    def gamma_(self) -> float:
        return self._predictor.spec.gamma

    @gamma_.setter
    def gamma_(self, gamma: float) -> None:
        old = self._predictor
        gamma = check_number("gamma_", gamma, low=0, open_low=True)
        self._replace_predictor(Predictor(replace(old.spec, gamma=gamma), old.model))

    @property
    def history_(self) -> History:
        return self._fitted.history

    @property
    def n_iter_(self) -> int:
        return self._fitted.tally.n_passes

    @property
    def _problem_(self) -> dict[str, Any]:
        """What the bounds of `nbsgd.theory` depend on."""
        settings, tally = self._fitted.settings, self._fitted.tally
        keys = ("loss", "budget", "maintenance", "average")
        return {key: getattr(settings, key) for key in keys} | tally._asdict()

    @property
    def _predictor(self) -> Predictor:
        check_fitted(self)
        return self._learned.predictor

    @property
    def _fitted(self) -> FittedState:
        check_fitted(self)
        learned = self._learned
        return learned if isinstance(learned, FittedState) else learned.fitted

    @property
    def _is_fitted(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _replace_model(self, **parts: Any) -> None:
        old = self._predictor
        self._replace_predictor(Predictor(old.spec, old.model._replace(**parts)))

    def _replace_predictor(self, predictor: Predictor) -> None:
        if isinstance(self._learned, FittedState):
            self._learned = self._learned._replace(predictor=predictor)
        else:
            self._learned.predictor = predictor

    def _check_settings(self) -> BudgetedSettings:
        """Check the arguments, unless they are the very objects last checked."""
        own = vars(self)
        if "_checked" in own:
            names, values, settings = self._checked
            if all(map(operator.is_, map(own.get, names), values)):
                return settings
        names = tuple(name for name in own if "_" not in (name[0], name[-1]))
        settings = BudgetedSettings.check(own, self._losses)
        self._checked = names, [own[name] for name in names], settings
        return settings

    def _check_data(
        self, X: Any, y: Any, sample_weight: Any, *, goes_on: bool, is_chunk: bool
    ) -> TrainingData:
        """Check training data; against what was learned if the model `goes_on`."""
        numeric = "hinge" not in self._losses
        if not (goes_on and self._is_fitted):
            return check_training_data(
                X, y, sample_weight, numeric_target=numeric, allow_empty=is_chunk
            )
        X = check_new_features(self, X, allow_empty=is_chunk)
        y = check_target(y, X.shape[0], numeric=numeric)
        weight = check_weights(sample_weight, X.shape[0], allow_empty=is_chunk)
        return TrainingData(X, y, weight, getattr(self, "feature_names_in_", None))

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**63, dtype=np.int64))

    def _fit(
        self,
        data: TrainingData,
        table: TrainingRows,
        n_outputs: int,
        callback: Callback | None,
    ) -> None:
        self._fit_source(LocalSource(table, n_outputs, data.feature_names), callback)
        record_features(self, data)

    def _fit_source(self, source: Source, callback: Callback | None) -> None:
        previous = self._fitted if self.warm_start and self._is_fitted else None
        settings, rng = self._check_settings(), np.random.default_rng(self._draw_seed())
        controls = Controls(rng, self.n_threads, self.max_time, self.verbose, callback)
        try:
            self._learned = fit_source(settings, source, controls, previous)
        except OverflowError:
            raise _overflow_error() from None

    def _partial_fit(
        self, data: TrainingData, table: TrainingRows, n_outputs: int
    ) -> None:
        settings = self._check_settings()
        try:
            if not self._is_fitted:
                _check_stream_start(settings, None)
                stream = WarmUp(
                    settings, n_outputs, self._draw_seed(), data.feature_names
                )
                self._learned = stream.feed(table)
                record_features(self, data)
            elif table.n_rows:
                self._learned = self._stream(settings).feed(table)
        except OverflowError:
            raise _overflow_error() from None

    def _stream(self, settings: BudgetedSettings) -> WarmUp | Stream:
        learned = self._learned
        if isinstance(learned, FittedState):
            _check_stream_start(settings, learned)
            return Stream.after(learned, settings, self._draw_seed())
        if learned.settings is settings:
            return learned
        if learned.settings == settings:
            learned.settings = settings
            return learned
        _check_stream_start(settings, learned.fitted)
        return learned.retune(settings)

    def _scores(self, X: Any) -> np.ndarray:
        X = check_new_features(self, X)
        n_threads, predictor = self.n_threads, self._learned.predictor
        if n_threads is not None:
            check_number("n_threads", n_threads, low=1, integer=True)
        scores = predictor.scorer.scores(X, n_threads)
        scores += predictor.model.intercept
        return scores

    def _export_fitted(self) -> dict[str, Any]:
        state = self._fitted.export()
        for key, kind in _STREAM_KINDS.items():
            if isinstance(self._learned, kind):
                state[key] = self._learned.export()
        return state

    def _import_learned(self, state: dict[str, Any], n_outputs: int) -> None:
        fitted = FittedState.restore(
            state, self._losses, self.n_features_in_, n_outputs
        )
        self._learned = fitted
        for key, kind in _STREAM_KINDS.items():
            if key in state:
                self._learned = kind.restore(state[key], fitted)


def _overflow_error() -> ValueError:
    return ValueError(
        "The model overflowed. Scale X and y, lower C or the weights, or use "
        "update='implicit'. A 'poly' kernel may need coef0 >= 0."
    )


def _check_stream_start(settings: BudgetedSettings, fitted: FittedState | None) -> None:
    if settings.beta_fraction is not None and (
        fitted is None or fitted.tally.beta is None
    ):
        raise ParameterError(
            "beta_fraction is a share of fit's steps, and a stream has no known "
            "length. Set beta, in steps, for partial_fit."
        )
    if fitted is None:
        return
    for name in _FIXED_IN_A_STREAM:
        old, new = getattr(fitted.settings, name), getattr(settings, name)
        if old != new:
            raise ParameterError(
                f"partial_fit cannot change {name} from {old!r} to {new!r}, on which "
                "the model so far rests. Set it back, or start anew with a clone."
            )


def _own_array(values: Any, name: str, n_outputs: int, ndim: int) -> np.ndarray:
    array = np.array(values, np.float64)
    if array.ndim != ndim or len(array) != n_outputs or not np.isfinite(array).all():
        raise ValueError(
            f"{name} must be a finite {ndim}-D array of length {n_outputs}, got shape "
            f"{array.shape}."
        )
    return array
