"""The exact solver on wide rows, many classes and unscaled columns, and its limits."""

import gzip
import io
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer, load_wine, make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from nbsgd import ScreenedSVC, ScreenedSVCCV, ScreenedSVR, svm_path

from harness import Case, Dataset, Run, main, print_table, timed

# Debian's package dataset-fashion-mnist puts the files here.
FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def wide_rows(run: Run) -> None:
    """Images, embeddings and text, beside intelex."""
    rows = []
    for data, wanted in _wide_cases(run):
        name = data.case.name
        ours = run.measure("ScreenedSVC", ScreenedSVC(**data.settings), data)
        peer = run.peer("intelex", data)
        rows.append([name, ours.fit_time, peer.fit_time, ours.score, peer.score])
        run.target(f"{name}: times intelex", peer.fit_time / ours.fit_time, wanted)
    print_table(["case", "ScreenedSVC s", "intelex s", "score", "its score"], rows)


def small_problems(run: Run) -> None:
    """Many small classes and unscaled columns, beside SVC."""
    rows = []

    def compare(name: str, ours: Any, theirs: Any, wanted: float = 1) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            seconds = timed(ours)[1], timed(theirs)[1]
        rows.append([name, *seconds])
        run.target(f"{name}: times scikit-learn", seconds[1] / seconds[0], wanted)

    X, y = make_blobs(2000, 10, centers=100, cluster_std=4, random_state=0)
    models = ScreenedSVC(), SVC()
    compare("100 classes, fit", *(partial(each.fit, X, y) for each in models))
    compare("100 classes, one row", *(partial(each.predict, X[:1]) for each in models))

    X, y = make_blobs(520, 10, centers=26, cluster_std=4, random_state=0)
    Cs = np.logspace(-2, 2, 20)
    searches = ScreenedSVCCV(Cs=Cs), GridSearchCV(SVC(), {"C": Cs})
    compare("26 classes, search", *(partial(each.fit, X, y) for each in searches), 5)

    for name, load in ("wine", load_wine), ("breast cancer", load_breast_cancer):
        X, y = load(return_X_y=True)
        models = ScreenedSVC(kernel="linear"), SVC(kernel="linear")
        compare(f"linear, raw {name}", *(partial(each.fit, X, y) for each in models))
    print_table(["case", "nbsgd s", "scikit-learn s"], rows)


def limits(run: Run) -> None:
    """How well max_time is kept, how often the bar moves, and what "auto" costs."""
    for data in run.cases("casp"):
        X, y = data.X_train, data.y_train
        for seconds in (0.3, 1.0):
            model = ScreenedSVR(max_time=seconds, **data.settings)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                share = timed(partial(model.fit, X, y), repeats=2)[1] / seconds
            run.target(f"time taken over max_time={seconds}", share, high=1.2)
        model = ScreenedSVR(verbose=True, **data.settings)
        pause = _longest_pause(partial(model.fit, X, y))
        run.target("seconds between two moves of the bar", pause, high=1)
    for data in run.cases("letter"):
        model = ScreenedSVC(max_time=0.2, **data.settings)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            seconds = timed(partial(model.fit, data.X_train, data.y_train), 3)[1]
        run.target("26 classes: time taken over max_time=0.2", seconds / 0.2, high=1.2)
    for data in run.cases("ijcnn1"):
        for n_rows, n_Cs in (300, 20), (5000, 20), (15_000, 1):
            part = data.subset(n_rows)
            Cs = np.logspace(-2, 2, n_Cs) if n_Cs > 1 else [data.case.C]
            path = partial(svm_path, part.X_train, part.y_train, Cs, gamma=2)
            ratio = _time_ratio(path, partial(path, screening=None))
            what = f'"auto" over None, {n_rows:,} rows, {n_Cs} Cs'
            run.target(what, ratio, high=1.05)
        Cs = np.logspace(-2, 2, 100)
        path = partial(svm_path, data.X_train, data.y_train, Cs, kernel="linear")
        ratio = _time_ratio(path, partial(path, screening=None))
        run.target('"auto" over None, linear, 100 Cs', ratio, high=1.05)


def _wide_cases(run: Run) -> Iterator[tuple[Dataset, float]]:
    """Each case, with the least speed-up over intelex."""
    if FASHION.exists():
        parts = [_read_idx(*each) for each in (("train", 20_000), ("t10k", 2000))]
        yield from _two_and_all("Fashion-MNIST", *parts[0], *parts[1])
    else:
        print(f"Fashion-MNIST is not in {FASHION}. Set FASHION_MNIST to its folder.\n")
    for data in run.cases("letter"):
        W = np.random.default_rng(0).normal(size=(16, 768)).astype(np.float32)
        X, X_test = np.tanh(data.X_train @ W), np.tanh(data.X_test[:2000] @ W)
        yield from _two_and_all(
            "wide letter", X, data.y_train, X_test, data.y_test[:2000]
        )
    for data in run.cases("reuters"):
        yield data, 3


def _two_and_all(
    name: str, X: np.ndarray, y: np.ndarray, X_test: np.ndarray, y_test: np.ndarray
) -> Iterator[tuple[Dataset, float]]:
    """Even against odd labels, and then all classes."""
    gamma, n_classes = 1 / (X.shape[1] * float(X.var())), len(np.unique(y))
    for count, task, wanted in (2, "binary", 3), (n_classes, "multiclass", 6):
        case = Case(f"{name}, {count} classes", task, None, 10, gamma, 0, None)
        yield Dataset(case, X, y % count, X_test, y_test % count), wanted


def _read_idx(part: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int, width: int) -> np.ndarray:
        with gzip.open(FASHION / f"{part}-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(header + n_rows * width)[header:], np.uint8)

    images = read("images-idx3", 16, 784).reshape(n_rows, -1)
    return images.astype(np.float32) / 255, read("labels-idx1", 8, 1).astype(np.int32)


def _longest_pause(job: Callable[[], Any]) -> float:
    moments = [time.perf_counter()]

    class Stream(io.StringIO):
        def write(self, text: str) -> int:
            moments.append(time.perf_counter())
            return super().write(text)

    with redirect_stderr(Stream()):
        job()
    return float(np.diff(moments).max())


def _time_ratio(*jobs: Callable[[], Any], seconds: float = 2.5) -> float:
    """Time two jobs by turns, so that a change of pace meets them alike."""
    times: list[list[float]] = []
    while len(times) < 5 or np.sum(times) < seconds:
        times.append([])
        for job in jobs:
            start = time.perf_counter()
            job()
            times[-1].append(time.perf_counter() - start)
    return float(np.median(np.divide(*np.transpose(times))))


PARTS = {"exact-wide": wide_rows, "exact-small": small_problems, "exact-limits": limits}

if __name__ == "__main__":
    main(__doc__, PARTS)
