"""When a stream takes a closer look at its rows.

The steps are counted in blocks. Now and then a block is held as a *probe*: rows that no
snapshot has seen, on which the average and the frame are checked. Probes come ever more
rarely while all is well, and at once after a jump in the loss.
"""

import math
from dataclasses import dataclass, field
from typing import Self

from nbsgd._io.constraints import Count, NonNegative
from nbsgd._io.fields import stored
from nbsgd._solvers.online.held import HeldRows
from nbsgd._solvers.online.statistics import Shift
from nbsgd._solvers.sgd.averaging import Snapshots

BLOCK_STEPS = 480  # eight batches of the core

_GAP_GROWTH = 4
_LONGEST_GAP = 64 * BLOCK_STEPS
_LEAST_BLOCKS, _MEMORY_BLOCKS = 3, 16  # behind the loss's running mean and variance
# A jump is this many deviations, and this factor, above that mean.
_JUMP_DEVIATIONS, _JUMP_FACTOR = 4, 1.25
# A misfit counts once it has lasted for this share of the stream before it. A burst
# must not cost a model, and still less a quiet stretch, which does no harm meanwhile.
_WIDE_SHARE, _NARROW_SHARE = 1 / 8, 3


@stored("DriftDetector")
@dataclass
class DriftDetector:
    """The probe of the steps from `due` on is being held once they have begun."""

    due: Count
    gap: Count = _LONGEST_GAP
    n_blocks: Count = 0
    shift: Count = Shift.NONE
    shift_since: Count = 0
    mean: NonNegative = 0.0
    variance: NonNegative = 0.0
    validation: HeldRows = field(default_factory=HeldRows)
    recent: list[Snapshots] = field(default_factory=list)  # as the probe began

    @classmethod
    def after(cls, step: int) -> Self:
        """Watch from this step on."""
        return cls(next_block(step + BLOCK_STEPS))

    def sees_jump(self, loss: float) -> bool:
        """Note a block's mean loss, each row's taken before its step."""
        change = loss - self.mean
        is_jump = (
            self.n_blocks >= _LEAST_BLOCKS
            and change > _JUMP_DEVIATIONS * math.sqrt(self.variance)
            and loss > _JUMP_FACTOR * self.mean
        )
        self.n_blocks = min(self.n_blocks + 1, _MEMORY_BLOCKS)
        share = 1 / self.n_blocks
        self.mean += share * change
        self.variance = (1 - share) * (self.variance + share * change * change)
        if not math.isfinite(self.variance):
            self.n_blocks, self.mean, self.variance = 0, 0.0, 0.0
        return is_jump

    def check_soon(self, due: int) -> None:
        """Probe at this step, and soon again."""
        self.due, self.gap, self.recent = due, BLOCK_STEPS // _GAP_GROWTH, []

    def back_off(self, step: int, age: int) -> None:
        """Plan the next probe, for an average that began `age` steps ago."""
        self.gap = min(_GAP_GROWTH * self.gap, _LONGEST_GAP)
        self.due = next_block(step + min(self.gap, age // 2) - 1)

    def has_lasted(self, shift: Shift, step: int) -> bool:
        """Note what the probe that ends here shows, and tell whether to act on it."""
        if shift != self.shift or not shift:
            self.shift, self.shift_since = shift, step - BLOCK_STEPS
            return False
        share = _WIDE_SHARE if shift.is_wide else _NARROW_SHARE
        return step - self.shift_since >= share * self.shift_since

    def look_again(self, step: int) -> None:
        """Probe no later than when a wide misfit would count."""
        counts = next_block(int((1 + _WIDE_SHARE) * self.shift_since) - BLOCK_STEPS)
        self.due = min(self.due, max(counts, step))


def next_block(step: int) -> int:
    """The first end of a block beyond this step."""
    return step - step % BLOCK_STEPS + BLOCK_STEPS
