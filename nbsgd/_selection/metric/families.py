"""Families of embeddings, with the gradient by their parameters.

Every parameter is zero at the start, and most are logarithms of factors.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import toeplitz
from scipy.special import expit
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils.sparsefuncs import mean_variance_axis

from nbsgd._common.features import Matrix
from nbsgd._data.knots import Knots
from nbsgd._kernel.spec import KernelSpec, sample_rows
from nbsgd._model.embedding import Mixed, Scales, Warps, centred
from nbsgd._selection.metric.leave_one_out import KernelGradient

Parameters: TypeAlias = dict[str, np.ndarray]
Pullback: TypeAlias = Callable[[KernelGradient], Parameters]

# By kernel: how near to the ranks a warp starts, and how freely its pieces vary. The
# RBF kernel is for smooth targets, which kinks would spoil.
_RANK_SHARE = {"laplacian": 0.5, "rbf": 0.25}
_ROUGHNESS = {"laplacian": 0.7, "rbf": 0.3}
_NEIGHBOUR_CORRELATION = 0.6  # of two pieces' slopes, before any data is seen
_LEAST_SLOPE = 1e-6  # of a piece under the linear warp, relative to the ranks
_NEGLIGIBLE = 0.01  # a feature's range, relative to the mean of all

_FREELY_MIXED, _MOST_MIXED = 64, 512  # features
_WARPS_PER_SECOND = 600  # of max_time; beyond, the features are only standardised
_MOST_SCALED = 1024  # sparse features that each learn a scale; blocks are made dense
_FEWEST_ALIKE, _ALIKE_SPREAD = 16, 10.0  # features, and largest over median deviation


class WarpFamily:
    """A piece's log increment sums a global, a feature's and a piece's parameter."""

    is_isotropic = False

    def __init__(self, kernel: str, knots: Knots, sample: np.ndarray) -> None:
        self.kernel, self.name, self._knots = kernel, "warped", knots
        self._exists = knots.rank_increments > 0
        self._is_binary = knots.n_pieces <= 1
        ranks = np.where(self._exists, knots.rank_increments, 1.0)
        linear = np.maximum(knots.linear_increments, _LEAST_SLOPE * ranks)
        self._to_ranks = np.log(ranks / linear) * self._exists
        self._base = np.log(linear) + _RANK_SHARE[kernel] * self._to_ranks
        prior = toeplitz(_NEIGHBOUR_CORRELATION ** np.arange(ranks.shape[1]))
        self._smoother = _ROUGHNESS[kernel] * np.linalg.cholesky(prior)
        self._base -= np.log(
            _spread(kernel, self.embedding(self.start()).apply(sample))
        )

    def start(self) -> Parameters:
        n_features = len(self._base)
        return {
            "overall": np.zeros(1),
            "scales": np.zeros((n_features, 1)),
            "ranks": np.zeros((n_features, 1)),
            "pieces": np.zeros(self._base.shape),
        }

    def embedding(self, parameters: Parameters, least: float = _NEGLIGIBLE) -> Warps:
        """Leave out the features whose range is below the `least` share of the mean."""
        values = np.pad(self._increments(parameters).cumsum(axis=1), ((0, 0), (1, 0)))
        # Ranges are capped at 1, so that a huge one does not make others negligible.
        ranges = np.minimum(values[:, -1], 1)
        kept = np.flatnonzero(ranges >= least * ranges.mean())
        return Warps(kept, self._knots.locations[kept], values[kept])

    def prepare(self, features: np.ndarray) -> np.ndarray:
        """Precompute for some rows what does not depend on the parameters."""
        return self._knots.positions(features)

    def embed(self, parameters: Parameters, prepared: Any) -> tuple[Matrix, Pullback]:
        """Return a block's rows, and the vector-Jacobian product by the parameters."""
        rows, pull_back = self.warp(parameters, prepared)
        return rows, lambda g: pull_back(g.by_rows(self.kernel, rows, self._is_binary))

    def warp(
        self, parameters: Parameters, prepared: Any
    ) -> tuple[np.ndarray, Callable[[np.ndarray], Parameters]]:
        """As `embed`, but from the gradient by the rows."""
        increments = self._increments(parameters)
        pieces = prepared.astype(np.intp)
        along = prepared - pieces
        pieces += np.arange(0, increments.size, increments.shape[1])
        rows = increments.cumsum(axis=1).take(pieces) - (1 - along) * increments.take(
            pieces
        )

        def by_piece(values: np.ndarray) -> np.ndarray:
            sums = np.bincount(pieces.ravel(), values.ravel(), increments.size)
            return sums.reshape(increments.shape)

        def pull_back(by_rows: np.ndarray) -> Parameters:
            # An increment counts in full for rows beyond its piece, and partly within.
            up_to = by_piece(by_rows).cumsum(axis=1)
            by_log = increments * (up_to[:, -1:] - up_to + by_piece(by_rows * along))
            return {
                "overall": by_log.sum()[None],
                "scales": by_log.sum(axis=1, keepdims=True),
                "ranks": (by_log * self._to_ranks).sum(axis=1, keepdims=True),
                "pieces": by_log @ self._smoother,
            }

        return rows, pull_back

    def _increments(self, parameters: Parameters) -> np.ndarray:
        logs = self._base + parameters["overall"] + parameters["scales"]
        logs += parameters["ranks"] * self._to_ranks
        return np.exp(logs + parameters["pieces"] @ self._smoother.T) * self._exists


