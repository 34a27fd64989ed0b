"""The rows that a self-tuning fit learns from, and which of them are held out."""

from typing import Any, NamedTuple

import numpy as np

from nbsgd._data.dataset import Dataset
from nbsgd._data.folds import Fold, user_folds
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.tuning.copies import first_copies, merge_copies
from nbsgd._selection.tuning.folds import draw_folds
from nbsgd._selection.tuning.settings import TuningSettings

_ENTRIES_PER_SECOND = 1.5e6  # of X that can be encoded, for each second of max_time
# The same for a further fold, where the square of the classes counts in part.
_FOLD_ENTRIES_PER_SECOND, _PAIR_ENTRIES = 2e5, 0.1
_FEWEST_ROWS = 500
_RECURRING = 0.05  # the share of copies from which it pays to recall rows


class TuningRows(NamedTuple):
    """`data` has the user's rows `origin`. Their row i is at `place[i]`, or -1.

    Rows with the same number in `parts` are left out together, by the metric and by
    the target means. None leaves them out one by one. With `recurs`, new rows may well
    be copies of these.
    """

    data: Dataset
    origin: np.ndarray
    place: np.ndarray
    folds: list[Fold]
    parts: np.ndarray | None
    recurs: bool = False


def arrange_rows(
    given: Dataset, settings: TuningSettings, rng: np.random.Generator
) -> TuningRows:
    """Merge copies unless the user's splits tell them apart, and make the folds."""
    cv, X, y = settings.cv, settings.given.X, settings.given.y
    has_splits = not (cv is None or isinstance(cv, int | np.integer))
    data = given._replace(groups=_group_codes(given))
    origin = np.arange(len(data.y))
    rows = TuningRows(data, origin, origin, [], None)
    if has_splits:
        folds = user_folds(cv, given, X, y, {"groups": given.groups})
        rows = rows._replace(folds=folds)
    rows = _keep(rows, data.rows)
    if not has_splits:
        data, origin, place, copied = merge_copies(rows.data, rng)
        place = np.r_[place, -1][rows.place]
        recurs = copied >= _RECURRING and data.groups is None
        rows = TuningRows(data, rows.origin[origin], place, [], None, recurs)
    if settings.max_time is not None:
        rows = _keep(rows, _affordable(rows.data, settings.max_time, rng))
    data = rows.data
    if cv is None:
        folds = _testing_known_classes(
            draw_folds(Targets(data), settings.plan, rng), data
        )
        if settings.max_time is not None:
            work = data.n_rows * (
                _width(data) + _PAIR_ENTRIES * data.schema.n_classes**2
            )
            del folds[1 + int(_FOLD_ENTRIES_PER_SECOND * settings.max_time / work) :]
        return rows._replace(folds=folds, parts=data.groups)
    folds = rows.folds if has_splits else user_folds(cv, data, X, y, {})
    if not folds:
        raise ValueError("max_time leaves too few rows for any fold of cv. Raise it.")
    parts = _parts_of(folds, data) if data.groups is None else data.groups
    folds = [Fold(rng.permutation(train), test) for train, test, _ in folds]
    return rows._replace(folds=_testing_known_classes(folds, data), parts=parts)


def _testing_known_classes(folds: list[Fold], data: Dataset) -> list[Fold]:
    """Hold out only rows of the classes that their fold learns to tell apart.

    Any model gets the others wrong, which would flatten the probabilities of all.
    """
    if not data.schema.n_classes:
        return folds
    kept = []
    for train, test, _ in folds:
        known = np.unique(data.y[train])
        if len(known) > 1 and (is_known := np.isin(data.y[test], known)).any():
            kept.append(Fold(train, test[is_known]))
    if not kept:
        raise ValueError(
            "No fold trains on two classes and holds out rows of one of them. Pass a "
            "cv that shuffles or stratifies, or groups that do not follow the classes."
        )
    return kept


def _group_codes(data: Dataset) -> np.ndarray | None:
    """Number the groups, which may be of any type."""
    if data.groups is None:
        return None
    codes: dict[Any, int] = {}
    try:
        groups = data.groups.reshape(len(data.y)).tolist()
        numbers = [codes.setdefault(group, len(codes)) for group in groups]
        if all(group is not None and group == group for group in codes):
            return np.array(numbers)
    except (TypeError, ValueError):  # pandas' NA, or several values for a row
        pass
    raise ValueError("groups must hold one number or name for each row, none missing.")


def _keep(rows: TuningRows, kept: np.ndarray) -> TuningRows:
    if len(kept) == len(rows.origin):
        return rows
    new = np.full(len(rows.origin) + 1, -1)
    new[kept] = np.arange(len(kept))
    splits = ([new[part][new[part] >= 0] for part in fold[:2]] for fold in rows.folds)
    folds = [Fold(train, test) for train, test in splits if len(train) and len(test)]
    data = rows.data.take(kept)
    return TuningRows(
        data, rows.origin[kept], new[rows.place], folds, None, rows.recurs
    )


def _affordable(data: Dataset, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Return the rows that there is time for."""
    most = int(_ENTRIES_PER_SECOND * seconds / _width(data))
    order = Targets(data).stratified_order(rng)
    return np.sort(order[: max(most, _FEWEST_ROWS, 2 * data.schema.n_classes)])


def _width(data: Dataset) -> float:
    """Return a row's entries, and as many more as its fixed costs are worth."""
    table = data.X
    return 10 + (
        table.shape[1] if table.matrix is None else table.matrix.nnz / data.n_rows
    )


def _parts_of(folds: list[Fold], data: Dataset) -> np.ndarray:
    """Join the rows that a fold tests together, and the copies of a row."""
    parts = len(folds) + np.arange(len(data.y))
    for number, fold in enumerate(folds):
        parts[fold.test] = number
    return parts[first_copies(data)]
