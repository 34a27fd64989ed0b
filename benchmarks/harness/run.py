"""One run of benchmarks: its data, its peers' results and its targets."""

import argparse
import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import Any, TypeAlias

from . import peers
from .cases import CASES, Dataset, load_case
from .measuring import Result, measure
from .reporting import copied_to, print_machine, print_table

_PEERS = {
    "scikit-learn": peers.sklearn_svm,
    "intelex": peers.intelex_svm,
    "Nystroem": peers.nystroem,
    "boosting": peers.boosting,
}


class Run:
    """What the parts of a run share, so that nothing slow is measured twice."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.folder: Path = options.data
        self.output: Path = options.output
        self._options = options
        self._data: dict[str, Dataset] = {}
        self._results: dict[str, Result] = {}
        self._targets: list[list[Any]] = []
        self._peers: dict[str, Any] = {}
        if options.reuse_peers and options.reuse_peers.exists():
            print(f"Peers' times come from an earlier run: {options.reuse_peers}\n")
            self._peers = json.loads(options.reuse_peers.read_text())

    def data(self, name: str) -> Dataset:
        """Return a case's scaled rows."""
        if name not in self._data:
            self._data[name] = load_case(self._options.data, name)
        return self._data[name]

    def cases(self, *names: str) -> list[Dataset]:
        """Return those of the named cases that --cases allows."""
        return [self.data(name) for name in names if name in self._options.cases]

    def measure(self, name: str, estimator: Any, data: Dataset) -> Result:
        """Measure one of nbsgd's estimators, once for each name and data."""
        key = _key(name, data)
        if key not in self._results:
            self._results[key] = measure(name, estimator, data)
        return self._results[key]

    def peer(self, name: str, data: Dataset, **settings: Any) -> Result:
        """Measure "scikit-learn", "intelex", "Nystroem" or "boosting", once."""

        def job() -> dict[str, Any]:
            # Boosting needs dense rows. On sparse w8a intelex is slower, and wrong.
            narrow = data.X_train.shape[1] <= 1000
            dense = name == "boosting" or (name == "intelex" and narrow)
            rows = data.dense() if dense else data
            result = measure(name, _PEERS[name](rows, **settings), rows)
            return vars(replace(result, model=None))

        return Result(**self.peer_figure(_key(f"{name} {settings}", data), job))

    def peer_figure(self, key: str, job: Callable[[], Any]) -> Any:
        """Run any other slow job of a peer once. Its result must suit JSON."""
        if key not in self._peers:
            self._peers[key] = job()
            if self._options.reuse_peers:
                self._options.reuse_peers.write_text(json.dumps(self._peers))
        return self._peers[key]

    def target(
        self, what: str, figure: float, low: float = -math.inf, high: float = math.inf
    ) -> None:
        """Note a figure and the range it should lie in, for the closing table."""
        limits = [
            f"{sign} {limit:,.6g}"
            for sign, limit in ((">=", low), ("<=", high))
            if math.isfinite(limit)
        ]
        verdict = "met" if low <= figure <= high else "MISSED"
        self._targets.append([what, f"{figure:,.4g}", ", ".join(limits), verdict])

    def speed_target(self, what: str, ratios: list[float], low: float) -> None:
        """Note the geometric mean of some cases' speed-ups, if any case was run."""
        if ratios:
            self.target(f"{what}, mean of {len(ratios)}", geometric_mean(ratios), low)

    def execute(self, parts: "Mapping[str, Part]") -> None:
        """Run the parts, each with its own targets, and repeat those at the end."""
        header = ["what", "figure", "target", "verdict"]
        for name, part in parts.items():
            print(f"## {name}: {_summary(part)}\n", flush=True)
            start, n_earlier = time.perf_counter(), len(self._targets)
            with copied_to(self.output / f"{name}.rst"):
                part(self)
                if self._targets[n_earlier:]:
                    print_table(header, self._targets[n_earlier:])
            print(f"({name} took {time.perf_counter() - start:.0f} s)\n")
        if len(parts) > 1:
            print("## All targets\n")
            print_table(header, self._targets)


Part: TypeAlias = Callable[[Run], None]


def main(description: str | None, parts: Mapping[str, Part]) -> None:
    """Run the parts that the command line names, or else all."""
    listing = [f"  {name:<14}{_summary(part)}" for name, part in parts.items()]
    parser = argparse.ArgumentParser(
        description=description,
        epilog="\n".join(["parts:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("data", type=Path, help="folder of .npz or LIBSVM files")
    add("parts", nargs="*", metavar="PART", help="run only these")
    add("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    add("--output", type=Path, default=Path("build/measured"), help="for the results")
    add("--reuse-peers", type=Path, metavar="FILE", help="for tuning, not for reports")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.parts if name not in parts]:
        parser.error(f"no such part: {unknown[0]}. Choose from {', '.join(parts)}.")
    with copied_to(options.output / "machine.rst"):
        print_machine()
    Run(options).execute({name: parts[name] for name in options.parts or parts})


def _key(name: str, data: Dataset) -> str:
    return f"{name} on {data.case.name}, {len(data.y_train)} rows"


def _summary(part: Part) -> str:
    return (part.__doc__ or "").partition("\n")[0]
