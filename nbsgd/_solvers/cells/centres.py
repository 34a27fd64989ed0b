"""Choose a split: by k-means on a sample or, where that fails, at a median."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import kmeans_plusplus

from nbsgd._common.arrays import used_columns
from nbsgd._common.features import Matrix
from nbsgd._model.split import Split, blocks, rows_per

_ROWS_PER_CENTRE = 256
_FEWEST_ROWS_PER_CENTRE = 16
_SAMPLE_ENTRIES = 1 << 20
_LLOYD_STEPS = 10
# A cluster below this fraction of an even share would make a cell too small to learn.
_SMALLEST_SHARE = 1 / 3
# Projections that differ by less, relative to their size, may differ by rounding alone.
_RESOLUTION = 1e-13


def draw_sample(
    X: Matrix, n_rows: int, n_parts: int, rng: np.random.Generator
) -> np.ndarray:
    """Return sorted indices into a list of X's rows, enough for so many parts."""
    count = min(_ROWS_PER_CENTRE * n_parts, rows_per(_SAMPLE_ENTRIES, X))
    count = min(n_rows, max(count, _FEWEST_ROWS_PER_CENTRE * n_parts))
    return np.sort(rng.choice(n_rows, count, replace=False))


def k_means_split(
    X: Matrix, rows: np.ndarray, n_parts: int, rng: np.random.Generator
) -> Split | None:
    """Split by the nearest of up to `n_parts` centres. None if under two remain."""
    sample, columns = _narrowed(X[rows[draw_sample(X, len(rows), n_parts, rng)]])
    origin = np.zeros(sample.shape[1])
    if isinstance(sample, np.ndarray):
        origin = np.median(sample, axis=0)
        sample = sample - origin
    if not sample.size or not (unit := abs(sample).max()):
        return None
    centres = unit * _k_means(sample / unit, n_parts, int(rng.integers(2**32)))
    # Subtracting one point from all normals keeps the split. This one keeps zeros.
    nearest_zero = np.abs(centres + origin).argmin(axis=0)
    base = centres[nearest_zero, np.arange(centres.shape[1])]
    normals = centres - base
    if not (largest := np.abs(normals).max()):
        return None
    normals /= largest
    offsets = -(normals * (origin + (centres + base) / 2)).sum(axis=1)
    return Split(_all_columns(normals, columns, X), offsets)


def median_split(X: Matrix, rows: np.ndarray, rng: np.random.Generator) -> Split | None:
    """Halve the rows along a random combination of them. None if all are equal.

    Such a direction tells any two rows apart, and favours directions of high variance.
    """
    shares = rng.normal(size=len(rows))
    shares -= shares.mean()
    direction: Any = sum(
        _combine(X[rows[block]], shares[block]) for block in blocks(X, len(rows))
    )
    values = direction.data if sparse.issparse(direction) else direction
    if not values.any():
        return None
    values /= np.abs(values).max()
    if sparse.issparse(direction):
        normals = sparse.vstack([-direction, direction], format="csr")
    else:
        normals = np.vstack([-direction, direction])
    through_zero = Split(normals, np.zeros(2))
    along = np.concatenate(
        [through_zero.scores(X, rows[block])[:, 1] for block in blocks(X, len(rows))]
    )
    along.sort()
    gaps = np.flatnonzero(np.diff(along) > _RESOLUTION * np.abs(along[1:]))
    if not len(gaps):
        return None
    middle = gaps[np.abs(gaps + 1 - len(rows) / 2).argmin()]
    return Split(normals, along[middle : middle + 2].mean() * np.array([1.0, -1.0]))


def _k_means(sample: Any, n_centres: int, seed: int) -> np.ndarray:
    """Run Lloyd's steps, in which a small cluster is dropped along with its rows.

    So outliers neither get a centre nor drag one away.
    """
    centres, _ = kmeans_plusplus(sample, n_centres, random_state=seed)
    fewest = _SMALLEST_SHARE * sample.shape[0] / n_centres
    for _ in range(_LLOYD_STEPS):
        nearest = (sample @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        counts = np.bincount(nearest)
        kept = np.flatnonzero(counts >= fewest)
        centres = ((nearest == kept[:, None]) / counts[kept, None]) @ sample
        if len(kept) < np.count_nonzero(counts):
            sample = sample[counts[nearest] >= fewest]
    return centres


def _narrowed(sample: Matrix) -> tuple[Matrix, np.ndarray | None]:
    """Return a sample in float64; if sparse, only its columns in use, and those."""
    if isinstance(sample, np.ndarray):
        return sample.astype(np.float64, copy=False), None
    used, columns = used_columns(sparse.csr_array(sample, dtype=np.float64))
    # kmeans_plusplus takes no wider indices.
    used.indices, used.indptr = (
        a.astype(np.int32) for a in (used.indices, used.indptr)
    )
    is_small = used.shape[0] * used.shape[1] <= 2 * _SAMPLE_ENTRIES
    return used.toarray() if is_small else used, columns


def _all_columns(normals: np.ndarray, columns: np.ndarray | None, X: Matrix) -> Matrix:
    if columns is None:
        return normals
    used = sparse.csr_array(normals)
    parts = (used.data, columns[used.indices], used.indptr)
    return sparse.csr_array(parts, (len(normals), X.shape[1]))


def _combine(block: Matrix, shares: np.ndarray) -> Matrix:
    """Return ``shares @ block`` as one row, at no cost for a sparse column unused."""
    if isinstance(block, np.ndarray):
        return shares[None] @ block
    values = block.data * shares.repeat(np.diff(block.indptr))
    combined = sparse.csr_array(
        (values, block.indices, [0, block.nnz]), (1, block.shape[1])
    )
    combined.sum_duplicates()
    return combined
