"""The solver of one problem, for the tests of what no estimator shows."""

import pytest
from sklearn.base import is_classifier

from nbsgd._common.monitor import Monitor
from nbsgd._common.run import Run
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._kernel.spec import KernelSpec
from nbsgd._objective.classification import Hinge
from nbsgd._objective.regression import EpsilonInsensitive
from nbsgd._solvers.dual.dual_solver import DualSolver
from nbsgd._solvers.dual.grams import kernel_source
from nbsgd._solvers.dual.problem import DualProblems
from nbsgd._solvers.dual.progress import SolveProgress
from nbsgd._solvers.dual.settings import SolverSettings


@pytest.fixture
def make_solver():
    """Give a function that poses the problem of a ScreenedSVC or ScreenedSVR."""

    def make(model, X, y, kind=DualSolver):
        settings, data = (
            SolverSettings.check(model.get_params()),
            Dataset.of(X, y, None),
        )
        if is_classifier(model):
            problems = DualProblems(data.with_classes(None), Hinge())
        else:
            problems = DualProblems(data, EpsilonInsensitive(model.epsilon))
        spec = KernelSpec(model.kernel, model.gamma, model.degree, model.coef0)
        source = kernel_source(
            problems, spec, model.C, has_intercept=model.fit_intercept
        )
        progress = SolveProgress(Monitor(Run(), ["step"]))
        return kind(
            problems.problem(0, settings), source, settings, ThreadPool(1), progress
        )

    return make
