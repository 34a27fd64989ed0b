"""What the local classifier and regressor share: arguments, the fit and the state."""

from threading import Event
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, check_random_state, get_tags

from nbsgd._common.features import Matrix
from nbsgd._common.monitor import Callback, Monitor
from nbsgd._common.parameters import (
    ParameterError,
    check_number,
    check_shared_parameters,
)
from nbsgd._common.threads import resolve_threads, single_threaded_blas
from nbsgd._common.validation import (
    TrainingData,
    check_fitted,
    check_new_features,
    check_training_data,
    encode_weighted_labels,
    record_features,
)
from nbsgd._common.workers import side_by_side
from nbsgd._io.persistence import Persistent, take_classes
from nbsgd._local.cells import Cell, CellFitter, check_divisible, warn_once
from nbsgd._local.docstrings import documented
from nbsgd._local.model import LocalModel, calls_user_code
from nbsgd._local.tree import Grower, Members, Tree

_LARGEST_OVERLAP = 100  # ample, and keeps counts of rows far from overflow


class CellSettings(NamedTuple):
    """The checked arguments."""

    estimator: Any
    cell_size: int
    overlap: float

    @property
    def most_rows(self) -> int:
        """The most rows that a cell trains on."""
        return self.cell_size + int(self.overlap * self.cell_size)


