"""A stream: its first rows, and the blocks in which later ones are learned."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._common.validation import encode_known_labels
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema
from nbsgd._io.constraints import Count, Range, Seed
from nbsgd._io.fields import stored
from nbsgd._objective.classification import class_codes
from nbsgd._solvers.online.after_fit import OnlineNewton, can_continue
from nbsgd._solvers.online.detector import BLOCK_STEPS, DriftDetector
from nbsgd._solvers.online.entrants import Entrants
from nbsgd._solvers.online.held import HeldRows, part
from nbsgd._solvers.online.learner import FixedModel, needs_no_budget
from nbsgd._solvers.online.linear import OnlineLinear
from nbsgd._solvers.online.online_sgd import OnlineSGD
from nbsgd._solvers.online.statistics import StreamStatistics
from nbsgd._solvers.online.targets import FirstRuns, TargetBounds, shuffled_if_sorted
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.primal.state import BudgetedFit

# The first rows decide gamma, the centre and the targets' scale. Until there are
# enough, the learner starts anew four times for each doubling of their number.
WARM_UP_ROWS = 1000
_DIGITS = 3  # the leading bits of that number that count
# After each so many steps one more block goes unjudged, up to all but one in a period.
_SETTLED_STEPS, _LONGEST_PERIOD = 10 * BLOCK_STEPS, 4


@stored("Stream")
@dataclass(eq=False)
class Stream:
    """Learns in place. `step` counts its rows, and `latest_fit` caches `fitted`.

    It holds its `first_rows` during the warm-up, and later at times the rows of one
    block, from which a fresh start will take its statistics.
    """

    settings: BudgetedSettings
    n_outputs: Annotated[int, Range(low=1, integer=True, size="n_outputs")]
    seed: Seed
    entrants: Entrants | None = None
    step: Count = 0
    first_rows: HeldRows | None = None
    fresh_rows: HeldRows | None = None
    start: BudgetedFit | None = None  # from which the warm-up begins
    detector: DriftDetector = field(default_factory=DriftDetector)
    bounds: TargetBounds | None = None
    first_runs: FirstRuns | None = None
    latest_fit: BudgetedFit | None = None

    def validate(self) -> None:
        for held in filter(None, (self.first_rows, self.fresh_rows)):
            held.require_targets(self.n_outputs, self.settings.n_targets)
        first_rows = self.first_rows or HeldRows()
        if first_rows.n_rows >= WARM_UP_ROWS or not (
            self.entrants or first_rows.pieces
        ):
            raise ValueError("the first rows of the stream are out of range")

    @classmethod
    def begin(cls, settings: BudgetedSettings, n_outputs: int, seed: int) -> Self:
        first_runs = FirstRuns.of(settings.objective)
        return cls(
            settings, n_outputs, seed, first_rows=HeldRows(), first_runs=first_runs
        )

    @classmethod
    def after(
        cls,
        fitted: BudgetedFit,
        settings: BudgetedSettings,
        seed: int,
        statistics: StreamStatistics | None = None,
    ) -> Self:
        """Go on from a model. A refined one stays in the race beside the SGD steps."""
        stream = cls(settings, fitted.model.n_outputs, seed)
        if statistics is None and settings.has_weight_vectors:
            # Weight vectors say nothing of the size of the rows.
            stream.first_rows, stream.start = HeldRows(), fitted
        statistics = statistics or StreamStatistics.of_model(fitted)
        kept: OnlineNewton | FixedModel | None = None
        if can_continue(fitted, settings):
            is_linear = settings.has_weight_vectors
            kept = (
                FixedModel(fitted.model)
                if is_linear
                else OnlineNewton.after(fitted, settings)
            )
        stream.entrants = Entrants(stream._new_learner(statistics, fitted), kept)
        stream.first_runs = FirstRuns.of(settings.objective)
        stream.bounds = TargetBounds.after(fitted) if stream._winsorises else None
        return stream

    # What it has learned

    @property
    def learners(self) -> Entrants:
        if self.entrants is None:  # a warm-up can be stored as its rows alone
            assert self.first_rows is not None
            sgd, self.bounds = self._replay(self.first_rows, self.start)
            self.entrants = Entrants(sgd)
        return self.entrants

    def fitted(self, schema: Schema) -> BudgetedFit:
        """Return the present model. It counts as refined while a fit is a member."""
        if fit := self.latest_fit:
            return fit if fit.schema is schema else replace(fit, schema=schema)
        entrants, settings = self.learners, self.settings
        sgd, counters = entrants.sgd, entrants.sgd.counters
        if isinstance(entrants.fitted, OnlineNewton):
            newton = entrants.fitted.newton
            counters = counters._replace(total_weight=newton.weight, lam=newton.lam)
        elif entrants.fitted is None:
            settings = replace(settings, refine=False)
        scaler, history = sgd.statistics.scaler, sgd.log.history
        self.latest_fit = BudgetedFit(
            entrants.mixture(), schema, settings, scaler, counters, history
        )
        return self.latest_fit

    def scores(self, X: Matrix) -> np.ndarray | None:
        """Score rows without building the model, or return None if that is no help."""
        entrants, settings = self.learners, self.settings
        space = entrants.sgd.statistics.space
        if space.allows_float32 and X.dtype != np.float32:
            return None
        if self.latest_fit and settings.average and not settings.auto_average:
            return None
        scores = entrants.scores(X)
        return scores if space.spec.is_radial or np.isfinite(scores).all() else None

    # Learning

    def update(self, data: Dataset, pool: ThreadPool) -> None:
        """Learn a chunk. Bad rows are refused before the first step."""
        given, settings = data, self.settings
        if settings.auto_average and settings.shuffle and settings.has_free_steps:
            has_classes = settings.objective.is_classification
            data = shuffled_if_sorted(data, has_classes, (self.seed, self.step))
        n_rows = data.n_rows
        horizon = min(n_rows, BLOCK_STEPS)
        if self.first_rows is None:
            index = 0
            self.learners.sgd.check(data)
        else:
            index = self._warm_up(data, horizon, pool)
        self.latest_fit = None
        while index < n_rows:
            end = min(index + BLOCK_STEPS - self.step % BLOCK_STEPS, n_rows)
            block = data if end - index == n_rows else part(data, index, end)
            self._learn(block, horizon, pool)
            if self.step % BLOCK_STEPS == 0:
                self._close_block(pool)
            index = end
        if self.first_runs and not self.first_runs.watch(given.select(given.y)):
            self.first_runs = None

    def _learn(self, block: Dataset, horizon: int, pool: ThreadPool) -> None:
        if self.bounds:
            block = self.bounds.winsorise(block)
        if self.fresh_rows is not None:
            self.fresh_rows = self.fresh_rows.plus(block, 0, block.n_rows)
        if horizon < BLOCK_STEPS or self._is_judged():
            self.learners.judge(block, horizon)
        self.learners.update(block, pool)
        self.step += block.n_rows

    def _is_judged(self) -> bool:
        """Judging each block of a long stream of large chunks would double its time."""
        period = min(1 + self.step // _SETTLED_STEPS, _LONGEST_PERIOD)
        is_alert = self.fresh_rows is not None or self.learners.challenger is not None
        return is_alert or self.step // BLOCK_STEPS % period == 0

    def _warm_up(self, data: Dataset, horizon: int, pool: ThreadPool) -> int:
        """Check the chunk, and learn its rows that are among the first. Count them."""
        assert self.first_rows is not None
        count = min(data.n_rows, WARM_UP_ROWS - self.first_rows.n_rows)
        longer, head = self.first_rows.plus(data, 0, count), part(data, 0, count)
        is_first = not (self.entrants or self.first_rows.pieces)
        if is_first or _n_deciding(longer) != _n_deciding(self.first_rows):
            sgd, bounds = self._replay(longer, self.start, data.schema)
            sgd.check(data)
            if is_first:
                self.entrants = Entrants(sgd)
            else:
                self.learners.judge(head, horizon)
                self.learners.replace_sgd(sgd)
            self.step, self.bounds = self.step + count, bounds
        else:
            self.learners.sgd.check(data)
            self._learn(head, horizon, pool)
        self.first_rows = longer
        if longer.n_rows == WARM_UP_ROWS:
            self.first_rows = self.start = None
        return count

    def _close_block(self, pool: ThreadPool) -> None:
        entrants, step, held = self.learners, self.step, self.fresh_rows
        loss, self.fresh_rows = entrants.sgd.take_block_loss(), None
        self.detector.record(loss)
        if entrants.review(step):
            # The winner's gamma may come from rows on both sides of a change, so
            # another fresh start follows.
            self.detector = DriftDetector(due=step)
        if held is not None:
            fresh = self._replay(held, None, n_learned=held.n_rows // 2)[0]
            fresh.take_block_loss()
            fresh.update(held.data(held.n_rows // 2), pool)
            # If the last iterate learned these rows as well, the race needs no other.
            error = fresh.error_at(fresh.take_block_loss())
            if error < entrants.sgd.error_at(loss) or not self.settings.auto_average:
                entrants.enter(fresh, step)
        elif (
            self.settings.has_free_steps
            and step >= self.detector.due
            and not entrants.challenger
        ):
            self.fresh_rows = HeldRows()
            self.detector.postpone(step)

    def _replay(
        self,
        held: HeldRows,
        start: BudgetedFit | None,
        schema: Schema | None = None,
        n_learned: int | None = None,
    ) -> tuple[OnlineSGD | OnlineLinear, TargetBounds | None]:
        """Return a new learner that suits these rows, and has learned them."""
        deciding, data = held.data(0, _n_deciding(held)), held.data(0, n_learned)
        bounds = None
        if self._winsorises and (start or deciding.n_rows):
            bounds = (
                TargetBounds.after(start) if start else TargetBounds.around(deciding.y)
            )
            deciding, data = replace(bounds).winsorise(deciding), bounds.winsorise(data)
        statistics = StreamStatistics.choose(
            self.settings,
            self.n_outputs,
            deciding,
            warn=schema is not None and held.n_rows == WARM_UP_ROWS,
            feature_names=schema.feature_names if schema else None,
        )
        if start:
            statistics = statistics._replace(scaler=start.scaler)
        sgd = self._new_learner(statistics, start)
        sgd.check(data)
        sgd.update(data, ThreadPool(1))
        return sgd, bounds

    def _new_learner(
        self, statistics: StreamStatistics, start: BudgetedFit | None
    ) -> OnlineSGD | OnlineLinear:
        settings = self.settings
        kind = OnlineLinear if needs_no_budget(settings) else OnlineSGD
        return kind.begin(settings, statistics, self.seed, start)

    @property
    def _winsorises(self) -> bool:
        """The other losses bound each step by themselves."""
        return self.settings.has_free_steps and self.settings.objective.is_quadratic

    # Changes between chunks

    def retuned(self, settings: BudgetedSettings, schema: Schema) -> Self:
        """Go on under other settings, which in the warm-up hold for all its rows."""
        if settings == self.settings:
            self.settings = settings
            return self
        if self.first_rows is not None and self.start is None:
            return replace(self, settings=settings, entrants=None, latest_fit=None)
        fitted = self.fitted(schema)
        sgd, kept = self.learners.sgd, self.learners.fitted
        keeps_newton = isinstance(kept, OnlineNewton) and can_continue(fitted, settings)
        if (kept and not keeps_newton) or not sgd.retune(settings):
            return self.after(fitted, settings, self.seed, self._settled_statistics)
        if isinstance(kept, OnlineNewton):
            kept.newton.settings = settings
        stream = replace(self, settings=settings, fresh_rows=None, latest_fit=None)
        stream.entrants = Entrants(sgd, kept)
        stream.bounds = self.bounds if stream._winsorises else None
        return stream

    def with_classes(self, old: Schema, new: Schema) -> Self:
        """Return a stream with three or more outputs, one for each new class.

        The old scores sum to zero, so the new ones, which are zero, change no label.
        """
        indices = encode_known_labels(old.labels, new.labels, None)
        n_classes = new.n_classes
        if self.first_rows is not None and self.start is None:
            data = self.first_rows.data()
            y = indices[class_codes(data.y)].astype(np.float64)
            held = HeldRows.of(data._replace(y=y))
            return type(self)(
                self.settings, n_classes, self.seed, None, self.step, held
            )
        fitted = self.fitted(old)

        def widen(array: np.ndarray) -> np.ndarray:
            wider = np.zeros((n_classes, *array.shape[1:]))
            wider[indices] = array if len(array) > 1 else [-array[0] / 2, array[0] / 2]
            return wider

        model = fitted.model
        model = replace(model, coef=widen(model.coef), intercept=widen(model.intercept))
        fitted = replace(
            fitted,
            model=model,
            schema=new,
            settings=replace(fitted.settings, refine=False),
        )
        if self.settings.has_free_steps:
            # In a long average, the old classes would outweigh the new ones.
            fitted = replace(fitted, counters=fitted.counters._replace(n_steps=1))
        statistics = self._settled_statistics
        statistics = statistics and statistics._replace(n_outputs=n_classes)
        return self.after(fitted, self.settings, self.seed, statistics)

    @property
    def _settled_statistics(self) -> StreamStatistics | None:
        return self.learners.sgd.statistics if self.first_rows is None else None


def _n_deciding(held: HeldRows) -> int:
    """How many of the first rows the statistics rest on: four fifths or more."""
    count = held.n_rows
    if count == WARM_UP_ROWS:
        return count
    return count - count % (1 << max(count.bit_length() - _DIGITS, 0))
