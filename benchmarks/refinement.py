"""The default fit: refinement, and a budget that sizes itself."""

import gzip
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from harness import (
    CASES,
    Case,
    Dataset,
    Result,
    Run,
    main,
    nystroem,
    print_results,
    print_table,
)
from learners import exact, learner, refined

TIMED = ("a9a", "ijcnn1", "cod-rna", "w8a", "cadata")
MODERATE = [
    name for name, case in CASES.items() if case.score_to_reach and name != "covtype"
]
AUTO_SCORES = {"letter": 97.0, "casp": 59.5}
DEBIAN_DATA = Path("/usr/share/datasets")  # of the package dataset-fashion-mnist
SWEEP_ROWS, SWEEP_BUDGET, SWEEP_SEEDS = 4000, 100, (0, 1)
NOISE = 1.0  # points by which two seeds of one method can differ at that size


def speed(run: Run) -> None:
    """Five cases at 500 vectors, beside scikit-learn-intelex."""
    results, speed_ups = [], []
    for data in run.cases(*TIMED):
        ours, intelex = refined(run, data), run.peer("intelex", data)
        results += [ours, intelex]
        speed_ups.append(intelex.fit_time / ours.fit_time)
        run.target(
            f"refined, {data.case.name}: score", ours.score, data.case.score_to_reach
        )
    print_results(results)
    run.speed_target("refined: times as fast as intelex", speed_ups, 25)


def accuracy(run: Run) -> None:
    """Each case at its budget, beside Nystroem; five beside scikit-learn too. Slow."""
    results = []
    for data in run.cases(*MODERATE):
        case, ours = data.case, refined(run, data)
        results += [ours, run.peer("Nystroem", data)]
        run.target(f"refined, {case.name}: score", ours.score, case.score_to_reach)
        if case.name in TIMED:
            results += [run.peer("intelex", data), run.peer("scikit-learn", data)]
    print_results(results)


def second_thread(run: Run) -> None:
    """Refinement of 500 vectors on 100,000 rows of covtype, on two threads and one."""
    for data in run.cases("covtype"):
        data = data.subset(100_000)
        one, two = (_refinement_seconds(data, n_threads) for n_threads in (1, 2))
        print_table(["one thread s", "two threads s"], [[one, two]])
        run.target("two threads, covtype refinement: times as fast", one / two, 1.6)


def _refinement_seconds(data: Dataset, n_threads: int) -> float:
    model, seconds = learner(data, budget=500, n_threads=n_threads), []
    for _ in range(2):
        history = model.fit(data.X_train, data.y_train).history_
        seconds.append(np.ptp(history["time"][history["stage"] != "sgd"]))
    return min(seconds)


def large(run: Run) -> None:
    """All of covtype at three budgets, beside gradient boosting."""
    for data in run.cases("covtype"):
        results = {budget: refined(run, data, budget) for budget in (500, 2000, 8000)}
        longer = run.peer("boosting", data, max_iter=1000)
        boosting = [run.peer("boosting", data), replace(longer, name="boosting 1000")]
        print_results([*results.values(), *boosting])
        ours = results[data.case.budget]
        run.target("refined, covtype: score", ours.score, data.case.score_to_reach)
        run.target("refined, covtype: peak MB beyond X", ours.peak_mb, high=1000)


def auto(run: Run) -> None:
    """budget="auto" on each case but covtype, beside nbsgd's exact fit."""
    results = []
    for data in run.cases(*MODERATE):
        name, ours, theirs = data.case.name, _auto(run, data), exact(run, data)
        results += [ours, theirs]
        limit = 3 * theirs.fit_time
        if name in AUTO_SCORES:
            run.target(f"auto, {name}: score", ours.score, AUTO_SCORES[name])
        else:
            limit = max(limit, 2)
        run.target(f"auto, {name}: seconds", ours.fit_time, high=limit)
        if name == "a9a":  # a simple boundary
            run.target("auto, a9a: score", ours.score, 84.8)
            run.target("auto, a9a: vectors", ours.vectors, high=500)
        run.target(f"auto, {name}: peak MB", ours.peak_mb, high=500)
    print_results(results)


