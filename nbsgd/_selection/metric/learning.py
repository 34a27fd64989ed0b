"""Learn a family's parameters by Adam, on the leave-one-out loss of small blocks.

Every other block is a random sample, which shows the target's broad shape. The rest
are regions of neighbours, which show the detail that all rows together can resolve.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from nbsgd._common.run import Run
from nbsgd._selection.metric.families import Family, Parameters, exponent
from nbsgd._selection.metric.leave_one_out import LeaveOneOut, log_loss_gradient
from nbsgd._selection.metric.regions import split_regions
from nbsgd._selection.metric.targets import Targets

# The size of a block is interpolated by the rows. More rows justify more work.
_ROWS = (100, 2_000, 20_000, 200_000)
_BLOCK_ROWS = (256, 256, 384, 512)

# By parameter: Adam's step, and the deviation of a prior around zero.
_RATES_AND_PRIORS = {
    "overall": (0.1, 3.0),
    "scales": (0.2, 1.0),
    "ranks": (0.06, 0.5),
    "pieces": (0.14, 1.0),
    "matrix": (0.02, 0.3),
    "exponent": (0.15, 1.5),
    "ridge": (0.2, 3.0),
    "sharpness": (0.06, 1.0),
}
# The scales' prior is Student's t, since a few may dwarf all others.
_DEGREES_OF_FREEDOM = 2
_BETA_1, _BETA_2 = 0.8, 0.95
_FIRST_RIDGE, _LEAST_RIDGE, _FIRST_SHARPNESS = 0.1, 1e-4, 4.0
_ERROR_DECAY, _LEAST_ERROR = 0.9, 1e-6
_WEIGHT_RANGE = (1e-3, 1e2)  # in a ridge, so that the matrix stays well conditioned
# The commonest class is undersampled to this multiple of the other rows, so that a
# block holds enough of those.
_LARGEST_MAJORITY = 9


class Schedule(NamedTuple):
    """The number of Adam's steps, and of the rounds that they are divided into."""

    steps: tuple[int, ...] = (30, 70, 100, 200)  # at each of `_ROWS`
    isotropic_steps: int = 30  # enough for a width and a ridge
    n_rounds: int = 5  # each cuts the regions anew


class Metric(NamedTuple):
    """What was learned, and the share of the targets' variance that it leaves."""

    parameters: Parameters
    unexplained: float

    @classmethod
    def average(cls, metrics: Sequence[Self]) -> Self:
        parameters = {
            key: np.mean([each.parameters[key] for each in metrics], axis=0)
            for key in metrics[0].parameters
        }
        return cls(parameters, float(np.mean([each.unexplained for each in metrics])))

    @property
    def error(self) -> float:
        """The size of a standardised target's residuals."""
        return math.sqrt(self.unexplained)

    @property
    def ridge(self) -> float:
        return _FIRST_RIDGE * math.exp(self.parameters["ridge"][0]) + _LEAST_RIDGE


