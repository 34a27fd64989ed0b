"""Importing nbsgd is light and changes nothing, and imports run in one direction."""

import re
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import nbsgd

PACKAGE = Path(nbsgd.__file__).parent
# A module imports only from its own layer's folder and from the layers before it.
LAYERS = [
    *("_core", "_common", "_io", "_kernel", "_data", "_objective", "_model"),
    *("_solvers.learner", "_solvers.dual", "_solvers.primal", "_solvers.refine"),
    "_solvers.linear",
    *("_solvers.sgd", "_solvers.online", "_solvers.budgeted", "_solvers.cells"),
    *("_solvers.novelty", "_solvers.semiparametric"),
    *("_selection", "_estimators", "_cluster", "_onnx", "theory", "svm", "plotting"),
    *("dask", "onnx", "__init__"),
]
PROBE = """
import logging, os, random, signal, sys, threading, warnings
import numpy as np, scipy.linalg, sklearn.model_selection, threadpoolctl

def state():
    return repr([
        dict(os.environ), warnings.filters, logging.root.handlers, np.geterr(),
        np.get_printoptions(), np.random.get_state(), random.getstate(), sys.path,
        sklearn.get_config(), signal.getsignal(signal.SIGINT), threading.enumerate(),
        sorted(library["num_threads"] for library in threadpoolctl.threadpool_info()),
        np.float32(1e-38) / np.float32(100),  # 0 once subnormals are flushed
    ])

before = state()
import nbsgd, nbsgd.plotting, nbsgd.theory
assert state() == before
assert not {"matplotlib", "dask", "distributed", "tqdm", "onnx"} & sys.modules.keys()
"""


def run_python(code, folder):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def imports_by_module():
    graph = {}
    for path in PACKAGE.rglob("*.py"):
        name = ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        source = re.sub(r"(?m)^ *>>> .*", "", path.read_text())
        assert not re.search(r"(?m)^ *from \.", source), f"{name} imports relatively"
        found = re.findall(
            r"(?m)^ *(?:from|import) nbsgd(?:\.| import )([\w.]+)", source
        )
        graph[name] = set(found)
    return graph


def depth(module):
    return next(
        i for i, layer in enumerate(LAYERS) if f"{module}.".startswith(f"{layer}.")
    )


def test_imports_run_in_one_direction():
    graph = imports_by_module()
    for module, imported in graph.items():
        for other in imported:
            assert depth(other) <= depth(module), f"{module} imports {other}"
    TopologicalSorter(graph).prepare()  # raises on a cycle


def test_public_names():
    assert sorted(nbsgd.__all__) == [
        "AutoSVC",
        "AutoSVR",
        "LocalClassifier",
        "LocalRegressor",
        "NBSGDClassifier",
        "NBSGDOneClassSVM",
        "NBSGDRegressor",
        "SVMPath",
        "ScreenedSVC",
        "ScreenedSVCCV",
        "ScreenedSVR",
        "ScreenedSVRCV",
        "SemiparametricClassifier",
        "SemiparametricRegressor",
        "iter_svmlight",
        "load",
        "svm_path",
    ]
    assert all(getattr(nbsgd, name).__doc__ for name in nbsgd.__all__)
    assert nbsgd.theory.__name__ == "nbsgd.theory"
    assert not hasattr(nbsgd, "absent")


@pytest.mark.resources
def test_import_is_light_and_changes_no_global_state():
    result = run_python(PROBE, PACKAGE.parent)
    assert result.returncode == 0, result.stderr


@pytest.mark.resources
def test_an_unbuilt_checkout_says_how_to_build(tmp_path):
    binaries = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(PACKAGE, tmp_path / "nbsgd", ignore=binaries)
    (
        tmp_path / "nbsgd" / "_core" / "base" / "rows.pyx"
    ).touch()  # wheels hold no sources
    assert "pip install -e ." in run_python("import nbsgd", tmp_path).stderr
