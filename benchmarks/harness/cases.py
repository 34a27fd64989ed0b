"""The benchmark cases, and how to read them from a folder of data.

A case NAME is either NAME.npz, with X_train, y_train, X_test and y_test (a sparse X as
X_train_data, _indices, _indptr and _shape), or LIBSVM text: NAME for training and
NAME.t for testing, plain or as .gz or .bz2. Without NAME.t a fifth is held out.

A raw table NAME is tables/NAME.csv.gz. Its rows are shuffled, its last fifth is the
test set, and its column "target" is y.
"""

import gzip
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_files
from sklearn.metrics import accuracy_score, r2_score
from sklearn.preprocessing import MinMaxScaler, StandardScaler

_SCALERS = {"standard": StandardScaler, "minmax": MinMaxScaler}
_MIN_DENSITY = 0.1  # LIBSVM text with this fraction of non-zeros is made dense.
_DEBIAN_DATA = Path("/usr/share/datasets")  # dataset-fashion-mnist installs here.


class Case(NamedTuple):
    """A case's scaling, and its customary, untuned RBF settings."""

    scaling: str | None
    C: float
    gamma: float
    is_regression: bool = False


CASES = {
    "a9a": Case(None, 32, 2**-7),
    "ijcnn1": Case(None, 32, 2),
    "cod-rna": Case(None, 32, 2**-3),
    "w8a": Case(None, 8, 2**-5),
    "skin_nonskin": Case("standard", 8, 4),
    "letter": Case(None, 16, 4),
    "usps": Case(None, 8, 2**-5),
    "cadata": Case("standard", 4, 0.5, is_regression=True),
    "casp": Case("standard", 4, 1, is_regression=True),
    "kin40k": Case(None, 8, 0.25, is_regression=True),
    "covtype": Case("minmax", 32, 32),
    "reuters": Case(None, 8, 1),
    "svmguide1": Case("standard", 8, 0.25),
}


@dataclass(frozen=True)
class Dataset:
    """Training and test rows. `settings` holds C and gamma, as keyword arguments."""

    name: str
    is_regression: bool
    settings: dict[str, Any]
    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray

    def score(self, predicted: np.ndarray) -> float:
        """Accuracy or R2 of predictions for the test rows, in percent."""
        metric = r2_score if self.is_regression else accuracy_score
        return 100 * float(metric(self.y_test, predicted))

    def subset(self, n_rows: int, seed: int = 0) -> Self:
        """Keep a random choice of the training rows, in random order."""
        rows = np.random.default_rng(seed).permutation(len(self.y_train))[:n_rows]
        return replace(self, X_train=self.X_train[rows], y_train=self.y_train[rows])

    def dense(self) -> Self:
        """Store the rows densely, which some peers need or prefer."""
        if not sparse.issparse(self.X_train):
            return self
        return replace(
            self, X_train=self.X_train.toarray(), X_test=self.X_test.toarray()
        )


def load_case(folder: Path, name: str, scaled: bool = True) -> Dataset:
    """Read a case, and if `scaled`, scale it by the statistics of its training rows."""
    case, archive = CASES[name], Path(folder, f"{name}.npz")
    parts = _read_npz(archive) if archive.exists() else _read_text(Path(folder), name)
    data = Dataset(name, case.is_regression, {"C": case.C, "gamma": case.gamma}, *parts)
    if not scaled:
        return data
    if case.scaling:
        data = data.dense()
        scale = _SCALERS[case.scaling]().fit(data.X_train).transform
        data = replace(data, X_train=scale(data.X_train), X_test=scale(data.X_test))
    if data.is_regression:
        y = data.y_train.astype(np.float64)
        mean, std = y.mean(), y.std()
        data = replace(
            data, y_train=(y - mean) / std, y_test=(data.y_test - mean) / std
        )
    return data


def load_table(folder: Path, name: str) -> Dataset:
    """Read a raw table. Text columns become categorical, as boosted trees require."""
    X = pd.read_csv(folder / "tables" / f"{name}.csv.gz")
    target = X.pop("target")
    is_regression = target.dtype.kind in "if"
    y = target.to_numpy(float if is_regression else str)
    X = X.astype({key: "category" for key in X if X[key].dtype.kind not in "ifb"})
    n = len(y) * 4 // 5
    return Dataset(name, is_regression, {}, X[:n], y[:n], X[n:], y[n:])


def load_fashion_mnist(folder: Path) -> Dataset | None:
    """Read 20,000 training images and all test images, or say that they are missing."""
    paths = [parent / "fashion-mnist" for parent in (folder, _DEBIAN_DATA)]
    path = next(filter(Path.is_dir, paths), None)
    if path is None:
        print(f"Skipping Fashion-MNIST: it is in neither {paths[0]} nor {paths[1]}.\n")
        return None

    def read(name: str, header_bytes: int) -> np.ndarray:
        content = gzip.decompress((path / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    parts = []
    for name, rows in ("train", slice(20_000)), ("t10k", slice(None)):
        pixels = read(f"{name}-images-idx3", 16).reshape(-1, 28 * 28)[rows]
        labels = read(f"{name}-labels-idx1", 8)[rows]
        parts += [pixels / np.float32(255), labels.astype(np.int32)]
    gamma = 1 / float(parts[0].var(axis=0, dtype=np.float64).sum())
    return Dataset("Fashion-MNIST", False, {"C": 10, "gamma": gamma}, *parts)


def _read_npz(path: Path) -> list[Any]:
    with np.load(path) as arrays:
        keys = ("X_train", "y_train", "X_test", "y_test")
        return [arrays[key] if key in arrays else _to_csr(arrays, key) for key in keys]


def _to_csr(arrays: Mapping[str, np.ndarray], key: str) -> sparse.csr_matrix:
    parts = tuple(arrays[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
    return sparse.csr_matrix(parts, shape=tuple(arrays[f"{key}_shape"]))


def _read_text(folder: Path, name: str) -> list[Any]:
    train, test = _find_text(folder, name), _find_text(folder, f"{name}.t")
    if train is None:
        raise SystemExit(f"{folder} has neither {name}.npz nor the LIBSVM file {name}.")
    paths = [str(path) for path in (train, test) if path]
    parts = load_svmlight_files(paths, dtype=np.float32)
    parts[::2] = [_choose_storage(X, like=parts[0]) for X in parts[::2]]
    if test:
        return parts
    X, y = parts
    order = np.random.RandomState(0).permutation(len(y))
    splits = np.split(order, [int(0.8 * len(y))])
    return [part[rows] for rows in splits for part in (X, y)]


def _find_text(folder: Path, name: str) -> Path | None:
    paths = (folder / f"{name}{suffix}" for suffix in ("", ".gz", ".bz2"))
    return next((path for path in paths if path.is_file()), None)


def _choose_storage(X: Any, like: Any) -> Any:
    if like.nnz >= _MIN_DENSITY * like.shape[0] * like.shape[1]:
        return X.toarray()
    # The constructor casts the indices to int32, which SVC requires.
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)
