"""Typed loops that run without the GIL.

Its folders build on each other in the order simd, base, kernel, and then sgd or dual.
Imports nothing else of nbsgd. A module has a .pxd if it is cimported and a .pyi if it
is imported.
"""

from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

_FOLDER = Path(__file__).parent

# Only a checkout holds the .pyx sources.
if not all(
    any(source.with_suffix(suffix).exists() for suffix in EXTENSION_SUFFIXES)
    for source in _FOLDER.glob("*/*.pyx")
):
    raise ImportError(
        f"nbsgd is being imported from the checkout {_FOLDER.parents[1]}, whose "
        "compiled core is not built for this Python. Build it there with "
        "'python -m pip install -e .', which needs a C compiler. If you have "
        "installed nbsgd already, run Python from another folder."
    )