class LocalEstimator(Persistent, MetaEstimatorMixin, BaseEstimator):
    """Holds all that was learned in one `LocalModel`."""

    _exact: ClassVar[type]
    _model: LocalModel

    def __init__(
        self,
        estimator: Any = None,
        *,
        cell_size: int = 10_000,
        overlap: float = 0.5,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.cell_size = cell_size
        self.overlap = overlap
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def estimators_(self) -> list[Any]:
        check_fitted(self)
        return self._model.estimators

    @property
    def n_cells_(self) -> int:
        return len(self.estimators_)

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        callback: Callback | None = None,
    ) -> Self:
        """Cut the space into cells, and fit a clone of the estimator in each.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_samples,)
            The labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in its cell's fit. Rows of weight 0 count as absent.
        callback : callable, default=None
            Gets a dict after each cell: ``"step"`` cells are done, of ``"n_cells"``,
            after ``"time"`` seconds. If it returns True, each cell that has not begun
            becomes a constant: its heaviest class, or its mean.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings = self._check_parameters()
        Monitor(["step"], callback=callback)  # refuses a bad callback at once
        data = check_training_data(
            X, y, sample_weight, numeric_target=self._is_regressor
        )
        classes, class_weight, weight = self._settle_classes(data)
        rows = np.arange(len(data.y)) if weight is None else np.flatnonzero(weight)
        fitter = self._cell_fitter(settings, classes, class_weight)
        fitter.advise(data)
        tree, members = Tree(), [rows]
        if len(rows) > settings.cell_size:
            rng = np.random.default_rng(fitter.seed)
            n_threads = resolve_threads(self.n_threads)
            grower = Grower(
                data.X, settings.cell_size, settings.overlap, rng, n_threads
            )
            with single_threaded_blas():
                tree, members = grower.grow(Members.owning(rows))
        cells = self._fit_cells(settings, fitter, data, members, callback)
        self._adopt(tree, cells, classes, data)
        return self

    @documented
    def apply(self, X: Any) -> np.ndarray:
        """Find the cell of each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            Indices into `estimators_`.
        """
        model, X = self._check_rows(X)
        return model.apply(X, self.n_threads)

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict each row with its cell's estimator.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels or targets.
        """
        model, X = self._check_rows(X)
        return model.predict(X, self.n_threads)

    @property
    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        units = {"normalize_y": True} if self._is_regressor else {}
        return self._exact(gamma="variance", **units)

    @property
    def _is_regressor(self) -> bool:
        return get_tags(self).estimator_type == "regressor"

    def _check_parameters(self) -> CellSettings:
        check_shared_parameters(self.get_params(deep=False))
        estimator, kind = self._template, get_tags(self).estimator_type
        if not (
            isinstance(estimator, Persistent)
            and get_tags(estimator).estimator_type == kind
        ):
            raise ParameterError(
                f"estimator must be None or one of nbsgd's {kind}s, such as "
                f"{self._exact.__name__}(); got {estimator!r}."
            )
        check_divisible(estimator)
        estimator = clone(estimator)
        # Or a mistake would show only after the split, and never among constant cells.
        check_shared_parameters(estimator.get_params(deep=False))
        for name in ("_check_parameters", "_check_settings"):
            if hasattr(estimator, name):
                getattr(estimator, name)()
        return CellSettings(
            estimator,
            check_number("cell_size", self.cell_size, low=1, integer=True),
            check_number("overlap", self.overlap, low=0, high=_LARGEST_OVERLAP),
        )

    def _settle_classes(self, data: TrainingData) -> tuple[Any, Any, np.ndarray | None]:
        """Return the classes, their weights, and the rows' weights times those."""
        if self._is_regressor:
            return None, None, data.weight
        classes, _, weight, class_weight = encode_weighted_labels(
            data.y, None, data.weight, getattr(self._template, "class_weight", None)
        )
        return classes, class_weight, weight

    def _cell_fitter(
        self, settings: CellSettings, classes: Any, class_weight: Any
    ) -> CellFitter:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**32, dtype=np.int64)
        if classes is not None:
            class_weight = dict(zip(classes, class_weight.tolist(), strict=True))
        return CellFitter(settings.estimator, class_weight, int(seed))

    def _fit_cells(
        self,
        settings: CellSettings,
        fitter: CellFitter,
        data: TrainingData,
        members: list[np.ndarray],
        callback: Callback | None,
    ) -> list[Cell]:
        n_cells, n_threads = len(members), resolve_threads(self.n_threads)
        at_once = 1 if calls_user_code(settings.estimator) else min(n_threads, n_cells)
        stop = Event()

        def fit(number: int) -> Cell:
            rows = members[number]
            if n_cells == 1 and len(rows) <= settings.cell_size:
                return fitter.fit_alone(data, n_threads)
            if stop.is_set():
                return fitter.guess(data, rows)
            return fitter.fit(data, rows, settings.most_rows, n_threads // at_once)

        # The largest come first, so that the threads end together.
        order = sorted(range(n_cells), key=lambda number: -len(members[number]))
        cells: dict[int, Cell] = {}
        monitor = Monitor(
            ["step"], callback=callback, verbose=self.verbose, total=n_cells
        )
        with monitor, single_threaded_blas(), side_by_side(fit, order, at_once) as ends:
            for number, cell in zip(order, ends, strict=True):
                cells[number] = cell
                if not stop.is_set():
                    monitor.record(step=len(cells), n_cells=n_cells)
                if monitor.stopped:
                    stop.set()
        return [cells[number] for number in range(n_cells)]

    def _adopt(
        self, tree: Tree, cells: list[Cell], classes: Any, data: TrainingData
    ) -> None:
        warn_once(cells)
        fitted = self._snapshot()
        fitted._model = LocalModel.assemble(tree, cells, classes)
        record_features(fitted, data)
        self._become(fitted)

    def _check_rows(self, X: Any) -> tuple[LocalModel, Matrix]:
        """Return the model of this moment, and the rows checked against it."""
        check_shared_parameters({"n_threads": self.n_threads})
        X = check_new_features(fitted := self._snapshot(), X)
        return fitted._model, X

    def _export_fitted(self) -> dict[str, Any]:
        return self._model.export()

    def _import_fitted(self, state: dict[str, Any]) -> None:
        classes = None if self._is_regressor else take_classes(state, "classes")
        self._model = LocalModel.restore(state, self.n_features_in_, classes)
