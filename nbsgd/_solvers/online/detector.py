"""When a fresh start enters the race: after a jump in the loss, and now and then.

It is a control chart (Shewhart) on the mean losses of blocks of steps. It decides
nothing else, so a false alarm costs only time.
"""

import math
from dataclasses import dataclass

from nbsgd._io.constraints import Count, NonNegative
from nbsgd._io.fields import stored

BLOCK_STEPS = 480  # eight batches of the core

_LEAST_BLOCKS, _MEMORY_BLOCKS = 3, 16  # behind the loss's running mean and variance
# A jump is this many deviations, and this factor, above that mean.
_JUMP_DEVIATIONS, _JUMP_FACTOR = 4, 1.25
# Without a jump, the next start is at this multiple of the steps, or this much later.
_GROWTH, LONGEST_GAP = 4, 64 * BLOCK_STEPS


@stored("DriftDetector")
@dataclass
class DriftDetector:
    """A fresh start is due at step `due`."""

    due: Count = 3 * BLOCK_STEPS
    n_blocks: Count = 0
    mean: NonNegative = 0.0
    variance: NonNegative = 0.0

    def record(self, loss: float) -> None:
        """Note a block's mean loss, each row's taken before its step."""
        change = loss - self.mean
        if (
            self.n_blocks >= _LEAST_BLOCKS
            and change > _JUMP_DEVIATIONS * math.sqrt(self.variance)
            and loss > _JUMP_FACTOR * self.mean
        ):
            self.due = 0
        self.n_blocks = min(self.n_blocks + 1, _MEMORY_BLOCKS)
        share = 1 / self.n_blocks
        self.mean += share * change
        self.variance = (1 - share) * (self.variance + share * change * change)
        if not math.isfinite(self.variance):
            self.n_blocks, self.mean, self.variance = 0, 0.0, 0.0

    def postpone(self, step: int) -> None:
        """Note that a fresh start begins at this step."""
        self.due = min(_GROWTH * step, step + LONGEST_GAP)
