"""Agree on the classes and their weights, and turn each partition into a table."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nbsgd._budgeted.classifier import to_targets
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._cluster.partitions import Partitions
from nbsgd._common.validation import (
    TrainingData,
    check_classes,
    encode_known_labels,
    encode_weighted_labels,
)


class Classes(NamedTuple):
    """The sorted labels, and the factor for each one's rows."""

    labels: np.ndarray
    weights: np.ndarray


def agree_on_classes(
    data: Partitions, classes: object, class_weight: object
) -> Classes:
    """Find the classes, or check those that were given, from each label's weight."""
    found = [part for part in data.gather(_weigh_labels) if len(part[0])]
    labels, totals = map(np.concatenate, zip(*found, strict=True))
    given = None if classes is None else check_classes(classes)
    known, _, _, weights = encode_weighted_labels(labels, given, totals, class_weight)
    return Classes(known, weights)


def make_tables(data: Partitions, classes: Classes | None) -> None:
    """Turn each `TrainingData` into a `TrainingRows`. A regression has no classes."""
    data.update(partial(_to_table, classes))


def drop_other_labels(classes: Classes | None, data: TrainingData) -> TrainingData:
    """Give no weight to rows whose label is not a class of positive weight."""
    if classes is None or len(data.y) == 0:
        return data
    counts = np.isin(data.y, classes.labels[classes.weights > 0])
    if counts.all():
        return data
    return data._replace(weight=counts * (1.0 if data.weight is None else data.weight))


def _weigh_labels(data: TrainingData, number: int) -> tuple[np.ndarray, np.ndarray]:
    labels, codes = np.unique(data.y, return_inverse=True)
    return labels, np.bincount(codes, data.weight).astype(np.float64)


def _to_table(classes: Classes | None, data: TrainingData) -> TrainingRows:
    if classes is None or len(data.y) == 0:
        return TrainingRows.of(data.X, np.asarray(data.y, np.float64), data.weight)
    weights = drop_other_labels(classes, data).weight
    codes = encode_known_labels(data.y, classes.labels, weights)
    if (classes.weights != 1).any():
        weights = classes.weights[codes] * (1 if weights is None else weights)
    return TrainingRows.of(data.X, to_targets(codes, classes.labels), weights)
