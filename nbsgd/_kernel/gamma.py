"""Choose gamma from the columns' moments, and warn of columns that spoil a kernel."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._common.warning import warn_caller
from nbsgd._core.base.scan import add_dense_moments, add_sparse_moments

_BLOCK = 1 << 22  # entries summed between two chances for Ctrl-C
_SPREAD_RATIO = 1000
_OFFSET_RATIO = 300
_SCALE_RATIO = 10
_RARE_SHARE = 0.01


class Moments(NamedTuple):
    """The weighted mean and variance of each column."""

    mean: np.ndarray
    variance: np.ndarray


def column_moments(X: Matrix, weight: np.ndarray | None = None) -> Moments:
    """Sum the moments in one float64 pass. Some row must have a positive weight."""
    n_rows, width = X.shape
    weight = np.ones(n_rows) if weight is None else weight / weight.max()
    # Measuring from one of the rows avoids cancellation far from zero, and gives a
    # constant column a variance of exactly 0.
    first = int(weight.argmax())
    sums, squares = np.zeros(width), np.zeros(width)
    if isinstance(X, np.ndarray):
        origin, total = X[first].astype(np.float64), float(weight.sum())
        step = max(1, _BLOCK // width)
        for start in range(0, n_rows, step):
            rows = slice(start, start + step)
            add_dense_moments(X[rows], weight[rows], origin, sums, squares)
    else:
        origin, stored = np.zeros(width), np.zeros(width)
        entries = slice(X.indptr[first], X.indptr[first + 1])
        origin[X.indices[entries]] = X.data[entries]
        total = add_sparse_moments(
            X.data, X.indices, X.indptr, weight, origin, sums, squares, stored
        )
        sums -= (total - stored) * origin
        squares += (total - stored) * origin**2
    offset = sums / total
    return Moments(origin + offset, np.maximum(squares / total - offset**2, 0))


def pool_moments(parts: list[Moments], weights: list[float]) -> Moments:
    """Join the moments of several sets of rows, given their total weights."""
    means, variances = np.array(parts).swapaxes(0, 1)
    offsets = means - means[0]
    offset = np.average(offsets, 0, weights)
    variance = np.average(variances + (offsets - offset) ** 2, 0, weights)
    return Moments(means[0] + offset, variance)


def gamma_from_moments(gamma: float | str, moments: Moments) -> float:
    """Apply a rule for gamma. Constant data, for which none is defined, gets 1."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / len(moments.mean)
    spread = float(moments.variance.sum())
    if gamma == "scale":
        spread += _spread_of_means(moments)
    if spread > 0 and math.isinf(1 / spread):
        raise ValueError(
            f"gamma={gamma!r} overflows because X varies so little. Scale X up."
        )
    return 1 / spread if spread > 0 else 1.0


def resolve_gamma(
    gamma: float | str,
    X: Matrix,
    weight: np.ndarray | None,
    kernel_name: Any,
    *,
    warn: bool = True,
    feature_names: np.ndarray | None = None,
) -> float:
    """Return gamma as a number, and warn once if the columns will spoil the kernel.

    Rows of zero weight are absent. Beyond that "scale" ignores weights, as SVC does.
    """
    built_in = isinstance(kernel_name, str) and kernel_name != "precomputed"
    if not isinstance(gamma, str) and not (built_in and warn):
        return float(gamma)
    if not built_in:
        return 1.0  # unused: the caller supplies the kernel values
    weight = moment_weights(gamma, weight)
    moments = column_moments(X, weight)
    if warn and (
        advice := advise(gamma, kernel_name, X, weight, moments, feature_names)
    ):
        warn_caller(advice)
    return gamma_from_moments(gamma, moments)


def moment_weights(gamma: float | str, weight: np.ndarray | None) -> np.ndarray | None:
    """Return the weights that count for this rule."""
    return np.sign(weight) if gamma == "scale" and weight is not None else weight


