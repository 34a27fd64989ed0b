"""Small pairs of classes go to the compiled core in batches, not one by one."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.dual.batch import MEASURES, PairBatch
from nbsgd._core.dual.cache import ColumnCache
from nbsgd._core.dual.gram import Gram
from nbsgd._core.dual.stored import StoredGram
from nbsgd._solvers.dual.grams import BuiltInKernel, KernelSource, StoredKernel
from nbsgd._solvers.dual.problem import DualProblem, DualProblems
from nbsgd._solvers.dual.progress import SolveProgress
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.solutions import Part
from nbsgd._solvers.dual.supplied import SuppliedKernel

# Gives the coefficients of an earlier fit for a numbered problem, and their C.
WarmStart: TypeAlias = Callable[[int, DualProblem], tuple[np.ndarray, float]]

# Larger pairs gain more from float32, shrinking and a cache than Python costs them.
_MOST_ROWS, _MOST_EXPENSIVE_ROWS = 1536, 192
_BATCH_VALUES = 1 << 18  # coefficients, over all Cs, between two records of progress
_FEWEST_AT_ONCE = 16  # pairs, so that each thread has some
_FEWEST_THREADED_VALUES = 1500
# With this many classes, the pairs' blocks together are well over the whole matrix.
_FEWEST_SHARING_CLASSES = 4
# Storing a pair's matrix wastes work if few of its rows become vectors. So it may cost
# no more than the least that the other way would: Python's time for a pair, as
# multiply-adds, or for short rows a few rounds, as values for each row.
_MOST_STORED_WORK, _MOST_STORED_VALUES = 1e8, 300
_STORING_COST = 90  # of a value, in multiply-adds
# Where storing may or may not pay, one pair in so many is first solved without it.
_TRIAL_SHARE, _FEWEST_TRIALS, _FEWEST_WORTH_TRIALS = 16, 2, 6
_LEAST_TRIAL_COST = 32  # a value that costs less is as soon computed again
# Classes of so few rows are mostly padding in a tile. Their whole matrix delays a time
# limit by no more than these multiply-adds.
_TINY_CLASS, _MOST_WHOLE_WORK = 32, 2e9


class Unfinished(NamedTuple):
    """A problem that is solved at the first `n_solved` Cs, and where to go on from."""

    number: int
    n_solved: int = 0
    coef: np.ndarray | None = None


class Batches:
    """Solves the small pairs of a training set, and lists the problems that are left.

    `parts` has, for each C, what was solved.
    """

    def __init__(
        self,
        problems: DualProblems,
        source: KernelSource,
        settings: SolverSettings,
        Cs: Sequence[float],
    ) -> None:
        self._problems, self._source, self._settings, self._Cs = (
            problems,
            source,
            settings,
            Cs,
        )
        self.parts: list[list[Part]] = [[] for _ in Cs]
        self.left: list[Unfinished] = []

    def run(
        self, progress: SolveProgress, n_threads: int, warm: WarmStart | None
    ) -> None:
        """Fill `parts` and `left`."""
        problems = self._problems
        # The other rules are asked for in order to see what they prove.
        if problems.n_problems == 1 or self._settings.screening not in ("auto", None):
            self.left = list(map(Unfinished, range(problems.n_problems)))
            return
        sizes, is_small = self._sizes, self._are_small()
        self.left = list(map(Unfinished, np.flatnonzero(~is_small).tolist()))
        small = np.flatnonzero(is_small)
        if not len(small):
            return
        if sizes[small].sum() * len(self._Cs) < _FEWEST_THREADED_VALUES:
            n_threads = 1

        def solve(pairs: np.ndarray, *, stores: bool) -> float:
            """Return the work that it took, in multiply-adds."""
            n_workers = self._n_storing(pairs, n_threads) if stores else n_threads
            with ThreadPool(n_workers) as pool:
                grams = self._grams(pairs, pool, progress, stores=stores)
                settings = self._settings
                batch = PairBatch(
                    grams, pool, self._Cs, settings.tol, settings.fit_intercept
                )
                for chunk in self._chunks(sizes[pairs]):
                    self._solve(batch, pairs[chunk], progress, warm)
            return sum(gram.work_done for gram in grams)

        stores = not isinstance(self._source, BuiltInKernel) or bool(
            self._are_stored[small].all()
        )
        if not stores and len(trials := self._trials(small)):
            stores = solve(trials, stores=False) > self._storing_work[trials].sum()
            small = np.setdiff1d(small, trials)
        solve(small, stores=stores)

    def give_up(self, indices: np.ndarray, progress: SolveProgress) -> None:
        """Leave these pairs at w = 0, whose measures need only the classes' weights."""
        problems, has_intercept = self._problems, self._settings.fit_intercept
        totals = np.add.reduceat(
            problems.weight[problems.by_class], problems.edges[:-1]
        )
        positive, negative = totals[problems.pairs[indices]].T
        measures = np.zeros(len(indices), MEASURES)
        measures["loss"], measures["violation"] = positive + negative, 1 + has_intercept
        if has_intercept:
            measures["intercept"] = np.sign(positive - negative)
            measures["loss"] = 2 * np.minimum(positive, negative)
        for parts, C in zip(self.parts, self._Cs, strict=True):
            measures["objective"] = measures["gap"] = C * measures["loss"]
            counts = np.zeros_like(indices)
            parts.append(
                Part(indices, measures.copy(), counts, counts[:0], np.zeros(0))
            )
            progress.finish_many(measures, counts[:0])

    def _are_small(self) -> np.ndarray:
        """Mark the pairs that are best solved here."""
        source, sizes = self._source, self._sizes
        if isinstance(source, SuppliedKernel):
            return np.full(len(sizes), self._shares_matrix())
        if isinstance(source, StoredKernel) or not source.is_expensive:
            return sizes <= _MOST_ROWS
        return (
            self._are_stored
            if self._are_stored.any()
            else sizes <= _MOST_EXPENSIVE_ROWS
        )

    def _shares_matrix(self) -> bool:
        """Whether all pairs are small, and best served by the whole matrix."""
        problems = self._problems
        return bool(
            len(problems.members) >= _FEWEST_SHARING_CLASSES
            and self._sizes.max() <= _MOST_EXPENSIVE_ROWS
            and 8 * len(problems.present) ** 2 <= self._settings.cache_bytes
        )

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.diff(self._problems.edges)[self._problems.pairs].sum(axis=1)

    @cached_property
    def _storing_work(self) -> np.ndarray:
        """For each pair, with its share of the classes' blocks. Infinite if unfit."""
        problems, source, sizes = self._problems, self._source, self._sizes
        assert isinstance(source, BuiltInKernel)
        counts = np.diff(problems.edges)
        first, second = counts[problems.pairs].T
        n_values = first * second + (first**2 + second**2) / (len(counts) - 1)
        cost = source.cost + (0 if source.is_expensive else _STORING_COST)
        fits = (sizes**2 <= self._room) & (sizes <= _MOST_ROWS)
        return np.where(fits, n_values * cost, np.inf)

    @cached_property
    def _room(self) -> int:
        """The values that the cache can hold beside the classes' own blocks."""
        counts = np.diff(self._problems.edges)
        held = np.square(counts[counts < _MOST_ROWS]).sum()
        return self._settings.cache_bytes // 8 - int(held)

    def _n_storing(self, pairs: np.ndarray, n_threads: int) -> int:
        """Limit the threads to those that have room, if each needs its own matrix."""
        source = self._source
        if not isinstance(source, BuiltInKernel) or self._has_tiny_classes(source):
            return n_threads
        return min(n_threads, self._room // int(self._sizes[pairs].max()) ** 2)

    @cached_property
    def _are_stored(self) -> np.ndarray:
        """Mark the pairs for which a built-in kernel may compute each value at once."""
        source = self._source
        assert isinstance(source, BuiltInKernel)
        if source.is_expensive:
            return self._storing_work <= _MOST_STORED_WORK
        return self._storing_work <= _MOST_STORED_VALUES * self._sizes * source.cost

    def _trials(self, pairs: np.ndarray) -> np.ndarray:
        """Pick the pairs whose work will show whether to store the others' values.

        Classes that overlap need each value several times, and distant ones need few.
        """
        source = self._source
        assert isinstance(source, BuiltInKernel)
        if (
            source.is_linear
            or source.cost < _LEAST_TRIAL_COST
            or len(pairs) < _FEWEST_WORTH_TRIALS
            or np.isinf(self._storing_work[pairs]).any()
        ):
            return pairs[:0]
        count = max(_FEWEST_TRIALS, len(pairs) // _TRIAL_SHARE)
        return pairs[np.linspace(0, len(pairs) - 1, count).astype(np.intp)]

    def _has_tiny_classes(self, source: BuiltInKernel) -> bool:
        """Whether the whole matrix is soon made, and cheaper than pairs' own."""
        n_rows = len(self._problems.present)
        return (
            n_rows <= _TINY_CLASS * len(self._problems.members)
            and n_rows**2 * source.cost <= _MOST_WHOLE_WORK
            and 8 * n_rows**2 <= self._settings.cache_bytes
        )

    def _grams(
        self,
        pairs: np.ndarray,
        pool: ThreadPool,
        progress: SolveProgress,
        *,
        stores: bool,
    ) -> list[Gram]:
        """One for each thread."""
        source, problems, poll = self._source, self._problems, progress.poll
        n_rows = int(self._sizes[pairs].max())
        places = [np.zeros(n_rows, np.intp) for _ in range(pool.size)]
        if isinstance(source, StoredKernel):
            matrix = source.matrix
        elif isinstance(source, SuppliedKernel):
            [cache] = source.grams(problems.present, pool, poll, 0)
            assert isinstance(cache, ColumnCache)
            matrix = cache.source.matrix()
            self._arrange(problems.present)
        elif not stores:
            return [source.computed(each, ThreadPool(1), poll) for each in places]
        elif self._has_tiny_classes(source):
            self._arrange(problems.by_class)
            matrix = source.matrix(problems.by_class, pool, poll)
        else:
            self._arrange(problems.by_class)
            labels = np.unique(problems.pairs[pairs])
            return source.pair_matrices(labels, n_rows, pool, poll)
        return [StoredGram(matrix, each, ThreadPool(1), poll) for each in places]

    @cached_property
    def _places(self) -> np.ndarray:
        """Where the rows of X lie in the grams."""
        return np.arange(len(self._problems.y))

    def _arrange(self, order: np.ndarray) -> None:
        """Note that the grams to come have the rows of X in this order."""
        self._places[order] = np.arange(len(order))

    def _chunks(self, sizes: np.ndarray) -> Iterator[slice]:
        step = max(_FEWEST_AT_ONCE, _BATCH_VALUES // (sizes.max() * len(self._Cs)))
        return (slice(start, start + step) for start in range(0, len(sizes), step))

    def _solve(
        self,
        batch: PairBatch,
        indices: np.ndarray,
        progress: SolveProgress,
        warm: WarmStart | None,
    ) -> None:
        problems, sizes = self._problems, self._sizes[indices]
        starts = np.concatenate([[0], sizes.cumsum()])
        rows, signs = problems.pair_rows(indices)
        start, start_C = np.zeros(len(rows)), np.full(len(indices), self._Cs[0])
        if warm is not None:
            for place, span in enumerate(pairwise(starts)):
                problem = problems.problem(indices[place], self._settings)
                coef, start_C[place] = warm(int(indices[place]), problem)
                start[slice(*span)] = problem.feasible(coef, start_C[place])
        limit = 0 if progress.poll() else self._settings.step_limit(int(sizes.max()))
        coefs, measures, n_solved = batch.solve(
            starts,
            self._places[rows],
            signs * problems.weight[rows],
            start,
            start_C,
            limit,
        )
        for place, coef in enumerate(coefs):
            kept, solved = np.flatnonzero(coef), n_solved > place
            counts = np.diff(kept.searchsorted(starts))[solved]
            part = Part(
                indices[solved], measures[place, solved], counts, rows[kept], coef[kept]
            )
            self.parts[place].append(part)
            progress.finish_many(part.measures, part.support)
        for pair in np.flatnonzero(n_solved < len(self._Cs)):
            done = int(n_solved[pair])
            last = coefs[done - 1, starts[pair] : starts[pair + 1]].copy()
            self.left.append(
                Unfinished(int(indices[pair]), done, last if done else None)
            )
