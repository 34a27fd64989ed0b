"""Rows on which to compare a graph with its model: the sample's, and rows beyond it.

A feed holds an array for each input of the graph. A column is an input's name and an
index into it.
"""

from collections.abc import Iterator
from numbers import Number
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from onnx import ValueInfoProto, helper
from scipy import sparse

from nbsgd._onnx.pipeline import element_type, takes_named_columns

Feed: TypeAlias = dict[str, np.ndarray]

_MOST_VALUES = 1 << 20  # in a batch
MOST_ROWS = 1000
_DRAWN_ROWS = 32
_MOST_GROUPS = 128  # of an input's columns, since each costs a prediction


class Probes:
    """Makes batches of rows that the model accepts, in the types of the inputs."""

    def __init__(
        self, model: Any, steps: list[Any], inputs: list[ValueInfoProto], sample: Any
    ) -> None:
        self._model, self._steps = model, steps
        self._backend = None
        if takes_named_columns(steps):
            self._backend = nw.get_native_namespace(nw.from_native(sample))
            tables = [np.asarray(sample[each.name])[:, None] for each in inputs]
        else:
            tables = [sample if sparse.issparse(sample) else np.asarray(sample)]
        self._is_flat = tables[0].ndim == 1  # documents
        tables = [each[:, None] if self._is_flat else each for each in tables]
        n_rows, width = tables[0].shape[0], sum(each.shape[1] for each in tables)
        self._most_rows = min(max(_MOST_VALUES // width, 2), MOST_ROWS)
        rows = np.linspace(0, n_rows - 1, min(n_rows, self._most_rows)).astype(int)
        self._sample = {
            each.name: _as_input(table[rows], each)
            for each, table in zip(inputs, tables, strict=True)
        }

    def cases(self) -> Iterator[tuple[Feed, Any]]:
        """Yield each batch as the graph takes it, and as the model does."""
        for feed in self._batches():
            yield self._for_graph(feed), self._for_model(feed)

    def _for_graph(self, feed: Feed) -> Feed:
        return {name: v[:, 0] if self._is_flat else v for name, v in feed.items()}

    def _for_model(self, feed: Feed) -> Any:
        if self._backend is None:
            return self._for_graph(feed)["X"]
        columns = {name: values[:, 0] for name, values in feed.items()}
        return nw.from_dict(columns, backend=self._backend).to_native()

    def columns_without_nan(self) -> dict[str, np.ndarray]:
        """Return the columns of each input in which the model refuses NaN."""
        row = self._repeated(1)
        wanted = {name: _missing(values) for name, values in row.items()}
        accepted = self._accepted(row, wanted)
        return {
            name: np.flatnonzero(~np.isnan(values[0]))
            for name, values in accepted.items()
            if values.dtype.kind == "f"
        }

    def _batches(self) -> Iterator[Feed]:
        """Yield the sample together with each kind of change to it."""
        for rows, wanted in self._changes():
            changed = self._accepted(rows, wanted)
            yield {name: np.vstack([rows[name], changed[name]]) for name in rows}

    def _changes(self) -> Iterator[tuple[Feed, Feed]]:
        rng = np.random.default_rng(0)

        def noise(values: np.ndarray) -> np.ndarray:
            return rng.standard_normal(values.shape)

        def some(values: np.ndarray) -> np.ndarray:
            return rng.random(values.shape) < 0.5

        # One row says little of the columns' ranges, so many scales are tried.
        changes = [
            lambda x: x * np.exp(noise(x) / 10),
            lambda x: x * np.exp(3 * noise(x)),
            lambda x: x * noise(x),
            lambda x: x + noise(x),
            lambda x: x + 1e3 * noise(x),
            lambda x: (1 + np.abs(x)) * 1e6 * noise(x),
            lambda x: x * some(x),
            lambda x: 0 * x,
        ]
        for change in changes:
            n_rows = len(next(iter(self._sample.values()))) * (change is changes[0])
            rows = self._repeated(max(n_rows, _DRAWN_ROWS))
            yield rows, {name: _changed(x, change) for name, x in rows.items()}
        yield rows, {n: np.where(some(x), _missing(x), x) for n, x in rows.items()}
        for categories in _categories(self._steps):
            rows = self._repeated(len(categories))
            yield rows, {name: _recoded(x, categories) for name, x in rows.items()}

    def _repeated(self, n_rows: int) -> Feed:
        rows = np.arange(min(n_rows, self._most_rows))
        return {name: x[rows % len(x)] for name, x in self._sample.items()}

    def _accepted(self, rows: Feed, wanted: Feed) -> Feed:
        """Change the rows in those columns in which the model accepts the change."""
        if self._accepts(wanted):
            return wanted
        for name, values in wanted.items():
            indices = np.flatnonzero((values != rows[name]).any(axis=0))
            for group in filter(len, np.array_split(indices, _MOST_GROUPS)):
                trial = rows | {name: rows[name].copy()}
                trial[name][:, group] = values[:, group]
                if self._accepts(trial):
                    rows = trial
        return rows

    def _accepts(self, feed: Feed) -> bool:
        try:
            self._model.predict(self._for_model(feed))
        except ValueError:
            return False
        return True


def _as_input(values: Any, tensor: ValueInfoProto) -> np.ndarray:
    values = values.toarray() if sparse.issparse(values) else values
    dtype = helper.tensor_dtype_to_np_dtype(element_type(tensor))
    if values.dtype == object and dtype.kind == "f":  # None, or an unused date
        values = np.where(np.vectorize(isinstance)(values, Number), values, np.nan)
    return values.astype(dtype)


def _changed(values: np.ndarray, change: Any) -> np.ndarray:
    """Change numbers, within what their type can hold."""
    if values.dtype == object:
        return values
    numbers = change(np.nan_to_num(values.astype(np.float64)))
    if values.dtype.kind == "b":
        return numbers > 0.5
    if values.dtype.kind in "iu":
        limits = np.iinfo(values.dtype)
        numbers = numbers.round().clip(limits.min, min(limits.max, 2**62))
    return numbers.astype(values.dtype)


def _missing(values: np.ndarray) -> np.ndarray:
    """Put NaN for floats, and a category that no encoder knows for text."""
    fill = {"f": np.nan, "O": "unseen category"}.get(values.dtype.kind)
    return values if fill is None else np.full_like(values, fill)


def _recoded(values: np.ndarray, categories: list[Any]) -> np.ndarray:
    """Put the categories in turn into the columns that hold one of them."""
    indices = [i for i, column in enumerate(values.T) if set(column) & set(categories)]
    recoded = values.copy()
    if indices:
        chosen = np.linspace(0, len(categories) - 1, len(values)).astype(int)
        recoded[:, indices] = np.array(categories, object)[chosen, None]
    return recoded


def _categories(steps: list[Any]) -> Iterator[list[Any]]:
    """Yield the categories of each column that an encoder among the steps knows."""
    for step in steps:
        for categories in getattr(step, "categories_", []):
            if known := [c for c in categories.tolist() if c is not None and c == c]:
                yield known
        for attribute in ("steps", "transformers_", "transformer_list"):
            yield from _categories([part[1] for part in getattr(step, attribute, [])])