def advise(
    gamma: float | str,
    kernel_name: str,
    X: Matrix,
    weight: np.ndarray | None,
    moments: Moments,
    names: np.ndarray | None,
) -> str | None:
    """Say how rows with these moments spoil the kernel. X may be some of them."""
    advice = _advise_on_spreads(X, weight, moments, names)
    if advice:
        return advice
    if kernel_name in ("linear", "poly"):
        return _advise_on_offsets(kernel_name, moments, names)
    return _advise_on_scale(moments, names) if gamma == "scale" else None


def _spread_of_means(moments: Moments) -> float:
    """What n_features * X.var() has beyond the sum of the columns' variances."""
    return len(moments.mean) * float(np.var(moments.mean - moments.mean[0]))


def _advise_on_spreads(
    X: Matrix, weight: np.ndarray | None, moments: Moments, names: np.ndarray | None
) -> str | None:
    spread = np.sqrt(moments.variance)
    if not spread.any():
        return (
            f"All columns of X ({_list_columns(np.arange(len(spread)), names)}) are "
            "constant, so the model can only predict one value. Add features that vary."
        )
    narrow = (spread > 0) & (spread * _SPREAD_RATIO < spread.max())
    if narrow.any():
        # A rare word or category has a small deviation at any scale.
        rows = np.ones(X.shape[0], bool) if weight is None else weight > 0
        narrow &= _count_nonzero(X, rows) > max(1, _RARE_SHARE * rows.sum())
    if not narrow.any():
        return None
    wide = np.flatnonzero(spread > _SPREAD_RATIO * spread[narrow].min())
    wide = wide[np.argsort(-spread[wide], kind="stable")]
    return (
        f"The spread of X's {_list_columns(wide, names)} is over {_SPREAD_RATIO} times "
        f"that of {_list_columns(np.flatnonzero(narrow), names)}, which the kernel "
        "will all but ignore. Scale the columns first, for example with StandardScaler."
    )


def _advise_on_scale(moments: Moments, names: np.ndarray | None) -> str | None:
    ratio = 1 + _spread_of_means(moments) / float(moments.variance.sum())
    if ratio <= _SCALE_RATIO:
        return None
    distance = np.abs(moments.mean - np.median(moments.mean))
    far = np.flatnonzero(distance >= distance.max() / 2)
    return (
        f"gamma='scale' is {ratio:.3g} times smaller than the columns' spread calls "
        f"for, because the mean of X's {_list_columns(far, names)} is far from the "
        "others. Use gamma='variance', or centre the columns with StandardScaler."
    )


def _advise_on_offsets(
    kernel_name: str, moments: Moments, names: np.ndarray | None
) -> str | None:
    typical = math.sqrt(np.median(moments.variance[moments.variance > 0]))
    far = np.flatnonzero(np.abs(moments.mean) > _OFFSET_RATIO * typical)
    if len(far) == 0:
        return None
    return (
        f"The mean of X's {_list_columns(far, names)} is over {_OFFSET_RATIO} times "
        f"the typical spread, which the {kernel_name} kernel may then fail to resolve. "
        "Centre the columns first, for example with StandardScaler."
    )


def _count_nonzero(X: Matrix, rows: np.ndarray) -> np.ndarray:
    """Count each column's non-zero entries in the rows of a mask."""
    counts = np.zeros(X.shape[1], np.int64)
    dense = isinstance(X, np.ndarray)
    step = max(1, _BLOCK * X.shape[0] // (4 * X.size))
    for start in range(0, X.shape[0], step):
        block = X[start : start + step][rows[start : start + step]]
        if dense:
            counts += np.count_nonzero(block, axis=0)
        else:
            counts += np.bincount(block.nonzero()[1], minlength=len(counts))
    return counts


def _list_columns(columns: np.ndarray, names: np.ndarray | None) -> str:
    shown = columns[:5] if names is None else names[columns[:5]]
    more = f" and {len(columns) - 5} more" if len(columns) > 5 else ""
    noun = "column" if len(columns) == 1 else "columns"
    return f"{noun} {', '.join(map(repr, shown.tolist()))}{more}"
