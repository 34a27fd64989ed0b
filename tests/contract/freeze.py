"""Store small models of this version, with what they give, for every later version.

Run it once for each release, and never change the files of an earlier one. It uses only
public names, as do the tests that read the files.
"""

import copy
import hashlib
import json
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy import sparse

import nbsgd

from frozen_cases import all_cases, data, in_form, later_data
from subjects import WIDTH

FOLDER = Path(__file__).parent / "frozen"
METHODS = (
    *("predict", "predict_proba", "predict_interval"),
    *("score_samples", "transform", "apply"),
)
# A pickle carries the same state as a file, so only these variants get both.
PICKLED = ("frame", "table", "mixed", "renamed", "held", "projecting", "far-rows")
_LARGEST_VALUE = 250  # entries of an attribute that is recorded


def dense(array):
    return array.toarray() if sparse.issparse(array) else np.asarray(array)


def scores(model, X):
    return (getattr(model, "decision_function", None) or model.predict)(X)


def resumed_scores(model, X, later_X, later_y):
    """Return the scores after a few more rows, and after all of them."""
    return [
        scores(model.partial_fit(later_X[rows], later_y[rows]), X)
        for rows in (slice(50), slice(50, None))
    ]


def plain_values(model, names):
    """Return the small arrays and scalars among attributes, and in those of dicts."""
    values = {name: getattr(model, name) for name in names}
    for name in names:
        if isinstance(values[name], dict):
            values |= {f"{name}/{key}": each for key, each in values[name].items()}
    kinds = np.ndarray | np.generic | int | float | str
    return {
        name: dense(value).tolist()
        for name, value in values.items()
        if (isinstance(value, kinds) or sparse.issparse(value))
        and np.prod(np.shape(value)) <= _LARGEST_VALUE
    }


def record(name, model, rows, later_y):
    """Return a model's inputs and outputs, as entries of expected.npz."""
    X = in_form(name, rows)
    public = [key for key in dir(model) if key[0] != "_" and hasattr(model, key)]
    public = [key for key in public if "_request" not in key]
    entries = {"X": rows, "scores": scores(model, X), "attributes": public}
    entries["values"] = json.dumps(plain_values(model, public))
    entries |= {key: dense(getattr(model, key)(X)) for key in METHODS if key in public}
    if "partial_fit" in public and rows.shape[1] == WIDTH:
        later_X = in_form(name, later_data(0)[0])
        entries["later_y"] = later_y
        entries["resumed"] = resumed_scores(copy.deepcopy(model), X, later_X, later_y)
    return {f"{name}.{key}": value for key, value in entries.items()}


def store(case, folder):
    """Write a case's files, and return its entries of expected.npz."""
    variant, model, n_classes, rows, later = case
    name = f"{type(model).__name__}-{n_classes}-{variant}"
    file = folder / f"{name}.npz"
    if hasattr(model, "save") and not hasattr(model, "note_"):
        with suppress(TypeError):  # it holds code
            model.save(file)
    if variant in PICKLED or not file.exists():
        file.with_suffix(".pkl").write_bytes(pickle.dumps(model, protocol=4))
    rows = data(0, 20, seed=1)[0] if rows is None else rows
    later = later_data(n_classes)[1] if later is None else later
    return record(name, model, rows, later)


def checksums(folder):
    return {
        file.name: hashlib.sha256(file.read_bytes()).hexdigest()
        for file in sorted(folder.iterdir())
    }


def pin(folder):
    text = json.dumps({"files": checksums(folder)}, indent=0)
    (FOLDER.with_name("releases") / f"{folder.name}.json").write_text(text + "\n")


def freeze(folder):
    folder.mkdir(parents=True)
    expected = {"later_X": later_data(0)[0]}
    for case in all_cases():
        expected |= store(case, folder)
    np.savez_compressed(folder / "expected.npz", **expected)
    pin(folder)


if __name__ == "__main__":
    freeze(FOLDER / nbsgd.__version__)
