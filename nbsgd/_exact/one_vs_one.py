"""Solved problems as one model in LIBSVM's layout.

Support vectors are sorted by class. A vector of class i has one coefficient for each
other class j, in row j of `coef` if j < i and in row j - 1 otherwise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from nbsgd._common.arrays import row_blocks
from nbsgd._common.features import Matrix
from nbsgd._core.kernel.voting import count_votes
from nbsgd._exact.scoring import (
    ExpansionScorer,
    JointScorer,
    take_vectors,
    weight_vectors,
)
from nbsgd._exact.solver.settings import KernelChoice, check_kernel
from nbsgd._exact.solver.solutions import Solution, Solutions
from nbsgd._exact.solver.training import Training
from nbsgd._io.persistence import take_array, take_matrix, take_number

# Up to this many vectors a class, a sweep for each would cost more than float32 saves.
_FEW_VECTORS = 96


@dataclass(frozen=True)
class OneVsOneModel:
    """A decision function for each pair of classes, or one for a regression."""

    kernel: KernelChoice
    vectors: Matrix
    support: np.ndarray
    counts: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray

    @classmethod
    def assemble(cls, training: Training, solutions: Sequence[Solution]) -> Self:
        """Join the solutions of a training set's problems."""
        data, solved = training.data, Solutions.of(solutions)
        is_support = np.zeros(len(data.y), bool)
        is_support[solved.support] = True
        kept = np.flatnonzero(is_support[data.by_class])
        support = data.by_class[kept].astype(np.int32)
        column_of = np.zeros(len(data.y), np.intp)
        column_of[support] = np.arange(len(support))
        coef = np.zeros((max(1, len(data.edges) - 2), len(support)))
        if data.n_problems == 1:
            coef[0, column_of[solved.support]] = solved.coef
        else:
            lines = (data.pairs - [0, 1]).ravel()
            sides = 2 * solved.problem_of + (solved.coef > 0)
            coef[lines[sides], column_of[solved.support]] = solved.coef
        return cls(
            training.kernel,
            take_vectors(training.kernel, data.X, support),
            support,
            np.diff(kept.searchsorted(data.edges)).astype(np.int32),
            coef,
            solved.measures["intercept"].copy(),
        )

    @classmethod
    def restore(
        cls, state: Mapping[str, Any], shape_fit: tuple[int, int], n_classes: int
    ) -> Self:
        """Undo `export`, checking that the parts fit together."""
        kernel = KernelChoice(
            check_kernel(state["kernel"]),
            take_number(state, "gamma", low=0),
            take_number(state, "degree", low=0, integer=True),
            take_number(state, "coef0"),
        )
        support = take_array(state, "support", (None,), np.integer)
        counts = take_array(state, "n_support", (n_classes,), np.integer)
        if counts.min() < 0 or counts.sum() != len(support):
            raise ValueError("n_support does not add up to the support's size")
        is_precomputed = kernel.name == "precomputed"
        n_rows = min(shape_fit) if is_precomputed else shape_fit[0]
        if ((support < 0) | (support >= n_rows)).any():
            raise ValueError("support points outside the training rows")
        if is_precomputed:
            vectors = take_array(state, "support_vectors", (0, 0))
        else:
            shape = (len(support), shape_fit[1])
            vectors = take_matrix(state, "support_vectors", shape)
        coef = take_array(state, "dual_coef", (max(1, n_classes - 1), len(support)))
        n_pairs = max(1, n_classes * (n_classes - 1) // 2)
        intercept = take_array(state, "intercept", (n_pairs,))
        return cls(kernel, vectors, support, counts, coef, intercept)

    def export(self) -> dict[str, Any]:
        return {
            "kernel": self.kernel.name,
            "gamma": self.kernel.gamma,
            "degree": self.kernel.degree,
            "coef0": self.kernel.coef0,
            "support_vectors": self.vectors,
            "support": self.support,
            "n_support": self.counts,
            "dual_coef": self.coef,
            "intercept": self.intercept,
        }

    def scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        """Score checked rows: one column for each pair."""
        if self._scores_jointly(X):
            scores = self._joint.scores(X, n_threads)
            scores += self.intercept
            return scores
        scores = np.tile(self.intercept, (X.shape[0], 1))
        for expansion, (_, pairs) in zip(self._expansions, self._groups, strict=True):
            scores[:, pairs] += expansion.scores(X, n_threads)
        return scores

    def votes(self, X: Matrix, n_threads: int | None, *, graded: bool) -> np.ndarray:
        """Count each class's wins. If `graded`, its scores add less than 1/3."""
        n_rows, n_classes = X.shape[0], len(self.counts)
        votes = np.empty((n_rows, n_classes))
        for rows in row_blocks(n_rows, len(self.intercept)):
            block = X if rows.stop - rows.start >= n_rows else X[rows]
            votes[rows] = count_votes(self.scores(block, n_threads), n_classes, graded)
        return votes

    def weight_vectors(self) -> Matrix:
        """Return the w of each pair, for the linear kernel."""
        return weight_vectors(self.vectors, self.pair_coef)

    @cached_property
    def pair_coef(self) -> sparse.csr_array:
        """The coefficients as a matrix of pairs by support vectors."""
        pair_of = np.empty(self.coef.shape, np.intp)
        for vectors, pairs in self._groups:
            pair_of[:, vectors] = pairs[:, None]
        lines, columns = self.coef.nonzero()
        return sparse.csr_array(
            (self.coef[lines, columns], (pair_of[lines, columns], columns)),
            shape=(len(self.intercept), len(self.support)),
        )

    def _scores_jointly(self, X: Matrix) -> bool:
        """Whether one float64 sweep of all vectors beats one for each class."""
        n_classes, n_vectors = len(self.counts), len(self.support)
        if n_classes <= 2 or not n_vectors or self.kernel.is_supplied:
            return False
        if self.kernel.name == "linear":  # a class then needs only a w for each other
            return n_vectors <= n_classes * max(n_classes, _FEW_VECTORS)
        return X.dtype == np.float64 or n_vectors <= n_classes * _FEW_VECTORS

    @cached_property
    def _joint(self) -> JointScorer:
        return JointScorer(self.kernel.spec, self.vectors, self.counts, self.coef)

    @cached_property
    def _groups(self) -> list[tuple[slice, np.ndarray]]:
        """Ranges of vectors, each with the pairs that its rows of `coef` serve."""
        n_classes = len(self.counts)
        if n_classes <= 2:
            return [(slice(None), np.zeros(1, np.intp))]
        number = np.zeros((n_classes, n_classes), np.intp)
        number[np.triu_indices(n_classes, 1)] = np.arange(len(self.intercept))
        number += number.T
        spans = pairwise(np.r_[0, np.cumsum(self.counts)])
        return [
            (slice(*span), np.delete(number[code], code))
            for code, span in enumerate(spans)
        ]

    @cached_property
    def _expansions(self) -> list[ExpansionScorer]:
        vectors, support, coef = self.vectors, self.support, self.coef
        return [
            ExpansionScorer(self.kernel, vectors[part], support[part], coef[:, part])
            for part, _ in self._groups
        ]
