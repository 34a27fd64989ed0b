"""A seeded search for shapes of problem on which SVC or intelex beats ScreenedSVC.

--count N draws N problems, from the seed --first on, and --values LOW HIGH keeps those
with so many stored values. A peer runs in a process of its own, which is ended once it
can no longer win.
"""

import argparse
import math
import multiprocessing
import sys
import time
import warnings
from dataclasses import astuple, dataclass, fields
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from nbsgd import ScreenedSVC

from harness import Run, main, print_table
from harness.peers import CACHE_MB

RATIO, ALLOWANCE = 1.2, 0.002  # slow is over RATIO times a peer, plus these seconds
LONGEST = 10.0  # seconds, after which a fit is given up
REPEATS, ENOUGH = 5, 0.3  # the best of so many fits, or of those in so many seconds
GRACE = 0.05  # seconds, since a peer's first fit of a problem may be its slowest
SETTLE = 0.02  # seconds, for the threads of the last solver to stop spinning
MOST_VALUES = 4e6


@dataclass(frozen=True)
class Shape:
    """A problem. `gamma` is a multiple of "scale", and a `density` of 1 means dense."""

    seed: int
    rows: int
    columns: int
    density: float
    classes: int
    kernel: str
    C: float
    gamma: float
    scaling: str
    dtype: str

    @classmethod
    def draw(cls, seed: int) -> "Shape":
        """Draw sizes evenly on a logarithmic scale."""
        rng = np.random.default_rng(seed)

        def between(low: float, high: float) -> float:
            return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.2g}")

        rows, columns, density = int(between(20, 20_000)), between(2, 1000), 1.0
        if rng.random() < 0.25:
            columns = between(50, 100_000)
            density = min(0.3, between(5, 200) / columns)
        columns = min(columns, MOST_VALUES / rows / density)
        classes = 2 if rng.random() < 0.5 else int(min(between(3, 100), rows / 4))
        return cls(
            seed,
            rows,
            int(columns),
            density,
            classes,
            str(rng.choice(["rbf", "linear", "poly"], p=[0.6, 0.25, 0.15])),
            between(0.01, 100),
            between(0.1, 10),
            str(rng.choice(["standard", "unit", "raw"], p=[0.5, 0.25, 0.25])),
            str(rng.choice(["float32", "float64"])),
        )

    @property
    def n_values(self) -> float:
        return self.rows * self.columns * self.density

    def make(self) -> tuple[Any, np.ndarray, dict[str, Any]]:
        """Return X, y and the estimators' arguments.

        Each class is three clusters in a few dimensions, which the columns mix.
        """
        rng = np.random.default_rng([self.seed, 1])
        y = rng.permutation(self.rows) % self.classes
        n_hidden = min(self.columns, rng.integers(2, 30))
        centres = rng.uniform(0.5, 3) * rng.normal(size=(self.classes, 3, n_hidden))
        hidden = centres[y, rng.integers(3, size=self.rows)]
        hidden += rng.normal(size=hidden.shape)
        mixing = (
            rng.normal(size=(n_hidden, self.columns)) / hidden.std() / n_hidden**0.5
        )
        spread = np.ones(self.columns)
        if self.scaling == "raw":
            spread = 10 ** rng.uniform(-1, 1, self.columns)
        if self.density < 1:
            X = self._sparse_rows(rng, hidden, mixing, spread)
            variance = (X.data**2).sum() / X.shape[0] / X.shape[1] - X.mean() ** 2
        else:
            X = hidden @ mixing + 0.3 * rng.normal(size=(self.rows, self.columns))
            if self.scaling == "unit":
                X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
            elif self.scaling == "raw":
                X = (X + rng.uniform(0, 5, self.columns)) * spread
            variance = X.var()
        gamma = self.gamma / (self.columns * variance)
        return (
            X.astype(self.dtype),
            y,
            {"kernel": self.kernel, "C": self.C, "gamma": gamma},
        )

    def _sparse_rows(
        self, rng: Any, hidden: np.ndarray, mixing: np.ndarray, spread: np.ndarray
    ) -> sparse.csr_matrix:
        """As in text, a few columns are common and most are rare."""
        rows = np.arange(self.rows).repeat(max(1, round(self.columns * self.density)))
        columns = (self.columns * rng.random(len(rows)) ** 3).astype(np.int32)
        values = np.einsum("ij,ji->i", hidden[rows], mixing[:, columns])
        X = sparse.csr_matrix(
            (np.logaddexp(0, 2 * values) * spread[columns], (rows, columns)),
            shape=(self.rows, self.columns),
        )
        if self.scaling == "unit":
            X.data /= np.sqrt(X.power(2).sum(axis=1).A1).repeat(np.diff(X.indptr))
        return X


