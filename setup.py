"""Build the compiled core. Everything else is declared in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("nbsgd", "_core")

# Contraction lets the vector code use fused multiply-adds. The other two flags let
# clamps and square roots vectorise; neither changes a result or the process's state.
FLAGS = ["-O3", "-g0", "-ffp-contract=fast", "-fno-trapping-math", "-fno-math-errno"]

# NBSGD_SANITIZE=1 makes a slow build that stops at any bad access; see .ci/run.
SANITIZE = os.environ.get("NBSGD_SANITIZE") == "1"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
if SANITIZE:
    # Python's own flags define signed overflow away, which would hide it.
    FLAGS += ["-O1", "-g1", "-fno-wrapv", *SANITIZERS]

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "wraparound": False,
    "initializedcheck": SANITIZE,
    "cdivision": True,
    "show_performance_hints": not SANITIZE,
}


def extension(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=[str(CORE / "simd")],
        depends=[str(header) for header in source.parent.glob("*.h")],
        extra_compile_args=FLAGS,
        extra_link_args=SANITIZERS if SANITIZE else [],
    )


# Cython generates this module, so that its memoryview code is compiled only once.
shared = extension(CORE / "utilities.c")

setup(
    ext_modules=cythonize(
        [shared, *map(extension, sorted(CORE.glob("*/*.pyx")))],
        shared_utility_qualified_name=shared.name,
        build_dir="build/cython-checked" if SANITIZE else "build/cython",
        compiler_directives=DIRECTIVES,
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
