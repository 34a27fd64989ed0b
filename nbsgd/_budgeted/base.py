"""What the budgeted classifier and regressor share."""

import operator
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state

from nbsgd._budgeted.fit import Controls, fit_source
from nbsgd._budgeted.primal.feature_space import Model
from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.primal.state import FittedState, Predictor
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.source import LocalSource, Source
from nbsgd._budgeted.stream.continuation import Continuation, can_continue
from nbsgd._budgeted.stream.new_classes import NewClasses
from nbsgd._budgeted.stream.online import Stream
from nbsgd._budgeted.stream.turns import turn_at
from nbsgd._budgeted.stream.warm_up import WarmUp
from nbsgd._common.arrays import read_only
from nbsgd._common.column_names import fitted_names
from nbsgd._common.features import Matrix, check_features
from nbsgd._common.monitor import Callback, History
from nbsgd._common.parameters import ParameterError, check_number
from nbsgd._common.threads import resolve_threads
from nbsgd._common.validation import (
    TrainingData,
    check_fitted,
    check_new_features,
    check_target,
    check_training_data,
    check_weights,
    record_features,
)
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._exact.scoring import weight_vectors
from nbsgd._io.persistence import Persistent

_Running: TypeAlias = WarmUp | Stream | Continuation
_STREAM_KINDS: dict[str, Any] = {
    "warm_up": WarmUp,
    "stream": Stream,
    "continuation": Continuation,
}
# A chunk gets threads if it has this many entries, in rows wide enough to be shared.
_THREADED_ENTRIES, _THREADED_COLUMNS = 1 << 18, 128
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
    _learned: FittedState | _Running
    _checked: tuple[tuple[str, ...], list[Any], BudgetedSettings]

    max_time: float | None
    n_features_in_: int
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
        check_fitted(self)
        if vectors.shape[1] != self.n_features_in_:
            raise ValueError(
                f"support_vectors_ must have {self.n_features_in_} columns, got "
                f"{vectors.shape[1]}."
            )
        self._edit(vectors=vectors.astype(np.float64))

    @property
    def dual_coef_(self) -> np.ndarray:
        return self._predictor.model.coef

    @dual_coef_.setter
    def dual_coef_(self, coef: Any) -> None:
        self._edit(coef=_own_array(coef, "dual_coef_", len(self.intercept_), 2))

    @property
    def intercept_(self) -> np.ndarray:
        return self._predictor.model.intercept

    @intercept_.setter
    def intercept_(self, intercept: Any) -> None:
        n_outputs = len(self.intercept_)
        self._edit(intercept=_own_array(intercept, "intercept_", n_outputs, 1))

    @property
    def gamma_(self) -> float:
        return self._predictor.spec.gamma

    @gamma_.setter
    def gamma_(self, gamma: float) -> None:
        self._edit(gamma=float(check_number("gamma_", gamma, low=0, open_low=True)))

    @property
    def coef_(self) -> Matrix:
        predictor = self._predictor
        if predictor.spec.name != "linear":
            raise AttributeError("coef_ is only available with kernel='linear'.")
        _check_edits(predictor.model)
        return read_only(weight_vectors(predictor.model.vectors, predictor.model.coef))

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
        with turn_at(self):
            check_fitted(self)
            return self._learned.predictor

    @property
    def _fitted(self) -> FittedState:
        with turn_at(self):
            check_fitted(self)
            learned = self._learned
            return learned if isinstance(learned, FittedState) else learned.fitted

    @property
    def _is_fitted(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _edit(self, gamma: float | None = None, **parts: Any) -> None:
        """Make an edited model the whole state, from which a stream then starts."""
        with turn_at(self):
            fitted = self._fitted
            old, settings = fitted.predictor, fitted.settings
            if isinstance(self._learned, WarmUp | Stream):
                settings = replace(settings, refine=False)  # as it was in effect
            spec = replace(old.spec, gamma=gamma or old.spec.gamma)
            predictor = replace(old, spec=spec, model=old.model._replace(**parts))
            self._learned = fitted._replace(settings=settings, predictor=predictor)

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
        numeric = not isinstance(self, ClassifierMixin)
        if not (goes_on and self._is_fitted):
            return check_training_data(
                X, y, sample_weight, numeric_target=numeric, allow_empty=is_chunk
            )
        X = check_new_features(self, X, allow_empty=is_chunk)
        y = check_target(y, X.shape[0], numeric=numeric)
        weight = check_weights(sample_weight, X.shape[0], allow_empty=is_chunk)
        return TrainingData(X, y, weight, fitted_names(self))

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**63, dtype=np.int64))

    def _fit(
        self,
        data: TrainingData,
        table: TrainingRows,
        n_outputs: int,
        callback: Callback | None,
        **attributes: Any,
    ) -> None:
        """Fit, and install the model in one turn with the subclass's `attributes`."""
        learned = self._solve(
            LocalSource(table, n_outputs, data.feature_names), callback
        )
        with turn_at(self):
            self.__dict__.update(attributes, _learned=learned)
            record_features(self, data)

    def _fit_source(self, source: Source, callback: Callback | None) -> None:
        self._learned = self._solve(source, callback)

    def _solve(self, source: Source, callback: Callback | None) -> FittedState:
        previous = self._fitted if self.warm_start and self._is_fitted else None
        if previous is not None:
            _check_edits(previous.model)
        settings, rng = self._check_settings(), np.random.default_rng(self._draw_seed())
        controls = Controls(rng, self.n_threads, self.max_time, self.verbose, callback)
        try:
            return fit_source(settings, source, controls, previous)
        except OverflowError:
            raise _overflow_error() from None

    def _partial_fit(
        self,
        data: TrainingData,
        table: TrainingRows,
        n_outputs: int,
        new_classes: NewClasses | None = None,
    ) -> None:
        """Learn a chunk. The caller has the estimator's turn."""
        settings = self._check_settings()
        if self._is_fitted and not (table.n_rows or new_classes):
            return
        try:
            if self._is_fitted:
                stream = self._stream(settings)
                stream = new_classes.add_to(stream) if new_classes else stream
            else:
                _check_stream_start(settings, None)
                seed = self._draw_seed()
                stream = WarmUp(settings, n_outputs, seed, data.feature_names)
            X = table.X
            is_large = X.size >= _THREADED_ENTRIES and X.shape[1] >= _THREADED_COLUMNS
            with ThreadPool(resolve_threads(self.n_threads) if is_large else 1) as pool:
                self._learned = stream.feed(table, pool)
        except OverflowError:
            raise _overflow_error() from None
        if not self._is_fitted:
            record_features(self, data)

    def _stream(self, settings: BudgetedSettings) -> _Running:
        learned = self._learned
        if isinstance(learned, FittedState):
            _check_edits(learned.model)
            _check_stream_start(settings, learned)
            kind = Continuation if can_continue(learned, settings) else Stream
            return kind.after(learned, settings, self._draw_seed())
        if learned.settings is settings:
            return learned
        if learned.settings != settings:
            _check_stream_start(settings, learned.fitted)
        return learned.retune(settings)

    def _scores(self, X: Any, predictor: Predictor | None = None) -> np.ndarray:
        predictor = predictor or self._predictor
        X = check_new_features(self, X)
        if self.n_threads is not None:
            check_number("n_threads", self.n_threads, low=1, integer=True)
        return predictor.scores(X, self.n_threads)

    def _export_state(self) -> dict[str, Any]:
        with turn_at(self):
            return super()._export_state()

    def _export_fitted(self) -> dict[str, Any]:
        _check_edits(self._fitted.model)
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


def _check_edits(model: Model) -> None:
    """Vectors and coefficients are replaced one after the other, so they may differ."""
    n_vectors, n_coefficients = model.size, model.coef.shape[1]
    if n_vectors != n_coefficients:
        raise ValueError(
            f"dual_coef_ has {n_coefficients} columns, but support_vectors_ has "
            f"{n_vectors} rows. Replace both."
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
