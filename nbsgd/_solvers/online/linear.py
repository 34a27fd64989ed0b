"""A linear stream: one weight for each output and each column seen so far.

An average weighs step t in proportion to about t^p (Shamir and Zhang 2013), with the p
that gives it the mean age of the last `share` of the steps. That needs no snapshots.
"""

from time import perf_counter
from typing import Annotated, Any, Self

import numpy as np
import scipy.sparse as sp

from nbsgd._common.features import Matrix
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.sgd.weight_table import table_scores, table_steps
from nbsgd._data.dataset import Dataset
from nbsgd._io.constraints import Array, Count, NonNegative
from nbsgd._io.fields import stored
from nbsgd._model.expansion import Expansion
from nbsgd._model.scoring import weight_vectors
from nbsgd._solvers.online.held import copy_rows, weights_of
from nbsgd._solvers.online.learner import SGDLearner
from nbsgd._solvers.online.records import StreamLog
from nbsgd._solvers.online.statistics import StreamStatistics
from nbsgd._solvers.primal.problem import check_step_size
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import BudgetedFit, Counters, to_iterate

_INTERCEPT_SHARE = 0.1  # the square of the constant feature, beside a typical row's
_STEP_UNIT = 2.0**17  # keeps the 31st power of any step within range


@stored("OnlineLinear")
class OnlineLinear(SGDLearner):
    """_core/sgd/weight_table.pyx explains `table`, whose slots have the `columns`.

    The averages' totals are ``(step / unit)^(p + 1)``. `losses` has the weighted sum of
    the losses since the last block, and that of their weights.
    """

    def __init__(
        self,
        settings: BudgetedSettings,
        statistics: StreamStatistics,
        log: StreamLog,
        columns: Annotated[np.ndarray, Array(None, dtype=np.integer)],
        table: Annotated[np.ndarray, Array(None, 3, "n_outputs")],
        step: Count,
        total_weight: NonNegative,
        losses: Annotated[np.ndarray, Array(2)],
        pace: Annotated[np.ndarray, Array("n_outputs", 3)],
    ) -> None:
        self.settings, self.statistics, self.log = settings, statistics, log
        self.step, self.total_weight, self.losses = step, total_weight, losses
        self._slots = {column: i + 1 for i, column in enumerate(columns.tolist())}
        self._table, space = table, statistics.space
        self._centre = space.centre if not space.wide and space.centre.any() else None
        self._powers = np.array([0, *(2 / share - 1 for share in self.shares if share)])
        self.pace = pace
        self._loss = settings.objective.compiled(statistics.n_outputs, pace)

    @property
    def columns(self) -> np.ndarray:
        return np.fromiter(self._slots, np.int64)

    @property
    def table(self) -> np.ndarray:
        return self._table[: len(self._slots) + 1]

    def validate(self) -> None:
        columns, space = self.columns, self.statistics.space
        width = space.centre.shape[1]
        is_within = ((columns >= 0) & (columns < width)).all()
        if not (
            len(self.table) == len(columns) + 1
            and (is_within if space.wide else np.array_equal(columns, range(width)))
        ):
            raise ValueError("the weights of the stream do not fit its columns")

    @classmethod
    def begin(
        cls,
        settings: BudgetedSettings,
        statistics: StreamStatistics,
        seed: int,
        start: BudgetedFit | None,
    ) -> Self:
        """Start at w = 0, or as if all the steps of a fit had given its model."""
        check_step_size(settings.C)
        space, n_outputs = statistics.space, statistics.n_outputs
        width = space.centre.shape[1]
        weights, intercept = sp.csr_array((n_outputs, width)), np.zeros(n_outputs)
        log, step, total_weight = StreamLog(), 0, 0.0
        if start:
            vectors, coef, intercept = to_iterate(start.model, statistics.scaler)
            weights = sp.csr_array(weight_vectors(vectors, coef))
            log, (step, _, total_weight, *_) = StreamLog.after(start), start.counters
        columns = np.unique(weights.indices) if space.wide else np.arange(width)
        table = np.zeros((len(columns) + 1, 3, n_outputs))
        entries = weights.tocoo()
        table[1 + columns.searchsorted(entries.col), 0, entries.row] = entries.data
        table[0, 0] = intercept + (0 if space.wide else weights @ space.centre[0])
        arrays = columns, table, step, total_weight, np.zeros(2)
        return cls(settings, statistics, log, *arrays, np.zeros((n_outputs, 3)))

    @property
    def counters(self) -> Counters:
        weight = self.total_weight
        return Counters(self.step, 1, weight, self.lam(weight), 0.0, None)

    def retune(self, settings: BudgetedSettings) -> bool:
        return False

    def take_block_loss(self) -> float:
        (total, weight), self.losses = self.losses, np.zeros(2)
        loss = float(total / weight) if weight else 0.0
        lam, norm = self.counters.lam, np.square(self.table[1:, 0]).sum()
        record = {"objective": lam / 2 * norm + loss, "loss": loss, "stage": "sgd"}
        self.log.record(self.step, n_support=self.statistics.n_outputs, **record)
        return loss

    def update(self, data: Dataset, pool: ThreadPool) -> None:
        settings, statistics, began = self.settings, self.statistics, perf_counter()
        data = copy_rows(data, np.arange(data.n_rows))
        weights, rate = weights_of(data), statistics.normalised_rate(settings.C)
        rows, slots = self._read(data.X, grow=True)
        steps = np.arange(self.step, self.step + data.n_rows, dtype=float)
        share = _INTERCEPT_SHARE * max(statistics.spread, 1) * settings.fit_intercept
        losses = table_steps(
            self._table,
            rows,
            slots,
            self._loss,
            statistics.scaler.apply(data.y).ravel(),
            rate * weights,
            self._totals(steps[:, None]),
            share,
        )
        self.step += data.n_rows
        self.total_weight += weights.sum()
        self.losses += losses @ weights, weights.sum()
        self.log.seconds += perf_counter() - began

    def scores(self, X: Matrix) -> np.ndarray:
        offset, scale = self.statistics.scaler
        products = table_scores(self._table, *self._read(X, grow=False))
        return self._mixing() @ products * scale + offset

    def model(self, member: int) -> Expansion:
        space, scaler = self.statistics.space, self.statistics.scaler
        table = self._mixing()[member] @ self.table * scaler.scale
        vectors: Any = table[1:].T.copy()
        intercept, n_outputs = table[0] + scaler.offset, len(vectors)
        if space.wide:
            outputs, slots = vectors.nonzero()
            entries = vectors[outputs, slots], (outputs, self.columns[slots])
            vectors = sp.csr_array(entries, (n_outputs, space.centre.shape[1]))
        else:
            intercept -= vectors @ space.centre[0]
        return Expansion(space.spec, vectors, np.eye(n_outputs), intercept, scaler.unit)

    def _totals(self, steps: Any) -> np.ndarray:
        return (steps / _STEP_UNIT) ** self._powers

    def _mixing(self) -> np.ndarray:
        """The matrix that makes the three members of the table's three parts."""
        _, long, short = self._totals(self.step or 1)
        return np.array([[1, -1 / long, 0], [1, 0, -1 / short], [1, 0, 0]])

    def _read(self, X: Any, grow: bool) -> tuple[Rows, np.ndarray | None]:
        """Return the rows as the core takes them, with the slots of their entries."""
        if not self.statistics.space.wide:
            X = X.toarray() if sp.issparse(X) else X
            return Rows(X if self._centre is None else X - self._centre), None
        X, known = X if sp.issparse(X) else sp.csr_array(X), self._slots
        columns = X.indices.tolist()
        if not grow:
            return Rows(X), np.array([known.get(j, -1) for j in columns], np.intp)
        slots = [known.setdefault(j, len(known) + 1) for j in columns]
        if len(known) >= len(self._table):
            self._table = np.pad(self._table, [(0, len(known)), (0, 0), (0, 0)])
        return Rows(X), np.array(slots, np.intp)
