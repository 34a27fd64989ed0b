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
_MAX_ROWS, _MAX_EXPENSIVE_ROWS = 1536, 192
_BATCH_VALUES = 1 << 18  # coefficients, over all Cs, between two progress records
_MIN_AT_ONCE = 16  # pairs, so that each thread has some
_MIN_THREADED_VALUES = 1500
# From this many classes on, the pairs' blocks hold far more values than the whole
# matrix.
_MIN_SHARING_CLASSES = 4
# Storing a pair's matrix wastes work if few of its rows become vectors. So storing may
# cost no more than the least that solving without it would: for long rows Python's
# overhead for a pair, in multiply-adds, and for short rows a few rounds, in kernel
# values a row.
_MAX_STORED_WORK, _MAX_STORED_VALUES = 1e8, 300
_STORING_COST = 90  # of a value, in multiply-adds
# Where it is unclear whether storing pays, one pair in _TRIAL_SHARE is first solved
# without it.
_TRIAL_SHARE, _MIN_TRIALS, _MIN_WORTH_TRIALS = 16, 2, 6
_MIN_TRIAL_COST = 32  # below this, recomputing a value is as fast as fetching it
# Classes of up to _TINY_CLASS rows are mostly padding in a tile, so they get the whole
# matrix. The limit on its multiply-adds bounds the overshoot of max_time.
_TINY_CLASS, _MAX_WHOLE_WORK = 32, 2e9


