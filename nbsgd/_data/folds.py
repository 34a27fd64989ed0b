"""Which rows a model learns from, and which it is validated on."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from nbsgd._common.parameters import check_number
from nbsgd._data.dataset import Dataset

N_FOLDS = 5
_ONE_GROUP = "groups holds one group, so none can be held out."


class Fold(NamedTuple):
    """Training rows and held-out rows. Each held-out row stands for `share` rows."""

    train: np.ndarray
    test: np.ndarray
    share: float | np.ndarray = 1.0


def random_folds(data: Dataset, rng: np.random.Generator) -> Iterator[Fold]:
    """Yield up to five stratified folds, with their rows in a random order.

    A class's only row is never held out.
    """
    order = rng.permutation(data.rows)
    codes = data.y[order] if data.schema.n_classes else np.zeros(len(order), np.intp)
    counts = np.bincount(codes)
    # StratifiedKFold wants a row of each class in each fold, so small ones are padded.
    padding = np.arange(len(counts)).repeat(np.maximum(N_FOLDS - counts, 0))
    padded = np.r_[codes, padding]
    for _, test in StratifiedKFold(N_FOLDS).split(padded, padded):
        is_held = np.bincount(test, minlength=len(padded))[: len(order)] > 0
        is_held &= counts[codes] > 1
        if is_held.any():
            yield Fold(order[~is_held], order[is_held])


def random_group_folds(data: Dataset, rng: np.random.Generator) -> Iterator[Fold]:
    """Yield up to five folds of whole groups, with their rows in a random order.

    Groups are dealt out in turn, by the rarest class in each, so as to stratify.
    """
    assert data.groups is not None
    order = rng.permutation(data.rows)
    groups = np.unique(data.groups[order], return_inverse=True)[1]
    if (n_groups := groups.max() + 1) < 2:
        raise ValueError(_ONE_GROUP)
    rarest = np.full(n_groups, data.schema.n_classes)
    if data.schema.n_classes:
        codes = data.y[order]
        np.minimum.at(rarest, groups, np.bincount(codes).argsort().argsort()[codes])
    turns = np.lexsort((rng.random(n_groups), rarest)).argsort()[groups] % N_FOLDS
    for number in range(min(N_FOLDS, n_groups)):
        yield Fold(order[turns != number], order[turns == number])


def user_folds(
    cv: Any, data: Dataset, X: Any, y: Any, keywords: Mapping[str, Any]
) -> list[Fold]:
    """Return the folds of the argument `cv`, less the rows of zero weight.

    A splitter is called once, with X, y and the keywords as the user gave them.
    """
    is_classifier, rows = data.schema.n_classes > 0, np.arange(len(data.y))
    if cv is None or isinstance(cv, int | np.integer):
        n_folds = check_number("cv", cv, low=2, integer=True, optional=True) or N_FOLDS
        rows, splits = data.rows, _split_evenly(n_folds, data)
    else:
        splitter, others = check_cv(cv, y, classifier=is_classifier), dict(keywords)
        splits = splitter.split(X, y, others.pop("groups", None), **others)
    folds, is_present = [], data.all_weights > 0
    for number, split in enumerate(splits):
        try:
            train, test = (rows[part][is_present[rows[part]]] for part in split)
            if not (len(train) and len(test)):
                raise ValueError("It has no training rows or no test rows.")
        except (ValueError, IndexError) as error:
            raise ValueError(f"Fold {number} of cv cannot be used. {error}") from None
        folds.append(Fold(train, test))
    if not folds:
        raise ValueError("cv gave no folds. An iterator of folds serves only one fit.")
    return folds


def _split_evenly(n_folds: int, data: Dataset) -> Iterable[Any]:
    """Split the rows of positive weight. With groups, each fold gets at least one."""
    y, is_classifier = data.select(data.y), data.schema.n_classes > 0
    if data.groups is None:
        return (StratifiedKFold if is_classifier else KFold)(n_folds).split(y, y)
    groups = data.select(data.groups)
    if (n_groups := len(np.unique(groups))) < 2:
        raise ValueError(_ONE_GROUP)
    kind = StratifiedGroupKFold if is_classifier else GroupKFold
    splits = kind(min(n_folds, n_groups)).split(y, y, groups)
    return [(train, test) for train, test in splits if len(test)]
