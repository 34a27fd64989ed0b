"""A seeded random search for problems on which SVC or intelex beats ScreenedSVC.

Each peer runs in a process of its own, which is killed once it can no longer be faster.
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

from harness import CACHE_MB, intelex_svm, print_machine, print_table

# A problem is listed if nbsgd's seconds exceed MAX_RATIO * the peer's + SLACK_SECONDS.
MAX_RATIO, SLACK_SECONDS = 1.2, 0.002
TIMEOUT_SECONDS = 10.0
# A time is the least of REPEATS fits, or of those that start within REPEAT_SECONDS.
REPEATS, REPEAT_SECONDS = 5, 0.3
WARM_UP_SECONDS = 0.05  # A peer gets this much longer, as its first fit may be slow.
PAUSE_SECONDS = 0.02  # The previous solver's threads spin for a while after its fit.
MAX_VALUES = 4e6  # X has at most this many stored values.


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
        """Draw a problem. Its sizes, C and gamma are log-uniform."""
        rng = np.random.default_rng(seed)

        def log_uniform(low: float, high: float) -> float:
            return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.2g}")

        rows, columns, density = int(log_uniform(20, 20_000)), log_uniform(2, 1000), 1.0
        if rng.random() < 0.25:
            columns = log_uniform(50, 100_000)
            density = min(0.3, log_uniform(5, 200) / columns)
        columns = min(columns, MAX_VALUES / rows / density)
        classes = 2 if rng.random() < 0.5 else int(min(log_uniform(3, 100), rows / 4))
        return cls(
            seed,
            rows,
            int(columns),
            density,
            classes,
            str(rng.choice(["rbf", "linear", "poly"], p=[0.6, 0.25, 0.15])),
            log_uniform(0.01, 100),
            log_uniform(0.1, 10),
            str(rng.choice(["standard", "unit", "raw"], p=[0.5, 0.25, 0.25])),
            str(rng.choice(["float32", "float64"])),
        )

    @property
    def n_values(self) -> float:
        return self.rows * self.columns * self.density

    def make(self) -> tuple[Any, np.ndarray, dict[str, Any]]:
        """Return X, y and the estimators' arguments.

        Each class is three Gaussian clusters in a latent space of under 30 dimensions.
        The columns are random linear combinations of these dimensions.
        """
        rng = np.random.default_rng([self.seed, 1])
        y = rng.permutation(self.rows) % self.classes
        n_latent = min(self.columns, int(rng.integers(2, 30)))
        centres = rng.uniform(0.5, 3) * rng.normal(size=(self.classes, 3, n_latent))
        latent = centres[y, rng.integers(3, size=self.rows)]
        latent += rng.normal(size=latent.shape)
        mixing = (
            rng.normal(size=(n_latent, self.columns)) / latent.std() / n_latent**0.5
        )
        column_scales = np.ones(self.columns)
        if self.scaling == "raw":
            column_scales = 10 ** rng.uniform(-1, 1, self.columns)
        if self.density < 1:
            X = self._sparse_rows(rng, latent, mixing, column_scales)
            variance = (X.data**2).sum() / X.shape[0] / X.shape[1] - X.mean() ** 2
        else:
            X = latent @ mixing + 0.3 * rng.normal(size=(self.rows, self.columns))
            if self.scaling == "unit":
                X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
            elif self.scaling == "raw":
                X = (X + rng.uniform(0, 5, self.columns)) * column_scales
            variance = X.var()
        gamma = self.gamma / (self.columns * variance)
        return (
            X.astype(self.dtype),
            y,
            {"kernel": self.kernel, "C": self.C, "gamma": gamma},
        )

    def _sparse_rows(
        self,
        rng: Any,
        latent: np.ndarray,
        mixing: np.ndarray,
        column_scales: np.ndarray,
    ) -> sparse.csr_matrix:
        """Draw sparse rows in which, as in text, only a few columns are common."""
        rows = np.arange(self.rows).repeat(max(1, round(self.columns * self.density)))
        columns = (self.columns * rng.random(len(rows)) ** 3).astype(np.int32)
        values = np.einsum("ij,ji->i", latent[rows], mixing[:, columns])
        X = sparse.csr_matrix(
            (np.logaddexp(0, 2 * values) * column_scales[columns], (rows, columns)),
            shape=(self.rows, self.columns),
        )
        if self.scaling == "unit":
            X.data /= np.sqrt(X.power(2).sum(axis=1).A1).repeat(np.diff(X.indptr))
        return X


def fit_seconds(model: Any, X: Any, y: np.ndarray, report: Any = None) -> float:
    """Return the best time of a few fits, and `report` each."""
    seconds: list[float] = []
    time.sleep(PAUSE_SECONDS)
    while len(seconds) < REPEATS and sum(seconds) < REPEAT_SECONDS:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            start = time.perf_counter()
            model.fit(X, y)
            seconds.append(time.perf_counter() - start)
        if report:
            report(seconds[-1])
    return min(seconds)


class Peer:
    """A peer estimator that is fitted in a child of multiprocessing's fork server.

    Forking this process would slow nbsgd's next fit with copy-on-write page faults.
    """

    def __init__(self, kind: Any) -> None:
        self._kind = partial(kind, cache_size=CACHE_MB)
        self._process: Any = None

    def seconds(self, problem: Any, limit: float) -> float:
        """Return the peer's time, or infinity if it is well over `limit`."""
        if self._process is None:
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(["nbsgd", "sklearnex.svm"])
            self._pipe, child_end = context.Pipe()
            self._process = context.Process(target=serve, args=[self._kind, child_end])
            self._process.start()
        self._pipe.send(problem)
        self._pipe.recv()
        best = math.inf
        while self._pipe.poll(MAX_RATIO * limit + PAUSE_SECONDS + WARM_UP_SECONDS):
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
    kind().fit(np.eye(4), [0, 1, 0, 1])  # This starts the peer's threads.
    while True:
        X, y, arguments = pipe.recv()
        pipe.send("started")
        fit_seconds(kind(**arguments), X, y, pipe.send)
        pipe.send(None)


