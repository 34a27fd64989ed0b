"""The state from which an SGD run and its average can be resumed."""

from typing import Annotated, NamedTuple

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._io.constraints import Array, Count, DenseOrSparse, Positive, Seed, Vectors
from nbsgd._io.fields import stored
from nbsgd._solvers.sgd.averaging import Snapshots

# The fields of the core's `Progress`, which _core/sgd/step.pyx explains.
PROGRESS_FIELDS = (
    *("step", "n_maintained", "seed", "total_weight", "y_max"),
    *("recent_loss", "recent_weight", "block_loss", "block_weight"),
)


@stored("Inverse")
class Inverse(NamedTuple):
    """The inverse of the vectors' kernel matrix, which exact projection keeps."""

    matrix: Annotated[np.ndarray, Array("n_vectors", "n_vectors")]
    ridge: Positive
    n_swaps: Count


@stored("Checkpoint")
class Checkpoint(NamedTuple):
    """A copy of an `SGDRun`'s state. The core explains the first two parts."""

    vectors: Vectors
    stored: Annotated[np.ndarray, Array(None, 2, "n_outputs")]
    births: Annotated[np.ndarray, Array("n_vectors", dtype=np.int64)]
    scale: float
    norm: float
    scale_sum: float
    n_summed: Count
    retired: Annotated[Matrix, DenseOrSparse(None, "n_features")]
    retired_sums: Annotated[np.ndarray, Array(None, "n_outputs")]
    keeps_retired: bool
    inverse: Inverse | None

    step: Count
    n_maintained: Count
    seed: Seed
    total_weight: float
    y_max: float
    recent_loss: float
    recent_weight: float
    block_loss: float
    block_weight: float

    pace: Annotated[np.ndarray, Array("n_outputs", 3)]
    snapshots: list[Snapshots]
    origin: Count
    window_start: Count
    maintained_before_mean: Count

    def validate(self) -> None:
        if not self.origin <= self.window_start <= self.step:
            raise ValueError("the steps of the stream are out of order")
