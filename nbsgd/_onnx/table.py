"""The inputs of a self-tuning model's graph, and a sample's values for them."""

from typing import Any

import numpy as np
from scipy import sparse

from nbsgd._data.table.columns import NONE, NUMBER, TEXT, Column, Reading
from nbsgd._data.table.reading import read_table
from nbsgd._onnx.encoding import Input

TEXT_SUFFIX = "_text"  # of the second input of a column of numbers and levels


def column_needing_name(estimator: Any) -> str | None:
    """Name a column that a matrix of numbers cannot stand for, if there is one."""
    for j, reading, _ in estimator._current.columns():
        if reading and (reading.kind, reading.levels) != (NUMBER, NONE):
            return _names(estimator)[j]
    return None


def as_numbers(estimator: Any, sample: Any) -> Any:
    """Return the sample of a model that takes a matrix, reading any text in it."""
    if sparse.issparse(sample) or np.asarray(sample).dtype.kind in "biuf":
        return sample
    return np.hstack([*read_inputs(estimator, sample)[1].values()])


def read_inputs(
    estimator: Any, sample: Any
) -> tuple[list[Input], dict[str, np.ndarray]]:
    """Return the inputs of each column, and the sample as their values."""
    state, names = estimator._current, _names(estimator)
    found = {j: reading for j, reading, _ in state.columns()}
    readings = [found.get(j) or Reading(NUMBER) for j in range(len(names))]
    sample = sample.toarray() if sparse.issparse(sample) else sample
    table = read_table(estimator._check_rows(sample, state), readings)
    inputs, feed = [], {}
    for name, reading, column in zip(names, readings, table.columns, strict=True):
        if column.reading != reading:  # left out, so it may hold anything
            column = _missing(reading, table.shape[0])
        numbers = "" if reading.kind == TEXT else name
        text = "" if numbers else name
        if numbers:
            feed[name] = column.floats.astype(np.float64).reshape(table.shape[0], -1)
        if numbers and reading.levels != NONE:
            text = _unique(name + TEXT_SUFFIX, {*names, *feed})
        if text:
            feed[text] = np.array(column.levels, object)[column.values, None]
        inputs.append(Input(name, numbers, text, column.levels))
    return inputs, feed


def _missing(reading: Reading, n_rows: int) -> Column:
    numbers = np.full((1, reading.length or 1), np.nan)
    return Column("", TEXT, np.zeros(n_rows, int), ("",), numbers)


def _names(estimator: Any) -> list[str]:
    """Return the columns' names, made distinct. One without a name is x0, x1, ..."""
    schema, names = estimator._schema, dict[str, None]()
    given = schema.feature_names
    for j, name in enumerate([""] * schema.n_features if given is None else given):
        names[_unique(str(name) or f"x{j}", names)] = None
    return [*names]


def _unique(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name
