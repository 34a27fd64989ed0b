"""Choose gamma from the columns' moments, and warn of columns that spoil a kernel."""

import math
from typing import Any

import numpy as np

from nbsgd._common.arrays import renumber
from nbsgd._common.features import Matrix
from nbsgd._common.warning import warn_caller
from nbsgd._kernel.moments import Moments, column_moments
from nbsgd._kernel.spec import RADIAL_KERNELS

_BLOCK = 1 << 22  # entries counted between two chances for Ctrl-C
_SPREAD_RATIO = 1000
_OFFSET_RATIO = 300
_SCALE_RATIO = 10
_RARE_SHARE = 0.01
_SHOWN = 5  # columns in a message


class ColumnWarning(UserWarning):
    """The columns of X spoil the kernel."""


def default_rule(kernel: Any) -> str:
    """A radial kernel ignores the columns' means, so its gamma must too."""
    return "variance" if kernel in RADIAL_KERNELS else "scale"


def gamma_from_moments(gamma: float | str, moments: Moments) -> float:
    """Apply a rule for gamma. Constant data, for which none is defined, gets 1."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / moments.width
    spread = float(moments.variance.sum())
    if gamma == "scale":
        spread += moments.spread_of_means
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
        return 1.0  # unused: the user supplies the kernel values
    weight = moment_weights(gamma, weight)
    moments = column_moments(X, weight)
    if warn and (
        advice := advise(gamma, kernel_name, X, weight, moments, feature_names)
    ):
        warn_caller(advice, ColumnWarning)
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
    if kernel_name == "poly":
        return _advise_on_offsets(moments, names)
    uses_scale = gamma == "scale" and kernel_name != "linear"
    return _advise_on_scale(moments, names) if uses_scale else None


def _advise_on_spreads(
    X: Matrix, weight: np.ndarray | None, moments: Moments, names: np.ndarray | None
) -> str | None:
    spread = np.sqrt(moments.variance)
    if not spread.any():
        first = np.arange(min(moments.width, _SHOWN))
        listed = _list_columns(first, names, moments.width)
        return (
            f"All columns of X ({listed}) are "
            "constant, so the model can only predict one value. Add features that vary."
        )
    narrow = (spread > 0) & (spread * _SPREAD_RATIO < spread.max())
    if narrow.any():
        # A rare word or category has a small deviation at any scale.
        rows = np.ones(X.shape[0], bool) if weight is None else weight > 0
        narrow &= _count_nonzero(X, rows, moments.columns) > max(
            1, _RARE_SHARE * rows.sum()
        )
    if not narrow.any():
        return None
    wide = np.flatnonzero(spread > _SPREAD_RATIO * spread[narrow].min())
    wide = wide[np.argsort(-spread[wide], kind="stable")]
    wide_ones = _list_columns(moments.columns[wide], names)
    narrow_ones = _list_columns(moments.columns[narrow], names)
    return (
        f"The spread of X's {wide_ones} is over {_SPREAD_RATIO} times that of "
        f"{narrow_ones}, which the kernel will all but ignore. Scale the columns "
        "first, for example with StandardScaler."
    )


def _advise_on_scale(moments: Moments, names: np.ndarray | None) -> str | None:
    ratio = 1 + moments.spread_of_means / float(moments.variance.sum())
    if ratio <= _SCALE_RATIO:
        return None
    is_mostly_zero = 2 * len(moments.columns) < moments.width
    distance = np.abs(moments.mean - (0 if is_mostly_zero else np.median(moments.mean)))
    far = moments.columns[distance >= distance.max() / 2]
    return (
        f"gamma='scale' is {ratio:.3g} times smaller than the columns' spread calls "
        f"for, because the mean of X's {_list_columns(far, names)} is far from the "
        "others. Use gamma='variance', or centre the columns with StandardScaler."
    )


def _advise_on_offsets(moments: Moments, names: np.ndarray | None) -> str | None:
    typical = math.sqrt(np.median(moments.variance[moments.variance > 0]))
    far = moments.columns[np.abs(moments.mean) > _OFFSET_RATIO * typical]
    if len(far) == 0:
        return None
    return (
        f"The mean of X's {_list_columns(far, names)} is over {_OFFSET_RATIO} times "
        "the typical spread, which the polynomial kernel may then fail to resolve. "
        "Centre the columns first, for example with StandardScaler."
    )


def _count_nonzero(X: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Count each column's non-zero entries in the rows of a mask."""
    counts = np.zeros(len(columns), np.int64)
    step = max(1, _BLOCK * X.shape[0] // (4 * max(X.size, 1)))
    for start in range(0, X.shape[0], step):
        block = slice(start, start + step)
        if isinstance(X, np.ndarray):
            counts += np.count_nonzero(X[block][rows[block]], axis=0)[columns]
            continue
        edges = X.indptr[start : start + step + 1]
        entries = slice(edges[0], edges[-1])
        counted = rows[block].repeat(np.diff(edges)) & (X.data[entries] != 0)
        # With each column listed once more, the new indices are those in `columns`.
        listed = np.concatenate([columns, X.indices[entries][counted]])
        counts += np.bincount(renumber(listed, X.shape[1])[1]) - 1
    return counts


def _list_columns(columns: np.ndarray, names: np.ndarray | None, count: int = 0) -> str:
    """Name the first few of `count` columns; by default, of those given."""
    count = count or len(columns)
    shown = columns[:_SHOWN] if names is None else names[columns[:_SHOWN]]
    more = f" and {count - _SHOWN} more" if count > _SHOWN else ""
    noun = "column" if count == 1 else "columns"
    return f"{noun} {', '.join(map(repr, shown.tolist()))}{more}"
