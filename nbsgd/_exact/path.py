"""svm_path: the exact solutions at many values of C."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nbsgd._common.monitor import Monitor
from nbsgd._common.parameters import ParameterError, check_Cs, check_option
from nbsgd._common.threads import resolve_threads
from nbsgd._common.validation import (
    TrainingData,
    check_new_features,
    check_training_data,
    record_features,
)
from nbsgd._exact.docstrings import with_entries
from nbsgd._exact.scoring import ExpansionScorer, take_vectors
from nbsgd._exact.solver.definite import check_definite, without_gaps
from nbsgd._exact.solver.problem import TrainingSet
from nbsgd._exact.solver.progress import SolveProgress
from nbsgd._exact.solver.settings import KernelChoice, SolverSettings, check_kernel
from nbsgd._exact.solver.solutions import Solution
from nbsgd._exact.solver.training import Training, shortfall, warn_of_shortfall
from nbsgd._io.format import KERNEL_CHOICE, record_fields, store_record
from nbsgd._io.persistence import from_pickle, to_pickle
from nbsgd._io.pickling import PickledByStoredName
from nbsgd._kernel.gamma import default_rule, resolve_gamma

_LOSSES = ("hinge", "epsilon_insensitive")


class SVMPath(PickledByStoredName):
    """The solutions that :func:`svm_path` found, one for each C.

    Attributes
    ----------
    Cs : ndarray of shape (n_Cs,)
        The values of C, in the order given.
    dual_coefs : CSR array of shape (n_Cs, n_rows)
        The signed coefficient of each training row.
    intercepts : ndarray of shape (n_Cs,)
        The intercepts; zero without `fit_intercept`.
    dual_gaps : ndarray of shape (n_Cs,)
        The most by which each objective can exceed its minimum.
    losses : ndarray of shape (n_Cs,)
        The rows' weighted losses, summed. They never rise with C.
    times : ndarray of shape (n_Cs,)
        The seconds spent on each C.
    screened_at_zero, screened_at_bound : ndarray of bool, of shape (n_Cs, n_rows)
        The rows whose coefficient a safe rule proved to be zero, or at its bound.
    classes : ndarray of shape (2,) or None
        The labels: a positive score means the second. None for a regression.
    """

    def __init__(
        self,
        training: Training,
        data: TrainingData,
        Cs: np.ndarray,
        solutions: list[Solution],
        n_threads: int | None,
    ) -> None:
        rows = training.data
        supports = [solution.status.support for solution in solutions]
        self.Cs, self.classes = Cs, rows.classes
        self.dual_coefs = sparse.csr_array(
            (
                np.concatenate([solution.coef for solution in solutions]),
                np.concatenate(supports),
                np.cumsum([0, *map(len, supports)]),
            ),
            shape=(len(Cs), len(rows.y)),
        )
        self.intercepts = np.array([solution.intercept for solution in solutions])
        self.dual_gaps = np.array([solution.status.gap for solution in solutions])
        self.losses = np.array([solution.loss for solution in solutions])
        self.times = np.array([solution.seconds for solution in solutions])
        n_active = np.array([each.status.n_active for each in solutions])
        self._n_active = n_active if training.settings.shrinking else None
        screened = np.zeros((2, *self.dual_coefs.shape), bool)
        for place, solution in enumerate(solutions):
            screened[0, place][rows.present] = solution.at_zero
            screened[1, place][rows.present] = solution.at_bound
        self.screened_at_zero, self.screened_at_bound = screened
        self._weight, self._n_threads = rows.weight.copy(), n_threads
        self._kernel = tuple(store_record(training.kernel, KERNEL_CHOICE).values())
        self._support = np.flatnonzero(np.bincount(self.dual_coefs.indices))
        self._vectors = take_vectors(training.kernel, rows.X, self._support)
        record_features(self, data)

    def __getstate__(self) -> dict[str, Any]:
        return to_pickle(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(from_pickle(state))

    def decision_function(self, X: Any) -> np.ndarray:
        """Score rows at every C, computing their kernel values once.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows. With a precomputed kernel, their kernel values against the
            training rows.

        Returns
        -------
        ndarray of shape (n_Cs, n_rows)
            The scores, which for a regression are the predictions.
        """
        X = check_new_features(self, X)
        coef = self.dual_coefs[:, self._support].toarray()
        kernel = KernelChoice(**record_fields(self._kernel, KERNEL_CHOICE))
        expansion = ExpansionScorer(kernel, self._vectors, self._support, coef)
        return (expansion.scores(X, self._n_threads) + self.intercepts).T


@with_entries
def svm_path(
    X: Any,
    y: Any,
    Cs: Any,
    *,
    loss: str = "hinge",
    sample_weight: Any = None,
    epsilon: float = 0.1,
    kernel: Any = "rbf",
    gamma: float | str | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    fit_intercept: bool = True,
    screening: str | None = "auto",
    shrinking: bool = True,
    tol: float = 1e-3,
    cache_size: float = 500,
    class_weight: Any = None,
    max_iter: int = -1,
    max_time: float | None = None,
    random_state: Any = None,
    n_threads: int | None = None,
    verbose: bool = False,
) -> SVMPath:
    """Solve an SVM exactly at many values of C, each from the solution before it.

    ``screening="auto"`` is "ball" here, wherever the kernel allows screening.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_rows, n_features)
        The training rows, or with a precomputed kernel their square matrix.
    y : array-like of shape (n_rows,)
        The labels of two classes, or the targets.
    Cs : int or array-like
        Values of C, or how many to space logarithmically from 0.01 to 100.
    loss : {"hinge", "epsilon_insensitive"}, default="hinge"
        Classification or regression.
    sample_weight : array-like of shape (n_rows,), default=None
        Factors of C for the rows. A row of weight zero is as if absent.
    {epsilon}
    {kernel}
    gamma : float or {"scale", "auto", "variance"}, default=None
        The kernel's coefficient, or a rule for it: see :class:`ScreenedSVC`. None is
        "variance" for the RBF and Laplacian kernels, and "scale" for the others.
    {solver}
    {class_weight}
    {limits}
    {random_state}
    {running}

    Returns
    -------
    SVMPath
        The solutions, their duality gaps, and what screening proved.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from nbsgd import svm_path
    >>> X, y = make_moons(500, noise=0.2, random_state=0)
    >>> path = svm_path(X, y, [0.1, 1, 10])
    >>> path.decision_function(X[:5]).shape
    (3, 5)
    """
    gamma = default_rule(check_kernel(kernel)) if gamma is None else gamma
    settings = SolverSettings.check(locals())
    if settings.screening == "auto":  # the rows that it fixes are part of the result
        settings = replace(settings, screening="ball")
    Cs = check_Cs(Cs)
    ascending, places = np.unique(Cs, return_inverse=True)
    monitor = Monitor(
        ["step"], max_time=max_time, verbose=verbose, total=len(ascending)
    )
    is_regression = check_option("loss", loss, _LOSSES) != "hinge"
    data = check_training_data(X, y, sample_weight, numeric_target=is_regression)
    rows = _training_set(data, is_regression, class_weight)
    gamma = resolve_gamma(
        gamma, data.X, data.weight, kernel, feature_names=data.feature_names
    )
    training = Training(rows, settings, gamma, ascending)
    with monitor:
        path = training.run(SolveProgress(monitor), resolve_threads(n_threads))
    solutions = [path[place][0] for place in places]
    if not check_definite(training.kernel, rows, solutions):
        solutions = without_gaps(solutions)
    warn_of_shortfall(shortfall(solutions, settings.tol), "A solve on the path")
    return SVMPath(training, data, Cs, solutions, n_threads)


def _training_set(
    data: TrainingData, is_regression: bool, class_weight: Any
) -> TrainingSet:
    if is_regression:
        if class_weight is not None:
            raise ParameterError("class_weight must be None for a regression loss.")
        return TrainingSet.of_targets(data)
    rows = TrainingSet.of_labels(data, class_weight)
    if len(rows.members) > 2:
        raise ValueError(
            f"y has {len(rows.members)} classes, but svm_path takes two. Use "
            "ScreenedSVCCV for more, or loss='epsilon_insensitive' for a regression."
        )
    return rows