class Unfinished(NamedTuple):
    """A problem solved at the first `n_solved` Cs, and its last coefficients."""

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
        # Batches do not screen, and a user who names a rule wants its results.
        if problems.n_problems == 1 or self._settings.screening not in ("auto", None):
            self.left = list(map(Unfinished, range(problems.n_problems)))
            return
        sizes, is_small = self._sizes, self._are_small()
        self.left = list(map(Unfinished, np.flatnonzero(~is_small).tolist()))
        small = np.flatnonzero(is_small)
        if not len(small):
            return
        if sizes[small].sum() * len(self._Cs) < _MIN_THREADED_VALUES:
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

    def record_unsolved(self, indices: np.ndarray, progress: SolveProgress) -> None:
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
            return sizes <= _MAX_ROWS
        return (
            self._are_stored if self._are_stored.any() else sizes <= _MAX_EXPENSIVE_ROWS
        )

    def _shares_matrix(self) -> bool:
        """Whether all pairs are small, and best served by the whole matrix."""
        problems = self._problems
        return bool(
            len(problems.members) >= _MIN_SHARING_CLASSES
            and self._sizes.max() <= _MAX_EXPENSIVE_ROWS
            and 8 * len(problems.present) ** 2 <= self._settings.cache_bytes
        )

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.diff(self._problems.edges)[self._problems.pairs].sum(axis=1)

    @cached_property
    def _storing_work(self) -> np.ndarray:
        """The multiply-adds to store each pair's matrix; infinite if too large."""
        problems, source, sizes = self._problems, self._source, self._sizes
        assert isinstance(source, BuiltInKernel)
        counts = np.diff(problems.edges)
        first, second = counts[problems.pairs].T
        n_values = first * second + (first**2 + second**2) / (len(counts) - 1)
        cost = source.cost + (0 if source.is_expensive else _STORING_COST)
        fits = (sizes**2 <= self._free_values) & (sizes <= _MAX_ROWS)
        return np.where(fits, n_values * cost, np.inf)

    @cached_property
    def _free_values(self) -> int:
        """The values that the cache can hold beside the classes' own blocks."""
        counts = np.diff(self._problems.edges)
        held = np.square(counts[counts < _MAX_ROWS]).sum()
        return self._settings.cache_bytes // 8 - int(held)

    def _n_storing(self, pairs: np.ndarray, n_threads: int) -> int:
        """Limit the threads by the memory, if each needs its own matrix."""
        source = self._source
        if not isinstance(source, BuiltInKernel) or self._has_tiny_classes(source):
            return n_threads
        return min(n_threads, self._free_values // int(self._sizes[pairs].max()) ** 2)

    @cached_property
    def _are_stored(self) -> np.ndarray:
        """Mark the pairs for which a built-in kernel may compute each value at once."""
        source = self._source
        assert isinstance(source, BuiltInKernel)
        if source.is_expensive:
            return self._storing_work <= _MAX_STORED_WORK
        return self._storing_work <= _MAX_STORED_VALUES * self._sizes * source.cost

    def _trials(self, pairs: np.ndarray) -> np.ndarray:
        """Pick the pairs whose work will show whether to store the others' values.

        Classes that overlap need each value several times, and distant ones need few.
        """
        source = self._source
        assert isinstance(source, BuiltInKernel)
        if (
            source.is_linear
            or source.cost < _MIN_TRIAL_COST
            or len(pairs) < _MIN_WORTH_TRIALS
            or np.isinf(self._storing_work[pairs]).any()
        ):
            return pairs[:0]
        count = max(_MIN_TRIALS, len(pairs) // _TRIAL_SHARE)
        return pairs[np.linspace(0, len(pairs) - 1, count).astype(np.intp)]

    def _has_tiny_classes(self, source: BuiltInKernel) -> bool:
        """Whether the whole matrix is quick to compute, and cheaper than pairs'."""
        n_rows = len(self._problems.present)
        return (
            n_rows <= _TINY_CLASS * len(self._problems.members)
            and n_rows**2 * source.cost <= _MAX_WHOLE_WORK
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
        """Return a kernel matrix for each thread."""
        source, problems, poll = self._source, self._problems, progress.poll
        n_rows = int(self._sizes[pairs].max())
        positions = [np.zeros(n_rows, np.intp) for _ in range(pool.size)]
        if isinstance(source, StoredKernel):
            matrix = source.matrix
        elif isinstance(source, SuppliedKernel):
            [cache] = source.grams(problems.present, pool, poll, 0)
            assert isinstance(cache, ColumnCache)
            matrix = cache.source.matrix()
            self._arrange(problems.present)
        elif not stores:
            return [source.computed(each, ThreadPool(1), poll) for each in positions]
        elif self._has_tiny_classes(source):
            self._arrange(problems.by_class)
            matrix = source.matrix(problems.by_class, pool, poll)
        else:
            self._arrange(problems.by_class)
            labels = np.unique(problems.pairs[pairs])
            return source.pair_matrices(labels, n_rows, pool, poll)
        return [StoredGram(matrix, each, ThreadPool(1), poll) for each in positions]

    @cached_property
    def _gram_index(self) -> np.ndarray:
        """The index in the kernel matrices of each row of X."""
        return np.arange(len(self._problems.y))

    def _arrange(self, order: np.ndarray) -> None:
        """Note that the grams to come have the rows of X in this order."""
        self._gram_index[order] = np.arange(len(order))

    def _chunks(self, sizes: np.ndarray) -> Iterator[slice]:
        step = max(_MIN_AT_ONCE, _BATCH_VALUES // (sizes.max() * len(self._Cs)))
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
            for index, span in enumerate(pairwise(starts)):
                problem = problems.problem(indices[index], self._settings)
                coef, start_C[index] = warm(int(indices[index]), problem)
                start[slice(*span)] = problem.feasible(coef, start_C[index])
        limit = 0 if progress.poll() else self._settings.step_limit(int(sizes.max()))
        coefs, measures, n_solved = batch.solve(
            starts,
            self._gram_index[rows],
            signs * problems.weight[rows],
            start,
            start_C,
            limit,
        )
        for index, coef in enumerate(coefs):
            kept, solved = np.flatnonzero(coef), n_solved > index
            counts = np.diff(kept.searchsorted(starts))[solved]
            part = Part(
                indices[solved], measures[index, solved], counts, rows[kept], coef[kept]
            )
            self.parts[index].append(part)
            progress.finish_many(part.measures, part.support)
        for pair in np.flatnonzero(n_solved < len(self._Cs)):
            done = int(n_solved[pair])
            last = coefs[done - 1, starts[pair] : starts[pair + 1]].copy()
            self.left.append(
                Unfinished(int(indices[pair]), done, last if done else None)
            )