class MixedFamily:
    """Warps, then a full matrix that starts as the identity, and a learned exponent."""

    is_isotropic, kernel, name = False, "rbf", "mixed"

    def __init__(self, warps: WarpFamily, n_features: int) -> None:
        self._warps, self.prepare = warps, warps.prepare
        self._identity = np.eye(n_features)
        # The noise in a row of the matrix adds up as the root of its length.
        self._unit = min(1.0, math.sqrt(_FREELY_MIXED / n_features))

    def start(self) -> Parameters:
        own = {"matrix": np.zeros_like(self._identity), "exponent": np.zeros(1)}
        return self._warps.start() | own

    def embedding(self, parameters: Parameters) -> Mixed:
        return Mixed(self._warps.embedding(parameters, 0), self._matrix(parameters))

    def embed(self, parameters: Parameters, prepared: Any) -> tuple[Matrix, Pullback]:
        """Return a block's rows, and the vector-Jacobian product by the parameters."""
        warped, pull_back = self._warps.warp(parameters, prepared)
        matrix, share = self._matrix(parameters), expit(parameters["exponent"])
        rows = warped @ matrix.T

        def pull_back_all(gradient: KernelGradient) -> Parameters:
            by_rows = gradient.by_rows(self.kernel, rows)
            return pull_back(by_rows @ matrix) | {
                "matrix": self._unit * warped.T @ by_rows,
                "exponent": gradient.by_exponent * share * (1 - share),
            }

        return rows, pull_back_all

    def _matrix(self, parameters: Parameters) -> np.ndarray:
        return self._identity + self._unit * parameters["matrix"].T


def exponent(parameters: Parameters) -> float | None:
    """Return the kernel's exponent, between 1 and 2, if the family learns one."""
    return (
        1 + float(expit(parameters["exponent"][0]))
        if "exponent" in parameters
        else None
    )


