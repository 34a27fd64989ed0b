"""Fit the additive part, draw the vectors by its errors, and fit all parts together."""

from collections.abc import Callable

import numpy as np

from nbsgd._common.arrays import row_blocks, to_dense
from nbsgd._common.features import Matrix
from nbsgd._common.memory import require_memory
from nbsgd._common.monitor import Monitor
from nbsgd._common.parameters import (
    check_number,
    check_option,
    check_shared_parameters,
)
from nbsgd._common.run import Run
from nbsgd._common.threads import single_threaded_blas
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._data.targets import target_moments
from nbsgd._kernel.gamma import resolve_gamma
from nbsgd._kernel.matrices import RadialMatrix
from nbsgd._kernel.spec import RADIAL_KERNELS, KernelSpec
from nbsgd._model.fitted import Fitted
from nbsgd._model.semiparametric import Semiparametric
from nbsgd._solvers.learner import Learner
from nbsgd._solvers.semiparametric.basis import (
    KERNEL,
    LINEAR,
    AdditiveBasis,
    NystroemBasis,
)
from nbsgd._solvers.semiparametric.evidence import (
    Posterior,
    best_ridge_variance,
    map_with_blas,
)
from nbsgd._solvers.semiparametric.likelihood import Categorical, Gaussian, Likelihood

_SAMPLE_ROWS = 10_000  # that the knots come from
_RIDGE_ROWS, _MOST_COLUMNS = 3000, 2048
_RAMPS_PER_VECTOR = 0.7
_FIRST_VARIANCE = 0.05
_ADDITIVE_ROUNDS, _JOINT_ROUNDS = 8, 4
_UNIFORM_SHARE = 0.5  # of the mean error, added to each row's chance to be a vector


class SemiparametricLearner(Learner):
    """Minimises the squared error or the log loss."""

    def check(self) -> None:
        own = self.parameters
        check_shared_parameters(own)
        check_option("kernel", own["kernel"], RADIAL_KERNELS)
        check_number("exponent", own["exponent"], low=0, high=2, open_low=True)
        check_number("budget", own["budget"], low=1, integer=True)

    def fit(self, data: Dataset, run: Run, start: Fitted | None = None) -> Fitted:
        data = data if data.chosen is None else data.take(data.chosen)
        if data.X.shape[1] > _MOST_COLUMNS:
            raise ValueError(
                f"X has {data.X.shape[1]:,} columns, but a semiparametric model takes "
                f"at most {_MOST_COLUMNS:,}. Use an exact or a budgeted estimator."
            )
        budget = self.parameters["budget"]
        width = data.X.shape[1] + 2 * min(budget, 16 * len(data.y))
        require_memory(
            4.0 * width * (len(data.y) + 10 * width),
            f"Fitting {len(data.y):,} rows to {width:,} basis functions",
            "Use fewer rows or columns, or a smaller budget.",
        )
        with (
            Monitor(run, ("step", "stage")) as monitor,
            ThreadPool(run.n_threads) as pool,
            single_threaded_blas(),
        ):
            return Fitted(self._solve(data, monitor, pool), data.schema)

    def _solve(
        self, data: Dataset, monitor: Monitor, pool: ThreadPool
    ) -> Semiparametric:
        own, X, n_rows = self.parameters, data.X, len(data.y)
        rng = np.random.default_rng(self.draw_seed(2**63))
        likelihood, offset, scale = _likelihood(data)
        sample = to_dense(X[rng.permutation(n_rows)[:_SAMPLE_ROWS]])
        additive = AdditiveBasis(sample, int(_RAMPS_PER_VECTOR * own["budget"]))
        end, n_vectors = 1 + len(additive.groups), min(own["budget"], n_rows)
        features = np.ones((n_rows, end + n_vectors), np.float32)
        posterior = Posterior(likelihood, n_rows, pool, rng, lambda: monitor.stopped)

        _fill(features[:, 1:end], additive, X, pool, monitor.run)
        groups, kinds = additive.groups, additive.kinds
        linear = _linear_variance(posterior, features[:, 1 : 1 + X.shape[1]])
        variances = np.where(kinds == LINEAR, linear, _FIRST_VARIANCE)
        posterior.extend(features[:, :end], groups, kinds, variances)
        posterior.maximise_evidence(_ADDITIVE_ROUNDS)
        monitor.record(step=1, stage="additive")

        vectors = to_dense(X[_draw_vectors(posterior, n_vectors, rng)])
        kernel, exponent = self._kernel(data, monitor.run), float(own["exponent"])
        nystroem = NystroemBasis(RadialMatrix(kernel, exponent, vectors), vectors)
        _fill(features[:, end:], nystroem, X, pool, monitor.run)
        groups, kinds = np.zeros(n_vectors, np.intp), np.array([KERNEL])
        posterior.extend(features, groups, kinds, likelihood.variance)
        posterior.maximise_evidence(_JOINT_ROUNDS)
        posterior.find_mode(own["C"])
        monitor.record(step=2, stage="kernel")

        weights = scale * posterior.weights
        slopes, values, additive_constant = additive.function(weights[1:end])
        coef, kernel_constant = nystroem.function(weights[end:])
        return Semiparametric(
            kernel,
            exponent,
            vectors,
            coef,
            np.ascontiguousarray(slopes),
            additive.columns,
            additive.knots.locations,
            values,
            offset + weights[0] + additive_constant + kernel_constant,
            bool(data.schema.n_classes),
        )

    def _kernel(self, data: Dataset, run: Run) -> KernelSpec:
        name, gamma = self.parameters["kernel"], self.parameters["gamma"]
        names, warn = data.schema.feature_names, not run.is_nested
        return KernelSpec(
            name,
            resolve_gamma(
                gamma, data.X, data.sample_weight, name, warn=warn, feature_names=names
            ),
        )


def _likelihood(data: Dataset) -> tuple[Likelihood, float, float]:
    """Return it with the offset and the scale that were taken off the targets."""
    weight = data.all_weights / data.all_weights.mean()
    if data.schema.n_classes:
        return Categorical(data, weight), 0.0, 1.0
    mean, spread = target_moments(data.y, weight)
    return Gaussian((data.y - mean) / (spread or 1), weight), mean, spread


def _fill(
    out: np.ndarray,
    basis: Callable[[np.ndarray], np.ndarray],
    X: Matrix,
    pool: ThreadPool,
    run: Run,
) -> None:
    def fill(rows: slice) -> None:
        run.token.check()
        out[rows] = basis(to_dense(X[rows]))

    map_with_blas(pool, fill, row_blocks(len(out), 4 * out.shape[1]))


def _linear_variance(posterior: Posterior, X: np.ndarray) -> float:
    """Return the slopes' first prior variance, from a sample of the rows."""
    likelihood, step = posterior.likelihood, 1 + len(X) // _RIDGE_ROWS
    slopes = likelihood.gradient(posterior.scores)[::step]
    curvature = likelihood.curvatures(posterior.scores).mean()
    sample = X[::step] - X[::step].mean(axis=0, dtype=np.float64)
    found = best_ridge_variance(sample, slopes - slopes.mean(axis=0), curvature)
    return max(found, _FIRST_VARIANCE)


def _draw_vectors(
    posterior: Posterior, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Favour the rows that the additive part gets wrong, as an SVM's vectors are."""
    errors = np.abs(posterior.likelihood.gradient(posterior.scores)).sum(axis=1)
    chances = errors + (_UNIFORM_SHARE * errors.mean() or 1)
    return rng.choice(len(chances), count, replace=False, p=chances / chances.sum())
