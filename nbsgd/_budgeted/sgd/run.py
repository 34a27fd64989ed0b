"""A run of budgeted SGD: the compiled steps, and the snapshots for their average."""

import math
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from nbsgd._budgeted.primal.feature_space import FeatureSpace, Model
from nbsgd._budgeted.primal.settings import BudgetedSettings
from nbsgd._budgeted.sgd.averaging import Snapshots, fold, is_bulky, mean_model, trim
from nbsgd._common.arrays import stack
from nbsgd._common.features import Matrix
from nbsgd._common.memory import require_memory
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.sgd.expansion import Expansion
from nbsgd._core.sgd.losses import make_loss
from nbsgd._core.sgd.maintenance import make_maintenance
from nbsgd._core.sgd.step import Descent
from nbsgd._io.persistence import take_array

UNLIMITED = sys.maxsize

# A snapshot's window has a step for each vector of the budget, within these limits.
_LEAST_WINDOW = 512
_LONGEST_WINDOW = 4096
# The square of the constant feature. At 1, each step would shift every score by as
# much as the row's own, and drown what a local kernel has learned elsewhere.
_RADIAL_INTERCEPT = 0.01
# The descent's state, in the order of the stored arrays.
_COUNTS = ("step", "n_maintained", "seed")
_SUMS = ("total_weight", "y_max", "recent_loss", "recent_weight")
_BLOCK_SUMS = ("block_loss", "block_weight")


class StepRules(NamedTuple):
    """What no step changes. `Rules` in _core/sgd/step.pyx explains the fields."""

    rate: float
    decays: bool
    implicit: bool
    ball: bool
    intercept_share: float
    mean_weight: float = 0.0
    revisits: bool = False

    @classmethod
    def of(
        cls, settings: BudgetedSettings, space: FeatureSpace, n_outputs: int
    ) -> Self:
        """The rules of a stream: the constant step C, unless alpha is set."""
        share = _RADIAL_INTERCEPT if space.spec.is_radial else 1.0
        return cls(
            rate=settings.C if settings.alpha is None else 1 / settings.alpha,
            decays=settings.alpha is not None,
            implicit=settings.is_implicit(n_outputs),
            ball=settings.loss == "squared_error" and settings.update == "explicit",
            intercept_share=share * settings.fit_intercept,
        )


def require_learner_memory(
    settings: BudgetedSettings,
    space: FeatureSpace,
    n_outputs: int,
    size: int,
    n_rows: float = math.inf,
) -> None:
    """Refuse a budget of `size` vectors that cannot fit."""
    n_squares: int = settings.choose_maintenance(space.wide, size) == "project"
    n_squares += 2 * (settings.average > 0 and size < n_rows)
    size = int(min(size, n_rows))
    width = 4 * (n_outputs + (0 if space.wide else space.centre.shape[1])) + 16
    require_memory(
        8.0 * size * (width + n_squares * size),
        f"A budget of {size:,} vectors",
        "Lower budget or max_budget.",
    )


