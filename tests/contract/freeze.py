"""Save small models of this version, which every later version must open.

Run it once for each release, and never change the files of an earlier one.
"""

import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import nbsgd

from signatures import public_signatures
from subjects import BUDGETED, ESTIMATORS, PATH, Subject

FOLDER = Path(__file__).parent / "frozen"
COLUMNS = list("abcde")


def raw_table(X):
    """Turn rows into a table with gaps, text and dates."""
    table = pd.DataFrame(X, columns=COLUMNS)
    return table.assign(
        b=table.b.where(table.e < 1),
        c=np.where(table.c > 0, "up", "down"),
        d=pd.Timestamp("2020-01-01") + pd.to_timedelta(table.d * 64, unit="D"),
    )


def frozen_rows(expected, name):
    """Return the rows that a frozen model was scored on, in the form it expects."""
    X, y = expected["X"], expected[f"{name}.y"]
    if name.endswith("table"):
        return raw_table(X), y
    return (pd.DataFrame(X, columns=COLUMNS) if name.endswith("frame") else X), y


def labelled(subject, y):
    return np.array(["ant", "bee", "cow"])[y] if subject.n_classes else y


def fitted_models():
    """Yield models that between them hold every kind of state."""
    for subject in ESTIMATORS:
        X, y = subject.data(40)
        small = {"budget": 12} if subject.is_budgeted else {}
        small |= {"cell_size": 8} if subject.is_local else {}
        frame = pd.DataFrame(X, columns=COLUMNS)
        yield subject, "frame", subject.fit(frame, labelled(subject, y), **small)
    for subject in ESTIMATORS[2:5]:
        X, y = subject.data(40)
        model = subject.fit(sparse.csr_array(X), labelled(subject, y), kernel="linear")
        yield subject, "sparse", model
    rules = [("auto", 20), (12, 300), (12, 3000)]
    for subject, (budget, n_rows) in zip(BUDGETED, rules, strict=True):
        X, y = subject.data(n_rows)
        y = labelled(subject, y)
        extra = {"classes": np.unique(y)} if subject.n_classes else {}
        maintenance = "project" if subject.n_classes == 3 else "auto"
        model = subject.make(budget=budget, maintenance=maintenance)
        yield subject, "stream", model.partial_fit(X, y, **extra)
    yield from _later_kinds()
    yield PATH, "dense", PATH.fit(*PATH.data(40)).path_


def _later_kinds():
    X, y = BUDGETED[0].data(1500)
    y = labelled(BUDGETED[0], y)
    model = BUDGETED[0].fit(X[:300], y[:300], budget=12)
    yield BUDGETED[0], "continued", model.partial_fit(X[300:], y[300:])
    X, _ = PATH.data(40)
    yield Subject("OneClassSVM", 2), "dense", nbsgd.svm.OneClassSVM().fit(X)
    for subject in (Subject("AutoSVC", 3), Subject("AutoSVR", 0)):
        X, y = subject.data(60)
        yield subject, "table", subject.fit(raw_table(X), labelled(subject, y))


def freeze(folder):
    folder.mkdir(parents=True)
    expected = {"X": PATH.data(20)[0]}
    for subject, variant, model in fitted_models():
        name = f"{subject}-{variant}"
        if hasattr(model, "save"):
            model.save(folder / f"{name}.npz")
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(model, protocol=4))
        expected[f"{name}.y"] = labelled(subject, subject.data(20)[1])
        X, _ = frozen_rows(expected, name)
        expected[f"{name}.scores"] = subject.scores(model, X)
        public = [key for key in dir(model) if key[0] != "_" and hasattr(model, key)]
        expected[f"{name}.attributes"] = [
            key for key in public if "_request" not in key
        ]
    np.savez_compressed(folder / "expected.npz", **expected)


def pin(folder):
    """Note the release's signatures, and the checksums of its files."""
    files = {
        file.name: hashlib.sha256(file.read_bytes()).hexdigest()
        for file in sorted(folder.iterdir())
    }
    text = json.dumps({"signatures": public_signatures(), "files": files}, indent=0)
    (FOLDER.with_name("releases") / f"{folder.name}.json").write_text(text + "\n")


if __name__ == "__main__":
    freeze(FOLDER / nbsgd.__version__)
    pin(FOLDER / nbsgd.__version__)
