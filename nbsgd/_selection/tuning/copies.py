"""Find copies of a row, and tell them from rows that are equal by chance.

A copy is no new evidence, so copies become one row with their total weight, which no
split can part. Rows that discrete columns make equal are separate observations, and
stay apart. Whole weights are counts, so repeating a row and weighting it are the same.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbsgd._common.cancel import CancelToken
from nbsgd._data.dataset import Dataset
from nbsgd._data.folds import N_FOLDS
from nbsgd._data.table.columns import Table

_CROWDED = 0.25  # distinct rows expected at a point, from which it recurs by chance
_FEW_POINTS = 100  # up to which discrete columns may just depend on each other
_MOST_COUNTED_ROWS = 20_000  # that counts are expanded to
_MOST_SPARSE_COLUMNS = 256  # a wider grid is never crowded


class Merged(NamedTuple):
    """`data` has the rows `origin` of the given ones, and row i became `place[i]`.

    `copied` is the share of the observations that were further copies of a row.
    """

    data: Dataset
    origin: np.ndarray
    place: np.ndarray
    copied: float = 0.0


def merge_copies(data: Dataset, rng: np.random.Generator) -> Merged:
    """Return the same rows for any way of repeating or counting them."""
    first, kind, is_chance = _distinct_rows(data)
    totals = np.bincount(kind, _counts(data))
    copied = float(((totals - totals.min()) * ~is_chance).sum() / totals.sum())
    counts = totals * is_chance
    share = min(1, _MOST_COUNTED_ROWS / max(counts.sum(), 1))
    pieces = np.minimum(counts, np.maximum(N_FOLDS, share * counts)).clip(1).astype(int)
    if len(first) == len(kind) == pieces.sum():
        return Merged(data, first, first, copied)
    source, starts = np.arange(len(first)).repeat(pieces), pieces.cumsum() - pieces
    # The rows keep their order, and further pieces are spread among them.
    positions, is_further = source.astype(float), np.diff(source, prepend=-1) == 0
    positions[is_further] = rng.uniform(0, len(first), is_further.sum())
    order = positions.argsort()
    source, ranks = source[order], kind.argsort(kind="stable").argsort()
    weight, sample_weight = (
        (np.bincount(kind, each) / pieces)[source]
        for each in (data.weight, data.sample_weight)
    )
    merged = data.take(first[source])._replace(
        weight=weight, sample_weight=sample_weight
    )
    place = order.argsort()[starts[kind] + ranks % pieces[kind]]
    return Merged(merged, first[source], place, copied)


def first_copies(data: Dataset) -> np.ndarray:
    """Return for each row the first that it is a copy of, or else itself."""
    first, kind, is_chance = _distinct_rows(data)
    return np.where(is_chance[kind], np.arange(len(kind)), first[kind])


def row_keys(table: Table) -> np.ndarray:
    """Return a 64-bit hash of each row, which holds within this process."""
    if (matrix := table.matrix) is not None:
        entries = _mix(_mix(_bits(matrix.indices)) + _bits(matrix.data))
        sums = np.r_[np.uint64(0), (entries * (matrix.data != 0)).cumsum()]
        return np.diff(sums[matrix.indptr])
    keys, token = np.zeros(table.shape[0], np.uint64), CancelToken()
    for values, levels in _columns(table):
        token.check()
        if levels:
            hashes = np.array([hash(level) for level in levels], np.int64)
            keys = _mix(keys + hashes.view(np.uint64)[values])
        else:
            keys = _mix(keys + _bits(values))
    return keys


def _distinct_rows(data: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct rows, each row's among them, and which recur by chance."""
    rows, total = np.arange(len(data.y)), _counts(data).sum()
    # One column of measurements often shows that no two rows are equal.
    probe = Table(data.X.columns[-1:], data.X.matrix)
    if total == len(rows) and np.diff(np.sort(row_keys(probe))).all():
        return rows, rows, np.zeros(len(rows), bool)
    points = row_keys(data.X)
    keys = _mix(points + _bits(data.y))
    if data.groups is not None:
        keys = _mix(keys + _bits(data.groups))
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    first, kind = np.sort(first), first.argsort().argsort()[kind]
    if total == len(first):
        return first, kind, np.zeros(len(first), bool)
    return first, kind, _recur_by_chance(data.take(first), points[first], total)


def _recur_by_chance(distinct: Dataset, points: np.ndarray, total: float) -> np.ndarray:
    """Judge by the distinct rows alone, which copying does not change."""
    n_rows, n_classes = len(points), distinct.schema.n_classes
    if n_rows <= max(N_FOLDS, n_classes):  # nothing else could be held out
        return np.ones(n_rows, bool)
    # The distinct rows expected at each point, if the columns were independent.
    expected, is_discrete = np.zeros(n_rows), False
    if distinct.X.matrix is None or distinct.X.shape[1] <= _MOST_SPARSE_COLUMNS:
        expected, is_discrete = np.full(n_rows, float(n_rows)), True
        for values, levels in _columns(distinct.X):
            is_whole = not (values % 1 > 0).any()
            is_discrete &= is_whole
            # A measurement that only this row has does not show that it can recur.
            is_code = bool(levels) or (is_whole and n_classes > 0)
            expected *= (_frequencies(values) - (not is_code)) / n_rows
    is_small = is_discrete and len(np.unique(points)) <= min(_FEW_POINTS, total / 10)
    # A point with several targets does recur. Its target must be able to as well.
    at_point = _frequencies(points)
    alike = 1 if n_classes else (_frequencies(distinct.y) - 1) / n_rows
    return np.where(
        at_point > 1, at_point * alike >= _CROWDED, is_small | (expected >= _CROWDED)
    )


def _counts(data: Dataset) -> np.ndarray:
    """Return the observations that each row stands for."""
    weight = data.sample_weight
    return np.ones(len(data.y)) if weight is None or (weight % 1).any() else weight


def _columns(table: Table) -> Iterator[tuple[np.ndarray, tuple[str, ...]]]:
    """Yield each column's numbers, or its codes and levels."""
    if table.matrix is not None:
        matrix = table.matrix.tocsc()
        yield from ((matrix[:, [j]].toarray()[:, 0], ()) for j in range(table.shape[1]))
    for column in table.columns:
        cells = column.values if column.levels else column.floats
        for values in cells.reshape(table.shape[0], -1).T:
            yield values, column.levels


def _frequencies(values: np.ndarray) -> np.ndarray:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[codes]


def _bits(values: np.ndarray) -> np.ndarray:
    """Return integers that are equal where the numbers are, or both are missing."""
    numbers = np.add(values, 0.0, dtype=np.float64)  # which turns -0 into 0
    numbers[np.isnan(numbers)] = np.nan
    return numbers.view(np.uint64)


def _mix(keys: np.ndarray) -> np.ndarray:
    """Scramble integers one to one, by the finaliser of SplitMix64."""
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> 31)
