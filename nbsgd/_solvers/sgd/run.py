"""A run of budgeted SGD: the compiled steps, and the snapshots for their average."""

import math
import sys
from typing import Any, NamedTuple, Self

import numpy as np

from nbsgd._common.arrays import stack
from nbsgd._common.features import Matrix
from nbsgd._common.memory import require_memory
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.sgd.expansion import Expansion
from nbsgd._core.sgd.maintenance import make_maintenance
from nbsgd._core.sgd.step import Descent
from nbsgd._solvers.primal.feature_space import FeatureSpace, Iterate
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.sgd.averaging import Snapshots, fold, is_bulky, mean_model, trim
from nbsgd._solvers.sgd.checkpoint import PROGRESS_FIELDS, Checkpoint, Inverse

UNLIMITED = sys.maxsize

# A snapshot's exact mean has a step for each vector of the budget, within these limits.
_FEWEST_EXACT_STEPS = 512
_MOST_EXACT_STEPS = 4096
# The square of the constant feature. At 1, each step would shift every score by as
# much as the row's own, and drown what a local kernel has learned elsewhere.
_RADIAL_INTERCEPT = 0.01
_BLOCK_SUMS = ("block_loss", "block_weight")


class StepRules(NamedTuple):
    """The step's fixed settings. `Rules` in _core/sgd/step.pyx explains the fields."""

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
            ball=settings.objective.is_quadratic and settings.update == "explicit",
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
        float32: bool,
        rules: StepRules,
    ) -> None:
        self.settings, self.space, self.rules = settings, space, rules
        self.maintenance = settings.choose_maintenance(space.wide, size)
        float32 = float32 and not self.maintenance.startswith("project")
        self.expansion = Expansion(space.kernel(float32), n_outputs)
        self.pace = np.zeros((n_outputs, 3))
        pace = self.pace if settings.update == "auto" else None
        self.descent = Descent(
            make_maintenance(self.maintenance, self.expansion),
            settings.objective.compiled(n_outputs, pace),
            rules._asdict(),
        )
        self.snapshots: list[Snapshots] = []
        self.window_start = self.maintained_before_mean = 0
        self.origin = 0  # the average is of a share of the steps since this one

    def limit(self, budget: int | None, beta: float | None = None) -> None:
        """Keep to a hard budget or, with `beta`, to the nonparametric rule."""
        budget = UNLIMITED if budget is None else budget
        cap = budget if beta is None else self.settings.max_budget
        self.descent.limit(budget, cap, beta or 0.0)

    def start_from(self, model: Iterate, step: int, pool: ThreadPool) -> None:
        """Warm-start as if `step` iterates were this model. Call `limit` first."""
        norm = max(self.space.squared_norm(model, pool), 0.0)
        stored = model._replace(vectors=self.space.store(model.vectors))
        fill_expansion(self.expansion, stored, norm)
        self.descent.restore(step=step)
        self.settle()
        self.descent.restore(n_maintained=0)
        if step:
            self.close_window(pool)

    def checkpoint(self) -> Checkpoint:
        """Copy all that the next steps and the average depend on."""
        expansion, inverse = self.expansion.export_state(), None
        scale, norm, scale_sum, n_summed = expansion.pop("totals").tolist()
        if kept := self.descent.maintenance.export_state():
            ridge, n_swaps = kept["totals"].tolist()
            inverse = Inverse(kept["inverse"], ridge, int(n_swaps))
        return Checkpoint(
            retired_sums=expansion.pop("sums"),
            **expansion,
            scale=scale,
            norm=norm,
            scale_sum=scale_sum,
            n_summed=int(n_summed),
            keeps_retired=self.expansion.keeps_retired,
            inverse=inverse,
            **self.descent.export_state(),
            pace=self.pace.copy(),
            snapshots=self.snapshots,
            origin=self.origin,
            window_start=self.window_start,
            maintained_before_mean=self.maintained_before_mean,
        )

    def restore(self, saved: Checkpoint, pool: ThreadPool) -> None:
        """Go on from a checkpoint. The settings may have changed since."""
        expansion = self.expansion
        totals = saved.scale, saved.norm, saved.scale_sum, saved.n_summed
        expansion.restore(
            saved.vectors,
            saved.stored,
            saved.births,
            totals,
            saved.retired,
            saved.retired_sums,
        )
        expansion.keeps_retired = saved.keeps_retired
        if self.rules.ball and expansion.norm < 0:
            expansion.norm = max(self.space.squared_norm(self.iterate(), pool), 0.0)
        if saved.inverse:
            self.descent.maintenance.restore(
                saved.inverse.matrix, np.array(saved.inverse[1:])
            )
        self.descent.restore(**{name: getattr(saved, name) for name in PROGRESS_FIELDS})
        self.pace[:] = saved.pace
        self.origin, self.window_start = saved.origin, saved.window_start
        self.maintained_before_mean = saved.maintained_before_mean
        self.snapshots = list(saved.snapshots) if self.settings.average else []

    def settle(self) -> None:
        """Run budget maintenance until the size is within the cap."""
        while not self.descent.settle():
            pass

    def iterate(self) -> Iterate:
        """The present w."""
        table = self.expansion.copy_stored()[:, 0] * self.expansion.scale
        return _model(self.expansion.copy_vectors(), table)

    def exact_mean_start(self, window_end: int) -> int:
        """The step at which to call `start_exact_mean`."""
        return window_end - min(
            max(self.descent.budget, _FEWEST_EXACT_STEPS), _MOST_EXACT_STEPS
        )

    def start_exact_mean(self) -> None:
        """Keep the mean exact from now to the window's end, through any maintenance."""
        if not self._mean_is_exact():
            self._restart_mean()
        self.expansion.keeps_retired = self.settings.average > 0

    def snapshot(self) -> Snapshots:
        """Return the mean of the iterates since the last window was closed."""
        if self.expansion.n_summed and self._mean_is_exact():
            retired, table = self.expansion.mean()
            model = _model(stack([self.expansion.copy_vectors(), retired]), table)
        else:
            model = self.iterate()
        return Snapshots.of(
            model, self.expansion.size, self.window_start, self.descent.step
        )

    def close_window(self, pool: ThreadPool, compact: bool = False) -> None:
        """Keep a snapshot for the average, and begin the next window."""
        if share := self.settings.average:
            groups = trim([*self.snapshots, self.snapshot()], share, self.origin)
            nested = self.descent.n_maintained == 0
            if nested or compact or is_bulky(groups):
                groups = [fold(groups, self.space, nested, pool)]
            self.snapshots = groups
        self.skip_window()

    def skip_window(self) -> None:
        """Begin the next window, and leave this one out of the average."""
        self.window_start, self.expansion.keeps_retired = self.descent.step, False
        self._restart_mean()

    def _mean_is_exact(self) -> bool:
        undisturbed = self.descent.n_maintained == self.maintained_before_mean
        return undisturbed or self.expansion.keeps_retired

    def _restart_mean(self) -> None:
        self.maintained_before_mean = self.descent.n_maintained
        self.expansion.restart_mean()

    def result(self, pool: ThreadPool) -> Iterate:
        """The averaged model as of now."""
        if self.settings.average == 0 or self.descent.step == 0:
            return self.iterate()
        latest = [self.snapshot()] if self.descent.step > self.window_start else []
        groups = self.snapshots + latest
        if not groups:
            return self.iterate()
        nested = self.descent.n_maintained == 0
        start = self.average_start(groups[-1].windows[-1, 1], self.settings.average)
        return mean_model(groups, start, self.space, nested, pool)

    def average_start(self, end: float, share: float) -> float:
        """The step after which the last `share` of the steps up to `end` begins."""
        return end - max(round(share * (end - self.origin)), 1)

    def take_block_loss(self) -> float:
        """Return the mean prequential loss since the last call."""
        loss, weight = map(self.descent.export_state().__getitem__, _BLOCK_SUMS)
        self.descent.restore(block_loss=0, block_weight=0)
        return float(loss / weight) if weight else 0.0

    def take_record(self, lam: float, pool: ThreadPool) -> dict[str, Any]:
        """Return a history record, with the prequential loss since the last one."""
        progress, norm = self.descent.export_state(), self.expansion.norm
        if norm < 0:
            float32 = self.expansion.kernel.float32
            norm = self.space.squared_norm(self.iterate(), pool, float32)
        weight = progress["recent_weight"]
        loss = progress["recent_loss"] / weight if weight else math.nan
        self.descent.restore(recent_loss=0, recent_weight=0)
        return {
            "stage": "sgd",
            "objective": lam / 2 * norm + loss,
            "loss": loss,
            "n_support": self.expansion.size,
        }


def fill_expansion(expansion: Expansion, model: Iterate, norm: float) -> None:
    """Put a model into an empty expansion. `norm` is |w|^2, or negative if unknown."""
    vectors, stored = model.vectors, np.zeros((model.size + 1, 2, len(model.intercept)))
    stored[0, 0] = model.intercept
    stored[1:, 0] = model.coef.T
    births, no_sums = np.arange(-model.size, 0), stored[:0, 0].copy()
    expansion.restore(vectors, stored, births, (1, norm, 0, 0), vectors[:0], no_sums)


def _model(vectors: Matrix, table: np.ndarray) -> Iterate:
    return Iterate(vectors, table[1:].T.copy(), table[0].copy())
