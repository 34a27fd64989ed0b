"""The result of a solve, and those of all pairs of classes at one C as arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from nbsgd._core.dual.batch import MEASURES
from nbsgd._solvers.dual.progress import Status

_NOTHING_SCREENED = np.zeros(0, bool)


class Solution(NamedTuple):
    """The result of a solve. `coef` belongs to the rows `status.support`."""

    status: Status
    coef: np.ndarray
    intercept: float
    loss: float
    violation: float
    seconds: float
    at_zero: np.ndarray
    at_bound: np.ndarray


class Part(NamedTuple):
    """Some problems' solutions. Their supports and coefficients lie end to end."""

    indices: np.ndarray
    measures: np.ndarray
    counts: np.ndarray
    support: np.ndarray
    coef: np.ndarray

    @classmethod
    def of(cls, solutions: dict[int, Solution]) -> Self:
        """Lay out numbered solutions, of which there is at least one."""
        measures = np.empty(len(solutions), MEASURES)
        for index, each in enumerate(solutions.values()):
            values = each._asdict() | each.status._asdict()
            measures[index] = tuple(values[name] for name in MEASURES.names or ())
        coefs = [each.coef for each in solutions.values()]
        return cls(
            np.array(list(solutions), np.intp),
            measures,
            np.array([len(coef) for coef in coefs], np.intp),
            np.concatenate([each.status.support for each in solutions.values()]),
            np.concatenate(coefs),
        )


@dataclass(frozen=True)
class Solutions(Sequence[Solution]):
    """One `Solution` for each problem. Whole arrays are much faster than each in turn.

    `measures` has a record for each problem, with the numbers of a `Solution` and of
    its status. Problem i has the entries `starts[i]` to `starts[i] + counts[i]` of
    `support`, `coef` and `problem_of`.
    """

    measures: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    support: np.ndarray
    coef: np.ndarray
    problem_of: np.ndarray
    _whole: dict[int, Solution] = field(repr=False)

    @classmethod
    def join(cls, parts: list[Part], whole: dict[int, Solution]) -> Self:
        """Join parts and single solutions, which hold each problem once."""
        parts = [*parts, Part.of(whole)] if whole else parts
        joined = parts[0]
        if len(parts) > 1:
            joined = Part(*map(np.concatenate, zip(*parts, strict=True)))
        order, counts = np.argsort(joined.indices), joined.counts
        return cls(
            joined.measures[order],
            (counts.cumsum() - counts)[order],
            counts[order],
            joined.support,
            joined.coef,
            joined.indices.repeat(counts),
            whole,
        )

    @classmethod
    def of(cls, solutions: Sequence[Solution]) -> "Solutions":
        """Return any sequence of solutions in this form."""
        if isinstance(solutions, Solutions):
            return solutions
        return cls.join([], dict(enumerate(solutions)))

    def __len__(self) -> int:
        return len(self.measures)

    def __iter__(self) -> Iterator[Solution]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if index in self._whole:
            return self._whole[index]
        step, n_active, n_screened, objective, gap, *rest = self.measures[index].item()
        entries = slice(self.starts[index], self.starts[index] + self.counts[index])
        status = Status(
            step, objective, gap, n_active, n_screened, self.support[entries]
        )
        return Solution._make(
            (status, self.coef[entries], *rest, _NOTHING_SCREENED, _NOTHING_SCREENED)
        )
