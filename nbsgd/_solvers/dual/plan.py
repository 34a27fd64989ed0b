"""How a fit is run: a function of its shape alone, never of the threads or the clock.

Short rows are faster to compute than to fetch, so only expensive values are cached:
those of long rows, and those that the user supplies.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

# Where a batch's kernel values come from: computed at each use, one matrix of all rows,
# or one matrix for each pair.
Values: TypeAlias = Literal["computed", "whole", "pairs"]

# Larger pairs gain more from float32, shrinking and a cache than Python costs them.
_MAX_ROWS, _MAX_SUPPLIED_ROWS = 1536, 192
# From this many classes on, the pairs' blocks hold far more values than the whole
# matrix.
_MIN_SHARING_CLASSES = 4
# Classes of up to _TINY_CLASS rows are mostly padding in a tile, so they get the whole
# matrix. The limit on its multiply-adds bounds the overshoot of max_time.
_TINY_CLASS, _MAX_WHOLE_WORK = 32, 2e9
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

# Up to this mean size of a class, pairs run one to a thread.
_SMALL_CLASS, _MAX_AT_ONCE = 2048, 8
# Threads are not worth starting for fewer multiply-adds in the whole kernel matrix, nor
# for fewer coefficients in all batches.
_MIN_THREADED_WORK, _MIN_THREADED_VALUES = 3e7, 1500
_SHARED_PART = 4  # the classes' own blocks get a quarter of the cache

_MIN_CACHED_COLUMNS = 256  # a smaller cache would only churn
# Beyond this many rows, a cache is slower than recomputing for the linear kernel, which
# has coordinate descent, and for sparse rows of few entries.
_MAX_CHEAPLY_CACHED_ROWS, _EXPENSIVE_SPARSE_ENTRIES = 4096, 32


class KernelCost(NamedTuple):
    """What a kernel value costs. `work` is in multiply-adds.

    A "stored" matrix is read in place, and a "supplied" one through Python.
    """

    origin: Literal["built-in", "stored", "supplied"]
    work: int = 16
    n_entries: int = 0  # non-zeros in a row
    is_expensive: bool = False
    is_linear: bool = False
    is_wide: bool = False  # whether the rows are sparse, in many columns
    is_thread_safe: bool = True

    def is_worth_caching(self, n_rows: int, cache_bytes: int) -> bool:
        """Whether one problem's built-in columns are cached."""
        if self.is_linear and self.is_wide:
            return False  # coordinate descent is faster at any size
        least_bytes = 8 * n_rows * min(n_rows, _MIN_CACHED_COLUMNS)
        if not self.is_expensive or cache_bytes < least_bytes:
            return False
        is_cheap = self.is_linear or self.n_entries < _EXPENSIVE_SPARSE_ENTRIES
        return not is_cheap or n_rows <= _MAX_CHEAPLY_CACHED_ROWS


class Shape(NamedTuple):
    """The rows in each class, the classes of each problem, and what solving takes."""

    counts: np.ndarray
    pairs: np.ndarray
    cost: KernelCost
    cache_bytes: int
    n_Cs: int = 1
    must_screen: bool = False

    @property
    def sizes(self) -> np.ndarray:
        return self.counts[self.pairs].sum(axis=1)


class Batched(NamedTuple):
    """The `pairs` for the compiled batches, and the source of their values.

    The pairs `trials` go first, with computed values. If they take more
    multiply-adds than storing would, `trial_work`, each other pair gets its matrix.
    """

    pairs: np.ndarray
    values: Values = "computed"
    max_threads: int = 1
    trials: np.ndarray = np.zeros(0, np.intp)
    trial_work: np.ndarray = np.zeros(0)


class Plan(NamedTuple):
    """What goes to the batches, and how the problems that they leave are solved.

    If at least `n_at_once` are left, so many run side by side. Otherwise each has all
    threads, if `is_threaded`. `class_bytes` of the cache hold the classes' own blocks.
    """

    batched: Batched
    n_at_once: int
    is_threaded: bool
    class_bytes: int


def plan_fit(shape: Shape) -> Plan:
    """Choose the route of each problem, its kernel values, and its threads."""
    cost, n_rows = shape.cost, int(shape.counts.sum())
    is_small = cost.is_thread_safe and n_rows <= _SMALL_CLASS * len(shape.counts)
    shares = len(shape.pairs) > 1 and cost.is_expensive
    return Plan(
        _plan_batches(shape),
        _MAX_AT_ONCE if is_small else 1,
        n_rows**2 * cost.work >= _MIN_THREADED_WORK,
        shape.cache_bytes // _SHARED_PART if shares else 0,
    )


def _plan_batches(shape: Shape) -> Batched:
    cost, sizes, n_rows = shape.cost, shape.sizes, int(shape.counts.sum())
    nothing = Batched(np.zeros(0, np.intp))
    # Batches do not screen, and a user who names a rule wants its results.
    if len(sizes) == 1 or shape.must_screen:
        return nothing
    has_room = 8 * n_rows**2 <= shape.cache_bytes
    if cost.origin == "supplied":
        is_shared = len(shape.counts) >= _MIN_SHARING_CLASSES and has_room
        if not is_shared or sizes.max() > _MAX_SUPPLIED_ROWS:
            return nothing
    max_threads = len(sizes) if sizes.sum() * shape.n_Cs >= _MIN_THREADED_VALUES else 1
    is_tiny = n_rows <= _TINY_CLASS * len(shape.counts) and has_room
    small = np.flatnonzero(sizes <= _MAX_ROWS)
    if cost.origin != "built-in" or (
        is_tiny and n_rows**2 * cost.work <= _MAX_WHOLE_WORK
    ):
        return Batched(small, "whole", max_threads)
    return _plan_storing(shape, small, max_threads)


def _plan_storing(shape: Shape, small: np.ndarray, max_threads: int) -> Batched:
    """Choose between a matrix for each pair and values computed at each use."""
    counts, cost, sizes = shape.counts, shape.cost, shape.sizes[small]
    first, second = counts[shape.pairs[small]].T
    work = first * second + (first**2 + second**2) / (len(counts) - 1)
    is_long = cost.is_expensive and not cost.is_wide
    work *= cost.work + (0 if is_long else _STORING_COST)
    # Each thread holds a matrix, beside the classes' own blocks.
    room = shape.cache_bytes // 8 - np.square(counts[counts < _MAX_ROWS]).sum()
    n_matrices = np.minimum(room // sizes**2, max_threads)
    if cost.is_expensive:
        kept = (work <= _MAX_STORED_WORK) & (n_matrices > 0)
        small, sizes, work = small[kept], sizes[kept], work[kept]
        n_matrices = n_matrices[kept]
    if not len(small):
        return Batched(small)
    n_threads, is_few = int(n_matrices.min()), len(small) < _MIN_WORTH_TRIALS
    is_slight = (work <= _MAX_STORED_VALUES * sizes * cost.work).all()
    if n_threads > 0 and (is_slight or is_long or (cost.is_wide and is_few)):
        return Batched(small, "pairs", n_threads)
    is_cheap = not cost.is_wide and (cost.is_linear or cost.work < _MIN_TRIAL_COST)
    if n_threads <= 0 or is_cheap or is_few:
        return Batched(small, "computed", max_threads)
    count = max(_MIN_TRIALS, len(small) // _TRIAL_SHARE)
    tried = np.linspace(0, len(small) - 1, count).astype(np.intp)
    return Batched(small, "computed", n_threads, small[tried], work[tried])
