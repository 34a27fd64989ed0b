"""Agree on the classes and their weights, and encode each partition's labels."""

from functools import partial
from typing import Any

import numpy as np

from nbsgd._cluster.partitions import Partitions
from nbsgd._common.validation import encode_known_labels, encode_weighted_labels
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Schema


def encode_partitions(
    partitions: Partitions, schema: Schema, classes: Any, class_weight: Any
) -> Schema:
    """Find the classes, or keep to checked ones, and return the schema with them."""
    found = [part for part in partitions.gather(_label_totals) if len(part[0])]
    labels, totals = map(np.concatenate, zip(*found, strict=True))
    known, _, _, weights = encode_weighted_labels(labels, classes, totals, class_weight)
    schema = schema._replace(classes=known, class_weight=weights)
    partitions.update(partial(_encode, schema))
    return schema


def _label_totals(data: Dataset, number: int) -> tuple[np.ndarray, np.ndarray]:
    labels, codes = np.unique(data.y, return_inverse=True)
    return labels, np.bincount(codes, data.weight).astype(np.float64)


def _encode(schema: Schema, data: Dataset) -> Dataset:
    """A row whose label is not a class of positive weight gets no weight."""
    if len(data.y) == 0:
        return data._replace(y=np.empty(0, np.intp), schema=schema)
    per_class = np.asarray(schema.class_weight)
    counts = np.isin(data.y, schema.labels[per_class > 0])
    weight = counts * data.all_weights
    codes = encode_known_labels(data.y, schema.labels, weight)
    data = data._replace(y=codes, schema=schema)
    if counts.all() and (per_class == 1).all():
        return data
    return data.with_sample_weight(weight)
