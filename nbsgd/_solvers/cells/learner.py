"""A local fit: grow the tree, and fit its cells on threads."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np

from nbsgd._common.monitor import Monitor
from nbsgd._common.parameters import check_number, check_shared_parameters
from nbsgd._common.run import Run
from nbsgd._common.threads import single_threaded_blas
from nbsgd._common.workers import thread_map
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema
from nbsgd._io.fields import stored
from nbsgd._model.fitted import EstimatorSpec, Fitted
from nbsgd._model.routed import Routed
from nbsgd._model.tree import Tree
from nbsgd._solvers.cells.cell import Cell, CellFitter, fit_constant, warn_once
from nbsgd._solvers.cells.tree import Grower, Members
from nbsgd._solvers.learner import Learner

_LARGEST_OVERLAP = 100  # ample, and keeps counts of rows far from overflow


@stored("LocalFit", own_sizes=True)
@dataclass(frozen=True, eq=False)
class LocalFit(Fitted):
    """The cells, with the estimator that each stands for. A constant has none."""

    model: Routed
    specs: tuple[EstimatorSpec | None, ...]

    def validate(self) -> None:
        super().validate()
        cells, width = self.model.cells, self.schema.n_features
        if len(self.specs) != len(cells) or any(
            cell.schema.n_features != width for cell in cells
        ):
            raise ValueError("a cell's estimator is missing, or of another width")


@dataclass(frozen=True, eq=False)
class LocalLearner(Learner):
    """Fits `cell_learner` in each cell."""

    cell_learner: Learner

    def check(self) -> None:
        check_shared_parameters(self.parameters)
        self.cell_learner.check_divisible()
        _ = self.cell_size, self.overlap

    @property
    def cell_size(self) -> int:
        size = self.parameters["cell_size"]
        return int(check_number("cell_size", size, low=1, integer=True))

    @property
    def overlap(self) -> float:
        overlap = self.parameters["overlap"]
        return float(check_number("overlap", overlap, low=0, high=_LARGEST_OVERLAP))

    @property
    def class_weight(self) -> Any:
        return self.cell_learner.class_weight

    @property
    def calls_user_code(self) -> bool:
        return self.cell_learner.calls_user_code

    def advise(self, data: Dataset) -> None:
        self.cell_learner.advise(data)

    def cell_fitter(self) -> CellFitter:
        """Draw the seed of one fit, and return what fits its cells."""
        seed = self.parameters["random_state"]
        if not isinstance(seed, int | np.integer):
            seed = self.draw_seed(2**32)
        most_rows = self.cell_size + int(self.overlap * self.cell_size)
        return CellFitter(self.cell_learner, most_rows, int(seed))

    def fit(self, data: Dataset, run: Run, start: Fitted | None = None) -> LocalFit:
        fitter, tree, members = self.cell_fitter(), Tree(), [data.rows]
        if not run.is_nested:
            self.advise(data)
        if data.n_rows > self.cell_size:
            rng = np.random.default_rng(fitter.seed)
            grower = Grower(data.X, self.cell_size, self.overlap, rng, run.n_threads)
            with single_threaded_blas():
                tree, members = grower.grow(Members.owning(data.rows))
        return join_cells(
            tree, self._fit_cells(fitter, data, members, run), data.schema
        )

    def _fit_cells(
        self, fitter: CellFitter, data: Dataset, members: list[np.ndarray], run: Run
    ) -> list[Cell]:
        n_cells, stop = len(members), Event()
        at_once = 1 if self.calls_user_code else min(run.n_threads, n_cells)

        def fit(number: int) -> Cell:
            if data.n_rows <= self.cell_size:
                return fitter.fit_alone(data, run.n_threads)
            rows = data.take(members[number])
            if stop.is_set():
                return fit_constant(rows)
            return fitter.fit(rows, run.n_threads // at_once)

        # The largest come first, so that the threads end together.
        order = sorted(range(n_cells), key=lambda number: -len(members[number]))
        cells: dict[int, Cell] = {}
        monitor = Monitor(run, ["step"], total=n_cells)
        with monitor, single_threaded_blas(), thread_map(fit, order, at_once) as ends:
            for number, cell in zip(order, ends, strict=True):
                cells[number] = cell
                if not stop.is_set():
                    monitor.record(step=len(cells), n_cells=n_cells)
                if monitor.stopped:
                    stop.set()
        return [cells[number] for number in range(n_cells)]


def join_cells(tree: Tree, cells: Sequence[Cell], schema: Schema) -> LocalFit:
    """Return the model of these cells, and pass on their warnings."""
    warn_once(cells)
    fits, specs, sizes, _ = zip(*cells, strict=True)
    return LocalFit(Routed(tree, fits, np.array(sizes), schema.classes), schema, specs)
