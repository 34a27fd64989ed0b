"""Print results as reStructuredText tables."""

import io
import math
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import threadpool_info

from nbsgd._core.simd import routines as simd

from .measuring import Result


@contextmanager
def copied_to(path: Path) -> Iterator[None]:
    """Keep what the block prints in a file too, if it prints and ends without error."""
    text = io.StringIO()
    try:
        with redirect_stdout(text):
            yield
    finally:
        print(text.getvalue(), end="", flush=True)
    if text.getvalue():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.getvalue().rstrip() + "\n")


def print_machine() -> None:
    """Print the processor and the versions that the figures depend on."""
    processor = platform.machine()
    with suppress(OSError, IndexError):
        description = Path("/proc/cpuinfo").read_text()
        processor = re.findall(r"model name\s*: (.*)", description)[0]
    versions = [f"Python {platform.python_version()}"]
    for package in ("nbsgd", "numpy", "scipy", "scikit-learn", "scikit-learn-intelex"):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    blas = {library.get("architecture") for library in threadpool_info()} - {None}
    print(f"{processor}, {joblib.cpu_count()} cores; {', '.join(versions)}.")
    print(f"Vector code: nbsgd {simd.selected()}, BLAS {', '.join(blas) or '?'}.\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table. Floats get three significant digits, and None a dash."""
    cells = [list(header), *([_format(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["=" * width for width in widths]
    for line in (rule, cells[0], rule, *cells[1:], rule):
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    print(flush=True)


def print_results(results: Iterable[Result]) -> None:
    """Print one row for each measured model."""
    header = ["case", "model", "score", "vectors", "fit s", "predict s", "peak MB"]
    rows = [
        [
            result.case,
            result.name,
            f"{result.score:.2f}",
            result.vectors,
            result.fit_time,
            result.predict_time,
            result.peak_mb,
        ]
        for result in results
    ]
    print_table(header, rows)


def _format(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "--"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)