def search(first: int, count: int, values: tuple[float, float]) -> None:
    """Draw the problems, and print those on which a peer is faster."""
    shapes = [
        each
        for each in map(Shape.draw, range(first, first + count))
        if values[0] <= each.n_values <= values[1]
    ]
    peers, slow, n_unfinished = [Peer(SVC), Peer(intelex_svm().SVC)], [], 0
    try:
        for shape in shapes:
            with threadpool_limits(1, "blas"):  # BLAS would spin during the fit.
                X, y, arguments = problem = shape.make()
            model = ScreenedSVC(max_time=TIMEOUT_SECONDS, **arguments)
            ours = fit_seconds(model, X, y)
            limit = (
                TIMEOUT_SECONDS if model.fit_status_ else ours - SLACK_SECONDS
            ) / MAX_RATIO
            if limit <= 0:
                continue
            theirs = [peer.seconds(problem, limit) for peer in peers]
            if min(theirs) < limit:
                slow.append([*astuple(shape), ours, *theirs])
                print("Slow:", shape, file=sys.stderr)
            else:
                n_unfinished += model.fit_status_
    finally:
        for peer in peers:
            peer.close()
    print(f"A peer was faster on {len(slow)} of {len(shapes)} problems.")
    print(f"No solver finished in time on {n_unfinished}.\n")
    if slow:
        names = [field.name for field in fields(Shape)]
        print_table([*names, "ScreenedSVC s", "SVC s", "intelex s"], slow)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="problems to draw")
    parser.add_argument(
        "--values",
        type=float,
        nargs=2,
        default=(0, MAX_VALUES),
        metavar=("LOW", "HIGH"),
        help="keep the problems whose number of stored values is in this range",
    )
    options = parser.parse_args()
    print_machine()
    search(**vars(options))
