"""svm_path: the exact solutions at many values of C."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from scipy import sparse

from nbsgd._common.column_names import read_names
from nbsgd._common.features import Matrix, check_features
from nbsgd._common.monitor import Monitor
from nbsgd._common.parameters import ParameterError, check_Cs, check_option
from nbsgd._common.run import Run
from nbsgd._data.dataset import Dataset
from nbsgd._data.schema import Labels, Schema
from nbsgd._estimators.exact.docstrings import documented
from nbsgd._io.constraints import Array, DenseOrSparse
from nbsgd._io.fields import read_record, stored, write_record
from nbsgd._io.migration import migrate_path
from nbsgd._io.persistence import from_pickle, to_pickle
from nbsgd._io.pickling import PickledByStoredName
from nbsgd._kernel.centring import centred, far_centre, scores_at, sums_to_zero
from nbsgd._kernel.gamma import default_rule
from nbsgd._kernel.spec import KernelSpec, check_kernel
from nbsgd._model.fitted import EstimatorSpec
from nbsgd._model.scoring import ExpansionScorer, take_vectors
from nbsgd._objective.base import Objective
from nbsgd._objective.classification import Hinge
from nbsgd._objective.names import make_objective
from nbsgd._objective.regression import EpsilonInsensitive
from nbsgd._solvers.dual.definite import check_definite, without_gaps
from nbsgd._solvers.dual.learner import ExactLearner
from nbsgd._solvers.dual.progress import SolveProgress
from nbsgd._solvers.dual.solutions import Solution
from nbsgd._solvers.dual.training import Training, unconverged_gap, warn_of_gap

_LOSSES = (Hinge.name, EpsilonInsensitive.name)
_ForEachC: TypeAlias = Annotated[np.ndarray, Array("n_Cs", finite=False)]


@stored("SVMPath")
@dataclass(eq=False, repr=False)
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

    Cs: _ForEachC
    dual_coefs: Annotated[Any, DenseOrSparse("n_Cs", "n_rows")]
    intercepts: _ForEachC
    dual_gaps: _ForEachC
    losses: _ForEachC
    times: _ForEachC
    screened_at_zero: Annotated[np.ndarray, Array("n_Cs", "n_rows", dtype=np.bool_)]
    screened_at_bound: Annotated[np.ndarray, Array("n_Cs", "n_rows", dtype=np.bool_)]
    classes: Labels | None
    _n_active: Annotated[np.ndarray, Array("n_Cs", dtype=np.integer)] | None
    _weight: Annotated[np.ndarray, Array("n_rows")]
    _n_threads: int | None
    _kernel: KernelSpec
    _support: Annotated[np.ndarray, Array(None, dtype=np.integer)]
    _vectors: Annotated[Matrix, DenseOrSparse(None, None)]
    _schema: Schema

    @property
    def n_features_in_(self) -> int:
        return self._schema.n_features

    def __getstate__(self) -> dict[str, Any]:
        record = write_record(self)
        attached = {k: v for k, v in vars(self).items() if k not in record.fields}
        return to_pickle(record) | {"attached": attached}

    def __setstate__(self, state: dict[str, Any]) -> None:
        record, attached = migrate_path(state, from_pickle(state))
        vars(self).update(vars(read_record(record, SVMPath)), **attached)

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
        X = self._schema.check_rows(X, check_features, "SVMPath")
        coef = self.dual_coefs[:, self._support].toarray()
        vectors = self._vectors
        if self._kernel.name == "linear" and sums_to_zero(coef, self.intercepts):
            vectors = centred(vectors, far_centre(vectors))
        expansion = ExpansionScorer(self._kernel, vectors, self._support, coef)
        return (expansion.scores(X, self._n_threads) + self.intercepts).T


@documented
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
    learner = ExactLearner(EstimatorSpec("SVMPath", dict(locals())))
    if learner.settings.screening == "auto":  # the rows that it fixes are a result
        learner = learner.replace(screening="ball")
    Cs, run = check_Cs(Cs), Run.of(learner.parameters)
    objective = make_objective(check_option("loss", loss, _LOSSES))
    data = _dataset(X, y, sample_weight, objective, class_weight)
    ascending, inverse = np.unique(Cs, return_inverse=True)
    training, _ = learner.pose(data, ascending.tolist(), run)
    with Monitor(run, ["step"], total=len(ascending)) as monitor:
        path = training.run(SolveProgress(monitor), run.n_threads)
    solutions = [path[index][0] for index in inverse]
    if not check_definite(training.kernel, training.problems, solutions):
        solutions = without_gaps(solutions)
    warn_of_gap(
        unconverged_gap(solutions, training.settings.tol), "A solve on the path"
    )
    return _collect(training, Cs, solutions, n_threads)


def _dataset(
    X: Any, y: Any, sample_weight: Any, objective: Objective, class_weight: Any
) -> Dataset:
    rows, is_regression = check_features(X), not objective.is_classification
    schema = Schema(rows.shape[1], read_names(X))
    data = Dataset.check(rows, y, sample_weight, schema, numeric=is_regression)
    if is_regression:
        if class_weight is not None:
            raise ParameterError("class_weight must be None for a regression loss.")
        return data
    data = data.with_classes(class_weight)
    if data.schema.n_classes > 2:
        raise ValueError(
            f"y has {data.schema.n_classes} classes, but svm_path takes two. Use "
            "ScreenedSVCCV for more, or loss='epsilon_insensitive' for a regression."
        )
    return data


def _collect(
    training: Training, Cs: np.ndarray, solutions: list[Solution], n_threads: int | None
) -> SVMPath:
    problems, statuses = training.problems, [each.status for each in solutions]
    supports = [status.support for status in statuses]
    coefs = np.concatenate([solution.coef for solution in solutions])
    starts, shape = np.cumsum([0, *map(len, supports)]), (len(Cs), len(problems.y))
    dual_coefs = sparse.csr_array((coefs, np.concatenate(supports), starts), shape)
    at_zero, at_bound = np.zeros((2, *shape), bool)
    for index, solution in enumerate(solutions):
        at_zero[index][problems.present] = solution.at_zero
        at_bound[index][problems.present] = solution.at_bound
    n_active = np.array([status.n_active for status in statuses])
    support = np.flatnonzero(np.bincount(dual_coefs.indices))
    vectors = take_vectors(training.kernel, problems.X, support)
    intercepts = np.array([solution.intercept for solution in solutions])
    if training.centre.nnz:
        intercepts -= scores_at(training.centre, vectors, dual_coefs[:, support])
    return SVMPath(
        Cs,
        dual_coefs,
        intercepts=intercepts,
        dual_gaps=np.array([status.gap for status in statuses]),
        losses=np.array([solution.loss for solution in solutions]),
        times=np.array([solution.seconds for solution in solutions]),
        screened_at_zero=at_zero,
        screened_at_bound=at_bound,
        classes=problems.classes,
        _n_active=n_active if training.settings.shrinking else None,
        _weight=problems.weight.copy(),
        _n_threads=n_threads,
        _kernel=training.kernel,
        _support=support,
        _vectors=vectors,
        _schema=problems.data.schema,
    )
