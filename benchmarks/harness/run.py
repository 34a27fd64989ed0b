"""The command line of a script of benchmarks."""

import argparse
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .cases import CASES, Dataset, load_case
from .reporting import print_machine


@dataclass(frozen=True)
class Run:
    """The data folder, and the names of the cases that --cases selects."""

    folder: Path
    selected: Sequence[str]

    def cases(self, *names: str, scaled: bool = True) -> Iterator[Dataset]:
        """Load those of the named cases that are selected."""
        for name in names:
            if name in self.selected:
                yield load_case(self.folder, name, scaled)


def main(description: str | None, parts: Mapping[str, Callable[[Run], None]]) -> None:
    """Run the parts that the command line names, or else all."""
    listing = [f"  {name:<16}{part.__doc__}" for name, part in parts.items()]
    parser = argparse.ArgumentParser(
        description=description,
        epilog="\n".join(["parts:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("data", type=Path, help="folder of .npz or LIBSVM files")
    add("parts", nargs="*", default=[], metavar="PART", help="run only these")
    add("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.parts if name not in parts]:
        parser.error(f"no such part: {unknown[0]}. Choose from {', '.join(parts)}.")
    print_machine()
    for name in options.parts or parts:
        print(f"## {name}: {parts[name].__doc__}\n", flush=True)
        start = time.perf_counter()
        parts[name](Run(options.data, options.cases))
        print(f"({name} took {time.perf_counter() - start:.0f} s)\n")