def fit_seconds(model: Any, X: Any, y: np.ndarray, report: Any = None) -> float:
    """Return the best time of a few fits, and `report` each."""
    seconds: list[float] = []
    time.sleep(SETTLE)
    while len(seconds) < REPEATS and sum(seconds) < ENOUGH:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            start = time.perf_counter()
            model.fit(X, y)
            seconds.append(time.perf_counter() - start)
        if report:
            report(seconds[-1])
    return min(seconds)


class Peer:
    """Fits in another process, forked from a server.

    A fork of this one would make its next fit copy each page that it writes to.
    """

    def __init__(self, kind: Any) -> None:
        self._kind = partial(kind, cache_size=CACHE_MB)
        self._process: Any = None

    def seconds(self, problem: Any, limit: float) -> float:
        """Return the peer's time, or infinity if it is well over `limit`."""
        if self._process is None:
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(["nbsgd", "sklearnex.svm"])
            self._pipe, far_end = context.Pipe()
            self._process = context.Process(target=serve, args=[self._kind, far_end])
            self._process.start()
        self._pipe.send(problem)
        self._pipe.recv()
        best = math.inf
        while self._pipe.poll(RATIO * limit + SETTLE + GRACE):
            if (seconds := self._pipe.recv()) is None:
                return best
            best = min(best, seconds)
        self.close()
        return best

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None


def serve(kind: Any, pipe: Any) -> None:
    kind().fit(np.eye(4), [0, 1, 0, 1])  # starts its threads
    while True:
        X, y, arguments = pipe.recv()
        pipe.send("started")
        fit_seconds(kind(**arguments), X, y, pipe.send)
        pipe.send(None)


def search(
    run: Run, first: int = 0, count: int = 200, values: Any = (0, MOST_VALUES)
) -> None:
    """Random shapes of problem, and those on which a peer is faster."""
    from sklearnex.svm import SVC as IntelexSVC

    shapes = [
        each
        for each in map(Shape.draw, range(first, first + count))
        if values[0] <= each.n_values <= values[1]
    ]
    peers, slow, n_open = [Peer(SVC), Peer(IntelexSVC)], [], 0
    try:
        for shape in shapes:
            with threadpool_limits(1, "blas"):  # its threads would spin through the fit
                X, y, arguments = problem = shape.make()
            model = ScreenedSVC(max_time=LONGEST, **arguments)
            ours = fit_seconds(model, X, y)
            limit = (LONGEST if model.fit_status_ else ours - ALLOWANCE) / RATIO
            if limit <= 0:
                continue
            theirs = [peer.seconds(problem, limit) for peer in peers]
            if min(theirs) < limit:
                slow.append([*astuple(shape), ours, *theirs])
                print("Slow:", shape, file=sys.stderr)
            else:
                n_open += model.fit_status_
    finally:
        for peer in peers:
            peer.close()
    print(f"{len(shapes)} problems, of which no solver finished {n_open} in time.\n")
    if slow:
        names = [field.name for field in fields(Shape)]
        print_table([*names, "ScreenedSVC s", "SVC s", "intelex s"], slow)
    run.target("shapes on which a peer is faster", len(slow), high=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--values", type=float, nargs=2, default=(0, MOST_VALUES))
    options, sys.argv[1:] = parser.parse_known_args()
    part = partial(search, **vars(options))
    part.__doc__ = search.__doc__
    main(__doc__, {"exact-search": part})