class SGDRun:
    """Starts at w = 0, without a budget.

    `size` is the most vectors that are expected, which decides the maintenance.
    """

    def __init__(
        self,
        settings: BudgetedSettings,
        space: FeatureSpace,
        n_outputs: int,
        size: int,
        single: bool,
        rules: StepRules,
    ) -> None:
        self.settings, self.space, self.rules = settings, space, rules
        self.maintenance = settings.choose_maintenance(space.wide, size)
        single = single and not self.maintenance.startswith("project")
        self.expansion = Expansion(space.kernel(single), n_outputs)
        self.descent = Descent(
            make_maintenance(self.maintenance, self.expansion),
            make_loss(settings.loss, n_outputs, settings.epsilon),
            rules._asdict(),
        )
        self.snapshots: list[Snapshots] = []
        self.span_start = self.maintained_before_mean = 0
        self.origin = 0  # the average is of a share of the steps since this one

    def limit(self, budget: int | None, beta: float | None = None) -> None:
        """Keep to a hard budget or, with `beta`, to the nonparametric rule."""
        budget = UNLIMITED if budget is None else budget
        cap = budget if beta is None else self.settings.max_budget
        self.descent.limit(budget, cap, beta or 0.0)

    def start_from(self, model: Model, step: int, pool: ThreadPool) -> None:
        """Go on as if `step` steps had all given this model. Call `limit` first."""
        vectors = self.space.store(model.vectors)
        stored = np.zeros((model.size + 1, 2, len(model.intercept)))
        stored[0, 0] = model.intercept
        stored[1:, 0] = model.coef.T
        norm = max(self.space.squared_norm(model, pool), 0.0)
        births = np.arange(-model.size, 0)
        self.expansion.restore(
            vectors, stored, births, (1, norm, 0, 0), vectors[:0], stored[:0, 0].copy()
        )
        self.descent.restore(step=step)
        self.settle()
        self.descent.restore(n_maintained=0)
        if step:
            self.close_span(pool)

    def export(self) -> dict[str, Any]:
        """Return all that the next steps and the average depend on."""
        descent, progress = self.descent, self.descent.export_state()
        counts = [*(progress[name] for name in _COUNTS), self.span_start]
        counts += [self.maintained_before_mean, self.expansion.keeps_retired]
        return {
            "expansion": self.expansion.export_state(),
            "maintenance": {self.maintenance: descent.maintenance.export_state()},
            "counts": np.array(counts, np.int64),
            "sums": np.array([progress[name] for name in _SUMS]),
            "snapshots": [group.export() for group in self.snapshots],
            "origin": np.array([self.origin], np.int64),
            "block": np.array([progress[name] for name in _BLOCK_SUMS]),
        }

    def restore(self, state: Mapping[str, Any], pool: ThreadPool) -> None:
        """Undo `export`, and check the state. The settings may have changed since."""
        descent, expansion, saved = self.descent, self.expansion, state["expansion"]
        expansion.restore(
            self.space.take_vectors(saved, "vectors"),
            take_array(saved, "stored", (None, 2, None)),
            take_array(saved, "births", (None,), np.int64),
            take_array(saved, "totals", (4,)),
            self.space.take_vectors(saved, "retired"),
            take_array(saved, "sums", (None, None)),
        )
        if self.rules.ball and expansion.norm < 0:
            expansion.norm = max(self.space.squared_norm(self.iterate(), pool), 0.0)
        # Release 0.1.0 had one ridge for all vectors, so its inverse may be built anew.
        is_usable = "origin" in state or self.space.spec.is_radial
        if is_usable and (saved := state["maintenance"].get(self.maintenance)):
            inverse = take_array(saved, "inverse", (None, None))
            descent.maintenance.restore(inverse, take_array(saved, "totals", (2,)))
        counts = take_array(state, "counts", (6,), np.int64).tolist()
        if not 0 <= counts[3] <= counts[0] < 2**62:
            raise ValueError("counts is out of range")
        sums = take_array(state, "sums", (4,)).tolist()
        descent.restore(**dict(zip(_COUNTS + _SUMS, counts[:3] + sums, strict=True)))
        self.span_start, self.maintained_before_mean = counts[3:5]
        expansion.keeps_retired = counts[5]
        if "origin" in state:  # since release 0.1.0
            self.origin = int(take_array(state, "origin", (1,), np.int64)[0])
            if not 0 <= self.origin <= self.span_start:
                raise ValueError("origin is out of range")
            block = take_array(state, "block", (2,)).tolist()
            descent.restore(**dict(zip(_BLOCK_SUMS, block, strict=True)))
        self.snapshots = [
            Snapshots.restore(group, self.space, expansion.n_outputs)
            for group in state["snapshots"]
            if self.settings.average
        ]

    def settle(self) -> None:
        """Bring the size within the cap."""
        while not self.descent.settle():
            pass

    def iterate(self) -> Model:
        """The present w."""
        table = self.expansion.copy_stored()[:, 0] * self.expansion.scale
        return _model(self.expansion.copy_vectors(), table)

    def window_start(self, span_end: int) -> int:
        """The step at which to call `open_window`."""
        return span_end - min(max(self.descent.budget, _LEAST_WINDOW), _LONGEST_WINDOW)

    def open_window(self) -> None:
        """Keep the mean exact from now to the span's end, through any maintenance."""
        if not self._mean_is_exact():
            self._restart_mean()
        self.expansion.keeps_retired = self.settings.average > 0

    def snapshot(self) -> Snapshots:
        """Stand for the steps since the last span was closed."""
        if self.expansion.n_summed and self._mean_is_exact():
            retired, table = self.expansion.mean()
            model = _model(stack([self.expansion.copy_vectors(), retired]), table)
        else:
            model = self.iterate()
        return Snapshots.of(
            model, self.expansion.size, self.span_start, self.descent.step
        )

    def close_span(self, pool: ThreadPool, compact: bool = False) -> None:
        """Keep a snapshot for the average, and begin the next span."""
        if share := self.settings.average:
            groups = trim([*self.snapshots, self.snapshot()], share, self.origin)
            nested = self.descent.n_maintained == 0
            if nested or compact or is_bulky(groups):
                groups = [fold(groups, self.space, nested, pool)]
            self.snapshots = groups
        self.skip_span()

    def skip_span(self) -> None:
        """Begin the next span, and leave this one out of the average."""
        self.span_start, self.expansion.keeps_retired = self.descent.step, False
        self._restart_mean()

    def _mean_is_exact(self) -> bool:
        undisturbed = self.descent.n_maintained == self.maintained_before_mean
        return undisturbed or self.expansion.keeps_retired

    def _restart_mean(self) -> None:
        self.maintained_before_mean = self.descent.n_maintained
        self.expansion.restart_mean()

    def result(self, pool: ThreadPool, latest: list[Snapshots] | None = None) -> Model:
        """The averaged model: as of now, or of the `latest` snapshot if given."""
        if self.settings.average == 0 or self.descent.step == 0:
            return self.iterate()
        if latest is None:
            latest = [self.snapshot()] if self.descent.step > self.span_start else []
        groups = self.snapshots + latest
        if not groups:
            return self.iterate()
        nested = self.descent.n_maintained == 0
        start = self.average_start(groups[-1].spans[-1, 1])
        return mean_model(groups, start, self.space, nested, pool)

    def average_start(self, end: float) -> float:
        """The step after which an average begins that ends at this one."""
        return end - max(round(self.settings.average * (end - self.origin)), 1)

    def forget_before(self, start: int) -> None:
        """Move the origin so that the average begins there. Call it between spans."""
        step, share = self.descent.step, self.settings.average
        if share and self.snapshots:
            self.origin = max(step - int((step - start) / share), self.origin)
            self.snapshots = trim(self.snapshots, share, self.origin)

    def take_block_loss(self) -> float:
        """The mean loss since the last call, each row's before its step."""
        loss, weight = map(self.descent.export_state().__getitem__, _BLOCK_SUMS)
        self.descent.restore(block_loss=0, block_weight=0)
        return float(loss / weight) if weight else 0.0

    def take_record(self, lam: float, pool: ThreadPool) -> dict[str, Any]:
        """Describe the steps since the last record, by the loss before each."""
        progress, norm = self.descent.export_state(), self.expansion.norm
        if norm < 0:
            single = self.expansion.kernel.single
            norm = self.space.squared_norm(self.iterate(), pool, single)
        weight = progress["recent_weight"]
        loss = progress["recent_loss"] / weight if weight else math.nan
        self.descent.restore(recent_loss=0, recent_weight=0)
        return {
            "stage": "sgd",
            "objective": lam / 2 * norm + loss,
            "loss": loss,
            "n_support": self.expansion.size,
        }


def _model(vectors: Matrix, table: np.ndarray) -> Model:
    return Model(vectors, table[1:].T.copy(), table[0].copy())
