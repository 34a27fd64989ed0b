"""NuSVC and NuSVR: a share of the rows takes the place of C or of epsilon."""

from typing import Any

import numpy as np

from nbsgd._common.parameters import ParameterError, check_number
from nbsgd._common.validation import TrainingData
from nbsgd._common.warning import warn_caller
from nbsgd._exact.base import ExactClassifier, ExactRegressor
from nbsgd._exact.docstrings import with_entries
from nbsgd._exact.single_fit import SingleFit
from nbsgd._exact.solver.nu import NuTraining, largest_nu
from nbsgd._exact.solver.problem import TrainingSet
from nbsgd._exact.solver.serial import ROUNDING, SerialTraining
from nbsgd._exact.solver.settings import SolverSettings


class NuFit(SingleFit):
    """A fit with the argument `nu`. Where C is no argument, it is one."""

    nu: float
    C = 1.0
    _training_kind: type[SerialTraining] = NuTraining

    def _check_parameters(self) -> SolverSettings:
        check_number("nu", self.nu, low=0, open_low=True, high=1)
        return super()._check_parameters()

    def _training(
        self, rows: TrainingSet, settings: SolverSettings, gamma: float, Cs: list[float]
    ) -> SerialTraining:
        return self._training_kind(rows, settings, gamma, Cs[0], float(self.nu))

    def _adopt(self, *fit: Any) -> None:
        super()._adopt(*fit)
        self._objective_unit = None


@with_entries
class NuSVC(NuFit, ExactClassifier):
    """Nu support vector classification, in place of :class:`sklearn.svm.NuSVC`.

    For each pair of classes it finds the C at which :class:`~nbsgd.ScreenedSVC` has
    the share `nu`. `dual_gap_` and `history_` are those of that problem.

    Parameters
    ----------
    nu : float, default=0.5
        In each pair of classes, at most this share of the weight violates the margin
        and at least this share is support vectors. It cannot exceed twice the smaller
        class's share.
    {kernel}
    {gamma}
    {kernel_shape}
    {convergence}
    class_weight : dict or "balanced", default=None
        Factors of the classes' weights. With "balanced", any `nu` is feasible.
    {voting}
    {limits}
    {warm_start}
    {random_state}
    {running}
    {probability}

    Attributes
    ----------
    {classes}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from nbsgd.svm import NuSVC
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> 60 <= len(NuSVC(nu=0.3).fit(X, y).support_) < 70
    True
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 500,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
        probability: bool = False,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
        self.probability = probability

    def _training_set(self, data: TrainingData) -> TrainingSet:
        """Refuse an infeasible nu, unless only the class weights make it so."""
        rows = super()._training_set(data)
        totals = np.array([rows.weight[members].sum() for members in rows.members])
        weighted, plain = (
            largest_nu(each.min(), each.max()) * (1 + ROUNDING)
            for each in (totals, totals / rows.class_weight)
        )
        if self.nu > max(weighted, plain):
            raise ParameterError(
                f"The specified nu is infeasible: with these classes it must be in "
                f"(0, {_rounded_down(max(weighted, plain))}], twice the smallest "
                f"class's share of a pair, got {self.nu!r}. Lower nu, or set "
                "class_weight='balanced'."
            )
        if self.nu > weighted:
            warn_caller(
                f"class_weight leaves only nu in (0, {_rounded_down(weighted)}] "
                f"feasible. Where nu={self.nu:g} is not, C is found without the class "
                "weights and then multiplied by them, so nu bounds no share."
            )
        return rows


@with_entries
class NuSVR(NuFit, ExactRegressor):
    """Nu support vector regression, in place of :class:`sklearn.svm.NuSVR`.

    It finds the epsilon at which :class:`~nbsgd.ScreenedSVR` has the share `nu`.
    `dual_gap_` and `history_` are those of that problem.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube. At least this share is
        support vectors, unless the tube has shrunk to nothing.
    C : float, default=1.0
        Weight of the loss against the squared norm of the model.
    {kernel}
    {gamma}
    {kernel_shape}
    {convergence}
    {limits}
    {warm_start}
    {random_state}
    {running}
    {normalize_y}

    Attributes
    ----------
    {n_iter}
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from nbsgd.svm import NuSVR
    >>> X, y = load_diabetes(return_X_y=True)
    >>> NuSVR(nu=0.4, normalize_y=True).fit(X, y).score(X, y) > 0.6
    True
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 500,
        max_iter: int = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
        normalize_y: bool = False,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
        self.normalize_y = normalize_y


def _rounded_down(limit: float) -> str:
    """Write four digits of a limit, such that the number written is within it."""
    last_digit = 10 ** (np.floor(np.log10(limit)) - 3)
    return f"{np.floor(limit / last_digit) * last_digit:.4g}"
