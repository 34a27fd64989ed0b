"""Print results as reStructuredText tables."""

import math
import platform
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import joblib
from threadpoolctl import threadpool_info

from nbsgd._core.simd import routines as simd

from .measuring import Result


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
    print(f"SIMD: nbsgd {simd.selected()}, BLAS {', '.join(blas) or '?'}.\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table. Floats get three significant digits, and None a dash."""
    cells = [list(header), *([_format(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["=" * width for width in widths]
    for row in (rule, cells[0], rule, *cells[1:], rule):
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(flush=True)


def print_results(results: Iterable[Result]) -> None:
    """Print one row for each measured model."""
    header = ["case", "model", "score", "vectors", "fit s", "predict s", "peak MB"]
    rows = [
        [
            result.case,
            result.name,
            f"{result.score:.2f}",
            _count_vectors(result.model),
            result.fit_time,
            result.predict_time,
            result.peak_mb,
        ]
        for result in results
    ]
    print_table(header, rows)


def print_speed_up(pairs: Sequence[tuple[Result, Result]]) -> None:
    """Print the geometric mean of the peer's fit time over nbsgd's, which is first."""
    if pairs:
        ratio = geometric_mean(peer.fit_time / ours.fit_time for ours, peer in pairs)
        cases = ", ".join(ours.case for ours, _ in pairs)
        print(f"Geometric mean speed-up on {cases}: {ratio:.1f}\n")


def _count_vectors(model: Any) -> int | None:
    vectors = getattr(model, "support_vectors_", None)
    return None if vectors is None else vectors.shape[0]


def _format(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "--"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)
