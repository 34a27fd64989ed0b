"""One exact fit: pose the problems, solve them, and become their model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from math import inf, isfinite, isinf
from typing import Any, Self

import numpy as np

from nbsgd._common.cancel import CancelToken
from nbsgd._common.monitor import Callback, History, Monitor
from nbsgd._common.threads import resolve_threads
from nbsgd._common.validation import TrainingData, record_features
from nbsgd._common.warning import warn_caller
from nbsgd._exact.attributes import ShownModel
from nbsgd._exact.base import ExactModel
from nbsgd._exact.calibration import Calibration
from nbsgd._exact.docstrings import with_entries
from nbsgd._exact.held_out import calibrate, fold_tolerance
from nbsgd._exact.objects import ObjectRows
from nbsgd._exact.one_vs_one import OneVsOneModel
from nbsgd._exact.solver.definite import check_definite, without_gaps
from nbsgd._exact.solver.problem import TrainingSet
from nbsgd._exact.solver.progress import HISTORY_KEYS, FitProgress, SolveProgress
from nbsgd._exact.solver.settings import HARD_MARGIN_C, SolverSettings
from nbsgd._exact.solver.solutions import Solutions
from nbsgd._exact.solver.training import (
    Training,
    WarmStart,
    shortfall,
    warn_of_shortfall,
)
from nbsgd._exact.targets import TargetUnit, warn_of_small_C
from nbsgd._exact.warm import fold_start, warm_start
from nbsgd._io.persistence import take_array, take_history, take_number
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._search.folds import Fold
from nbsgd._search.protocol import PathPoint


class SingleFit(ExactModel):
    """An estimator whose arguments state its problem."""

    C: float
    gamma: float | str
    max_time: float | None
    warm_start: bool
    verbose: bool
    _fitted_C: float
    # C times the summed weights, by which the objective is one of a mean loss.
    _objective_unit: float | None

    @with_entries
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        callback: Callback | None = None,
    ) -> Self:
        """Solve the SVM.

        Parameters
        ----------
        {fit}
        {callback}

        Returns
        -------
        self
            The fitted estimator.
        """
        settings = self._check_parameters()
        limits: dict[str, Any] = {"max_time": self.max_time, "verbose": self.verbose}
        monitor = Monitor(HISTORY_KEYS, callback=callback, **limits)
        data, objects = self._check_data(X, y, sample_weight)
        fitted, missed = self._solve(
            settings, data, objects, monitor, warn_of_columns=True
        )
        cure = " With warm_start=True, another fit goes on from here."
        warn_of_shortfall(missed, "The solver", cure)
        return self._become(fitted)

    def _solve(
        self,
        settings: SolverSettings,
        data: TrainingData,
        objects: ObjectRows | None,
        monitor: Monitor,
        *,
        warn_of_columns: bool = False,
        folds: Sequence[Fold] | None = None,
    ) -> tuple[Self, float | None]:
        """Return a fitted copy, and its gap if it missed `tol` without being asked."""
        C = self._finite_C()
        if objects:
            settings = replace(settings, kernel="precomputed")
        training, unit = self._pose(data, settings, [C], warn_of_columns)
        rows, n_threads = training.data, resolve_threads(self.n_threads)
        with monitor:
            progress = FitProgress(monitor, len(rows.y))
            warm = self._snapshot()._warm_start(rows, unit)
            [solutions] = training.run(progress, n_threads, warm)
        history = monitor.history()
        if not check_definite(training.kernel, rows, solutions):
            solutions = Solutions.of(without_gaps(solutions))
            history["gap"] += inf
        if (missed := shortfall(solutions, settings.tol)) is None:
            self._review(rows, solutions)
        fitted = self._snapshot()
        fitted._adopt(training, unit, C, solutions, history)
        fitted._objects = objects
        record_features(fitted, data)
        if getattr(self, "probability", False):
            calibration = self._calibrate(training, C, fitted._model, progress, folds)
            fitted._calibration = lambda: calibration
        return fitted, None if monitor.asked_to_stop else missed

    def _row_weights(self, data: TrainingData) -> np.ndarray:
        return self._training_set(data).weight

    def _fit_path(
        self, data: TrainingData, Cs: np.ndarray, token: CancelToken
    ) -> Iterator[PathPoint]:
        if isinstance(weights := getattr(self, "class_weight", None), Mapping):
            labels = set(np.unique(data.y.compress(np.asarray(data.weight) > 0)))
            self.class_weight = {key: weights[key] for key in weights if key in labels}
        training, unit = self._pose(data, self._check_parameters(), Cs.tolist(), False)
        progress = SolveProgress(Monitor(["step"], max_time=self.max_time), token)
        path = training.run(progress, resolve_threads(self.n_threads))
        no_history = Monitor(HISTORY_KEYS).history()
        for self.C, solutions in zip(training.Cs, path, strict=True):
            progress.poll()
            self._adopt(training, unit, self.C, solutions, no_history)
            if getattr(self, "probability", False):  # put off, as few scorers need it
                job = partial(self._calibrate, training, self.C, self._model, progress)
                self._calibration = cache(job)
            seconds = solutions.measures["seconds"].sum()
            missed = shortfall(solutions, training.settings.tol)
            yield PathPoint(seconds, len(self.support_), missed)

    def _finite_C(self) -> float:
        return HARD_MARGIN_C if isinf(self.C) else float(self.C)

    def _pose(
        self, data: TrainingData, settings: SolverSettings, Cs: list[float], warn: bool
    ) -> tuple[Training, TargetUnit]:
        unit = TargetUnit()
        if getattr(self, "normalize_y", False):
            unit = TargetUnit.standardising(data, settings.fit_intercept)
        rows = self._training_set(unit.apply(data))
        gamma = resolve_gamma(
            self.gamma,
            data.X,
            data.weight,
            settings.kernel,
            warn=warn,
            feature_names=data.feature_names,
        )
        return self._training(rows, settings, gamma, Cs), unit

    def _training(
        self, rows: TrainingSet, settings: SolverSettings, gamma: float, Cs: list[float]
    ) -> Training:
        return Training(rows, settings, gamma, Cs)

    def _warm_start(self, rows: TrainingSet, unit: TargetUnit) -> WarmStart | None:
        """The last solution, if it has a coefficient for each of these rows."""
        if not (self.warm_start and hasattr(self, "n_features_in_")):
            return None
        model, n_rows = self._model, len(rows.y)
        if self.shape_fit_[0] != n_rows or len(model.counts) != len(rows.members):
            return None
        model = replace(model, coef=model.coef / unit.size)
        return warm_start(model, n_rows, self._fitted_C)

    def _review(self, rows: TrainingSet, solutions: Solutions) -> None:
        """Warn if the solutions show that C does not suit the data."""
        if isinf(self.C) and np.any(
            np.abs(solutions.coef) >= HARD_MARGIN_C * rows.weight[solutions.support]
        ):
            warn_caller(
                "C=inf asks for a model without any loss, but this kernel has none on "
                f"these rows. The model is that of C={HARD_MARGIN_C:g}. Use a finite C."
            )
        if not getattr(self, "normalize_y", True):
            warn_of_small_C(rows, self.C, solutions[0].loss)

    def _calibrate(
        self,
        training: Training,
        C: float,
        model: OneVsOneModel,
        progress: SolveProgress,
        folds: Sequence[Fold] | None = None,
    ) -> Calibration:
        rows, n_threads = training.data, resolve_threads(self.n_threads)
        tol = max(training.settings.tol, fold_tolerance(model, rows))
        settings = replace(training.settings, tol=tol, screening=None)
        seconds = progress.monitor.time_left
        quiet = SolveProgress(Monitor(["step"], max_time=seconds), progress.token)
        warm = fold_start(model, rows, C)

        def refit(fold: TrainingSet) -> OneVsOneModel | None:
            if progress.poll():
                return None
            again = self._training(fold, settings, training.kernel.gamma, [C])
            [solutions] = again.run(quiet, n_threads, warm)
            is_cut = isfinite(seconds) and shortfall(solutions, tol) is not None
            return None if is_cut else OneVsOneModel.assemble(again, solutions)

        return calibrate(model, rows, refit, folds, n_threads)

    def _adopt(
        self,
        training: Training,
        unit: TargetUnit,
        C: float,
        solutions: Solutions,
        history: History,
    ) -> None:
        """Become the model that the solutions, one for each problem, make up."""
        rows = training.data
        self._install(unit.undo(OneVsOneModel.assemble(training, solutions)), None)
        self._fitted_C, self.history_ = C, history
        self._objective_unit = C * float(rows.weight.sum())
        self.shape_fit_, self.n_features_in_ = rows.X.shape, rows.X.shape[1]
        self.dual_gap_ = float(solutions.measures["gap"].sum())
        self.fit_status_ = int(shortfall(solutions, training.settings.tol) is not None)
        n_steps = solutions.measures["step"].copy()
        self.n_iter_: Any = int(n_steps[0])
        if rows.classes is not None:
            self.n_iter_, self.classes_ = n_steps, rows.classes
            self.class_weight_ = rows.class_weight

    def _install(self, model: OneVsOneModel, calibration: Calibration | None) -> None:
        self._shown, self._objects = ShownModel(model), None
        self._calibration = (lambda: calibration) if calibration else None
        self.__dict__.update(self._shown.attributes)

    def _export_fitted(self) -> dict[str, Any]:
        state = self._model.export() | {
            "C": self._fitted_C,
            "objective_unit": self._objective_unit,
            "n_rows": self.shape_fit_[0],
            "n_iter": self.n_iter_,
            "dual_gap": self.dual_gap_,
            "fit_status": self.fit_status_,
            "history": self.history_,
        }
        if not self._numeric_target:
            state["classes"] = np.asarray(self.classes_)
            state["class_weight"] = self.class_weight_
        if self._calibration:
            state["calibration"] = self._calibration().export()
        if self._objects:  # as code, it makes `save` point to pickle
            state["object_kernel"] = self._objects.kernel
        return state

    def _import_fitted(self, state: dict[str, Any]) -> None:
        n_rows = take_number(state, "n_rows", low=1, integer=True)
        self.shape_fit_ = (n_rows, self.n_features_in_)
        n_classes, calibration = 1, None
        if self._numeric_target:
            self.n_iter_ = take_number(state, "n_iter", low=0, integer=True)
        else:
            self.classes_ = take_array(state, "classes", (None,), None)
            if (n_classes := len(self.classes_)) < 2:
                raise ValueError("classes does not hold two or more labels")
            self.class_weight_ = take_array(state, "class_weight", (n_classes,))
            n_pairs = n_classes * (n_classes - 1) // 2
            self.n_iter_ = take_array(state, "n_iter", (n_pairs,), np.integer)
            if "calibration" in state:
                calibration = Calibration.restore(state["calibration"], n_pairs)
        model = OneVsOneModel.restore(state, self.shape_fit_, n_classes)
        self._install(model, calibration)
        self._fitted_C = take_number(state, "C", low=0, open_low=True)
        state = {"objective_unit": self._fitted_C * n_rows} | state
        self._objective_unit = take_number(state, "objective_unit", optional=True)
        is_unknown = isinstance(gap := state["dual_gap"], float) and gap == inf
        self.dual_gap_ = inf if is_unknown else take_number(state, "dual_gap", low=0)
        self.fit_status_ = take_number(state, "fit_status", low=0, high=1, integer=True)
        self.history_ = take_history(state, "history", HISTORY_KEYS)