class ScaleFamily:
    """Multiples of given scales: one for each feature, or if isotropic one for all."""

    def __init__(
        self,
        kernel: str,
        name: str,
        scales: Scales,
        sample: Matrix,
        *,
        is_isotropic: bool,
    ) -> None:
        self.kernel, self.name, self.is_isotropic = kernel, name, is_isotropic
        factors = scales.factors / _spread(kernel, scales.apply(sample))
        self._scales = Scales(scales.centre, factors)

    def start(self) -> Parameters:
        own = (
            {}
            if self.is_isotropic
            else {"scales": np.zeros((len(self._scales.kept), 1))}
        )
        return {"overall": np.zeros(1)} | own

    def embedding(self, parameters: Parameters) -> Scales:
        factors = self._scales.factors * self._multiples(parameters)
        return Scales(self._scales.centre, factors)

    def prepare(self, features: Matrix) -> Matrix:
        """Precompute for some rows what does not depend on the parameters."""
        return self._scales.apply(features)

    def embed(self, parameters: Parameters, prepared: Any) -> tuple[Matrix, Pullback]:
        """Return a block's rows, and the vector-Jacobian product by the parameters."""
        multiples = self._multiples(parameters)
        rows = (
            prepared * multiples[0]
            if self.is_isotropic
            else prepared.toarray() * multiples
        )

        def pull_back(gradient: KernelGradient) -> Parameters:
            if self.is_isotropic:
                return {"overall": np.array([gradient.by_log_scale(self.kernel)])}
            is_binary = ((rows == rows.min(axis=0)) | (rows == rows.max(axis=0))).all(0)
            by_log = (gradient.by_rows(self.kernel, rows, is_binary) * rows).sum(axis=0)
            return {"overall": by_log.sum()[None], "scales": by_log[:, None]}

        return rows, pull_back

    def _multiples(self, parameters: Parameters) -> np.ndarray:
        return np.exp(parameters["overall"] + parameters.get("scales", 0)).ravel()


Family: TypeAlias = WarpFamily | MixedFamily | ScaleFamily


def choose_families(
    sample: Any, is_numeric: bool, seconds: float = math.inf
) -> list[Family]:
    """Return the families worth learning for features like these, in so much time."""
    if sparse.issparse(sample):
        return _sparse_families(sample)
    if sample.shape[1] > max(_WARPS_PER_SECOND * seconds, _FREELY_MIXED):
        standardised = StandardScaler().fit(sample)
        scales = Scales(standardised.mean_, 1 / standardised.scale_)
        return [ScaleFamily("rbf", "scaled", scales, sample, is_isotropic=True)]
    knots = Knots.fit(sample)
    laplacian, rbf = (WarpFamily(kernel, knots, sample) for kernel in _ROUGHNESS)
    width = sample.shape[1]
    families: list[Family] = [laplacian, rbf]
    if width <= _MOST_MIXED:
        families[1] = MixedFamily(rbf, width)
    spreads = sample.std(axis=0)
    is_alike = 0 < spreads.max() < _ALIKE_SPREAD * np.median(spreads)
    if is_numeric and is_alike and len(spreads) >= _FEWEST_ALIKE:
        scales = Scales(sample.mean(axis=0), np.full(len(spreads), 1 / spreads.max()))
        families.append(ScaleFamily("rbf", "plain", scales, sample, is_isotropic=True))
    return families


def _sparse_families(sample: Any) -> list[Family]:
    # The medians keep float32 from losing a column far from zero, and zeros stay zeros.
    centre = KernelSpec("rbf", 1.0).centre(sample_rows(sample)).toarray()[0]
    largest = MaxAbsScaler().fit(centred(sample, centre)).scale_
    is_wide = len(largest) > _MOST_SCALED
    plain = Scales(centre, np.full(len(largest), 1 / largest.max()))
    families: list[Family] = [
        ScaleFamily("rbf", "plain", plain, sample, is_isotropic=True)
    ]
    scaled = Scales(centre, 1 / largest)
    return families + [
        ScaleFamily(kernel, "scaled", scaled, sample, is_isotropic=is_wide)
        for kernel in (["rbf"] if is_wide else _ROUGHNESS)
    ]


def _spread(kernel: str, rows: Any) -> float:
    """Return the factor that the rows are too large by, for kernel values near 1/e."""
    if kernel == "laplacian":
        spread = abs(rows[1:] - rows[:-1]).sum() / max(1, rows.shape[0] - 1)
    else:
        variances = (
            mean_variance_axis(rows, 0)[1] if sparse.issparse(rows) else rows.var(0)
        )
        spread = np.sqrt(2 * variances.sum())
    return float(spread) or 1.0