def images(run: Run) -> None:
    """Fashion-MNIST: "auto" on 10,000 rows, and 500 vectors on 20,000."""
    few, many = (_load_fashion(run.folder, n_rows) for n_rows in (10_000, 20_000))
    ours, theirs = _auto(run, few), exact(run, few)
    run.target("auto, images: points behind", theirs.score - ours.score, high=0.5)
    run.target("auto, images: time over exact", ours.fit_time / theirs.fit_time, high=3)
    run.target("auto, images: peak MB", ours.peak_mb, high=500)
    fixed, larger = refined(run, many), exact(run, many)
    run.target("refined, images: score", fixed.score, many.case.score_to_reach)
    ratio = fixed.fit_time / larger.fit_time
    run.target("refined, images: time over exact", ratio, high=0.5)
    print_results([ours, theirs, fixed, larger])


def _load_fashion(folder: Path, n_rows: int) -> Dataset:
    """Read the first rows from fashion-mnist/, in the data folder or in Debian's."""
    parent = folder if (folder / "fashion-mnist").is_dir() else DEBIAN_DATA

    def read(name: str, header: int) -> np.ndarray:
        packed = (parent / "fashion-mnist" / f"{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    parts = []
    for name, rows in (("train", slice(n_rows)), ("t10k", slice(None))):
        pixels = read(f"{name}-images-idx3", 16).reshape(-1, 28 * 28)[rows]
        parts += [pixels / np.float32(255), read(f"{name}-labels-idx1", 8)[rows]]
    gamma = 1 / float(parts[0].var(axis=0, dtype=np.float64).sum())
    case = Case(f"fashion {n_rows:,}", "multiclass", None, 10, gamma, 500, 86.8)
    return Dataset(case, *parts)


def _auto(run: Run, data: Dataset) -> Result:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # of the cap
        return refined(run, data, "auto")


def text(run: Run) -> None:
    """Sparse text with 500 vectors."""
    for data in run.cases("reuters"):
        ours, svc = refined(run, data), run.peer("scikit-learn", data)
        print_results([ours, svc, run.peer("intelex", data)])
        run.target("reuters: points behind SVC", svc.score - ours.score, high=0.5)


def sweep(run: Run) -> None:
    """C from 0.01 to 10,000 and gamma around its default, against Nystroem."""
    rows, results = [], []
    for data in run.cases("a9a", "cod-rna", "svmguide1", "usps", "cadata", "kin40k"):
        data = data.subset(SWEEP_ROWS).dense()
        data = replace(data, X_test=data.X_test[:5000], y_test=data.y_test[:5000])
        default = 1 / float(data.X_train.var(axis=0, dtype=np.float64).sum())
        for factor in (0.1, 1, 10):
            scores = [_scores(data, C, factor * default) for C in (1e-2, 1, 1e2, 1e4)]
            cells = (" / ".join(f"{score:.1f}" for score in three) for three in scores)
            rows.append([data.case.name, factor, *cells])
            results += scores
    if not results:
        return
    print_table(["case", "gamma times", "C=0.01", "C=1", "C=100", "C=10,000"], rows)
    ours, *peers = np.array(results).T
    for loss, theirs in zip(("same loss", "squared hinge"), peers, strict=True):
        what = f"sweep: most points behind Nystroem, {loss}"
        run.target(what, (theirs - ours).max(), high=NOISE)


def _scores(data: Dataset, C: float, gamma: float) -> list[float]:
    """Score nbsgd, then Nystroem with nbsgd's loss and with LinearSVC's default."""
    scores = []
    for seed in SWEEP_SEEDS:
        ours = learner(data, C=C, gamma=gamma, budget=SWEEP_BUDGET, random_state=seed)
        usual = nystroem(data, SWEEP_BUDGET, seed, C=C, gamma=gamma)
        same = clone(usual)
        if not data.is_regression:
            same.set_params(linearsvc__loss="hinge")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            models = [m.fit(data.X_train, data.y_train) for m in (ours, same, usual)]
        scores.append([data.score(model.predict(data.X_test)) for model in models])
    return np.mean(scores, axis=0).tolist()


PARTS = {
    "refined-speed": speed,
    "second-thread": second_thread,
    "refined": accuracy,
    "large": large,
    "auto": auto,
    "images": images,
    "text": text,
    "sweep": sweep,
}

if __name__ == "__main__":
    main(__doc__, PARTS)