class MetricLearner:
    """Learns from the rows `train` of the features."""

    def __init__(
        self,
        family: Family,
        features: Any,
        targets: Targets,
        train: np.ndarray,
        seed: int,
        schedule: Schedule,
    ) -> None:
        self._family, self._features, self._targets = family, features, targets
        self._rng = np.random.default_rng(seed)
        self._rows = self._undersampled(train)
        sample = targets.outputs(self._rows[: _ROWS[1]])
        self._mean = sample.mean(axis=0)
        self._variance = float(sample.var(axis=0).sum()) if targets.n_classes else 1.0
        self.parameters = family.start() | {
            "ridge": np.zeros(1),
            "sharpness": np.zeros(1),
        }
        self._squared_error = math.nan
        size = math.log(len(self._rows))
        self._block_rows = int(np.interp(size, np.log(_ROWS), _BLOCK_ROWS))
        n_steps = float(np.interp(size, np.log(_ROWS), schedule.steps))
        if family.is_isotropic:
            n_steps = schedule.isotropic_steps
        self._n_rounds = schedule.n_rounds
        self._round_steps = 2 * round(n_steps / self._n_rounds / 2)

    def run(self, max_time: float | None) -> Metric:
        """Take all steps, or as many as there is time for."""
        clock, adam = Run(max_time=max_time), _Adam()
        for step, (rows, prepared) in enumerate(self._blocks()):
            gradient = self.gradient(rows, prepared)
            done = max(
                step / (self._n_rounds * self._round_steps),
                clock.elapsed / (max_time or math.inf),
            )
            decay = min(1, 2 * max(0, 1 - done))  # falls to zero in the second half
            for key, value in self.parameters.items():
                rate = _RATES_AND_PRIORS[key][0]
                prior = _prior_gradient(key, value) / len(self._rows)
                slope = gradient[key] / len(rows) + prior
                value -= decay * rate * adam.direction(key, slope, step)
            if clock.stopped:
                break
        return Metric(self.parameters, self._squared_error / (self._variance or 1))

    def gradient(self, rows: np.ndarray, prepared: Any) -> Parameters:
        """Differentiate a block's summed negative log likelihood."""
        outputs, weight = self._targets.outputs(rows), self._targets.weight[rows]
        ridge = Metric(self.parameters, 0).ridge
        embedded, pull_back = self._family.embed(self.parameters, prepared)
        ridges = ridge / weight.clip(*_WEIGHT_RANGE)
        parts = None if self._targets.parts is None else self._targets.parts[rows]
        kernel, power = self._family.kernel, exponent(self.parameters)
        fit = LeaveOneOut(kernel, embedded, outputs - self._mean, ridges, parts, power)
        if self._targets.n_classes:
            sharpness = _FIRST_SHARPNESS * math.exp(self.parameters["sharpness"][0])
            by_residual, by_sharpness = log_loss_gradient(
                outputs, fit.residuals, weight, sharpness
            )
            errors = softmax(sharpness * (outputs - fit.residuals), axis=1) - outputs
            self._update_error(errors, weight)
        else:
            self._update_error(fit.residuals, weight)
            by_residual = weight[:, None] * fit.residuals / self._squared_error
            by_sharpness = 0.0
        gradient = fit.gradient(by_residual)
        return pull_back(gradient) | {
            "ridge": np.array([gradient.by_log_ridge * (1 - _LEAST_RIDGE / ridge)]),
            "sharpness": np.array([by_sharpness]),
        }

    def _update_error(self, errors: np.ndarray, weight: np.ndarray) -> None:
        latest = weight @ np.square(errors).sum(axis=1) / len(errors)
        earlier = latest if math.isnan(self._squared_error) else self._squared_error
        mean = _ERROR_DECAY * earlier + (1 - _ERROR_DECAY) * latest
        self._squared_error = max(mean, _LEAST_ERROR)

    def _undersampled(self, rows: np.ndarray) -> np.ndarray:
        rows = self._rng.permutation(rows)
        if not self._targets.n_classes:
            return rows
        codes = self._targets.y[rows]
        is_major = codes == np.bincount(codes).argmax()
        most = max(_LARGEST_MAJORITY * np.count_nonzero(~is_major), _BLOCK_ROWS[0])
        return self._rng.permutation(rows[~is_major | (is_major.cumsum() <= most)])

    def _blocks(self) -> Iterator[tuple[np.ndarray, Any]]:
        """Yield each step's rows, and their prepared features."""
        samples, half = self._samples(), self._round_steps // 2
        for index in range(self._n_rounds):
            # The first round has no regions, since noise features still set distances.
            others = self._regions(half) if index else samples
            pairs = zip(islice(samples, half), others, strict=False)
            blocks = list(chain.from_iterable(pairs))
            used = np.unique(np.concatenate(blocks))
            prepared = self._family.prepare(self._features[used])
            for rows in blocks:
                yield rows, prepared[used.searchsorted(rows)]

    def _samples(self) -> Iterator[np.ndarray]:
        n_blocks = math.ceil(len(self._rows) / self._block_rows)
        while True:
            yield from np.array_split(self._rng.permutation(self._rows), n_blocks)

    def _regions(self, count: int) -> Iterator[np.ndarray]:
        X = self._family.embedding(self.parameters).apply(self._features)
        regions = split_regions(X, self._rows, self._block_rows, self._rng, count)
        return cycle([regions[i] for i in self._rng.permutation(len(regions))])


def _prior_gradient(key: str, value: np.ndarray) -> np.ndarray:
    """Return the gradient of a parameter's negative log prior."""
    variance = _RATES_AND_PRIORS[key][1] ** 2
    if key == "scales":
        return (
            (_DEGREES_OF_FREEDOM + 1)
            * value
            / (_DEGREES_OF_FREEDOM * variance + value**2)
        )
    return value / variance


class _Adam:
    """Adam with one second moment for each row, so steep entries move furthest."""

    def __init__(self) -> None:
        self._moments: dict[str, tuple[Any, Any]] = {}

    def direction(self, key: str, slope: np.ndarray, step: int) -> np.ndarray:
        first, second = self._moments.get(key, (0.0, 0.0))
        first = _BETA_1 * first + (1 - _BETA_1) * slope
        second = _BETA_2 * second + (1 - _BETA_2) * (slope**2).mean(-1, keepdims=True)
        self._moments[key] = first, second
        size = np.sqrt(second / (1 - _BETA_2 ** (step + 1)))
        return first / (1 - _BETA_1 ** (step + 1)) / (size + 1e-12)
