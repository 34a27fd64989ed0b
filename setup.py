"""Build the compiled core. Everything else is declared in pyproject.toml."""

import os
import subprocess
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("nbsgd", "_core")
WORKERS = min(os.cpu_count() or 1, 8)  # with more, one large file sets the pace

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


class BuildCore(build_ext):
    """Use Python's own compiler, except for Windows."""

    def build_extension(self, ext: Extension) -> None:
        if self.plat_name == "win-amd64":
            self.build_with_zig(ext)
        else:
            super().build_extension(ext)

    def build_with_zig(self, ext: Extension) -> None:
        """Compile with the Clang and MinGW-w64 of the ziglang package, on any system.

        MSVC lacks the vector extensions that the core is written in, and GCC does not
        align AVX registers on Windows' stack (its bug 54412).
        """
        module = Path(self.get_ext_fullpath(ext.name))
        unwanted = Path(self.build_temp, f"{ext.name}.lib")
        for file in (module, unwanted):
            file.parent.mkdir(parents=True, exist_ok=True)
        # With no target named, Zig would use all of this processor's instructions.
        command = [sys.executable, "-m", "ziglang", "cc", "--target=x86_64-windows-gnu"]
        command += ["-shared", "-s", "-DMS_WIN64", "-DNDEBUG", *ext.extra_compile_args]
        command += [f"-I{folder}" for folder in ext.include_dirs + self.include_dirs]
        command += [f"-L{folder}" for folder in self.library_dirs]
        command += [*ext.sources, "-lpython{}{}".format(*sys.version_info)]
        command += ["-o", str(module), f"-Wl,--out-implib,{unwanted}"]
        subprocess.run(command, check=True)


# Cython generates this module, so that its memoryview code is compiled only once.
shared = extension(CORE / "utilities.c")

if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(
        ext_modules=cythonize(
            [shared, *map(extension, sorted(CORE.glob("*/*.pyx")))],
            shared_utility_qualified_name=shared.name,
            build_dir="build/cython-checked" if SANITIZE else "build/cython",
            compiler_directives=DIRECTIVES,
            nthreads=WORKERS,
        ),
        cmdclass={"build_ext": BuildCore},
        options={"build_ext": {"parallel": WORKERS}},
    )
