"""Solved problems as one model in LIBSVM's layout.

Support vectors are sorted by class. A vector of class i has one coefficient for each
other class j, in row j of `coef` if j < i and in row j - 1 otherwise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from nbsgd._common.features import Matrix
from nbsgd._exact.scoring import (
    ExpansionScorer,
    row_blocks,
    take_vectors,
    weight_vectors,
)
from nbsgd._exact.solver.settings import KernelChoice, check_kernel
from nbsgd._exact.solver.stages import Solution
from nbsgd._exact.solver.training import Training
from nbsgd._io.persistence import take_array, take_matrix, take_number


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
        data = training.data
        is_support = np.zeros(len(data.y), bool)
        for solution in solutions:
            is_support[solution.status.support] = True
        groups = [rows[is_support[rows]] for rows in data.members]
        support = np.concatenate(groups).astype(np.int32)
        column_of = np.zeros(len(data.y), np.intp)
        column_of[support] = np.arange(len(support))
        coef = np.zeros((max(1, len(groups) - 1), len(support)))
        for (first, second), solution in zip(data.pairs, solutions, strict=True):
            lines = np.where(solution.coef > 0, second - 1, first) if second else 0
            coef[lines, column_of[solution.status.support]] = solution.coef
        return cls(
            training.kernel,
            take_vectors(training.kernel, data.X, support),
            support,
            np.array([len(group) for group in groups], np.int32),
            coef,
            np.array([solution.intercept for solution in solutions]),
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
        scores = np.tile(self.intercept, (X.shape[0], 1))
        for expansion, (_, pairs) in zip(self._expansions, self._groups, strict=True):
            scores[:, pairs] += expansion.scores(X, n_threads)
        return scores

    def votes(self, X: Matrix, n_threads: int | None, *, graded: bool) -> np.ndarray:
        """Count each class's wins. If `graded`, its scores add less than 1/3."""
        n_classes = len(self.counts)
        pairs = np.array(list(combinations(range(n_classes), 2)))
        places = (pairs.ravel(), np.arange(len(pairs)).repeat(2))
        sides = sparse.csr_array((np.tile([1.0, -1.0], len(pairs)), places))
        votes = np.empty((X.shape[0], n_classes))
        for rows in row_blocks(X.shape[0], len(pairs)):
            scores = self.scores(X[rows], n_threads).T
            # Class j is second in j pairs, and wins those that the first does not.
            votes[rows] = (sides @ (scores >= 0)).T + np.arange(n_classes)
            if graded:
                sums = (sides @ scores).T
                votes[rows] += sums / (3 * (np.abs(sums) + 1))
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

    @cached_property
    def _groups(self) -> list[tuple[slice, np.ndarray]]:
        """Ranges of vectors, each with the pairs that its rows of `coef` serve."""
        n_classes = len(self.counts)
        if n_classes <= 2:
            return [(slice(None), np.zeros(1, np.intp))]
        pairs = np.array(list(combinations(range(n_classes), 2)))
        spans = pairwise(np.r_[0, np.cumsum(self.counts)])
        return [
            (slice(*span), np.flatnonzero((pairs == code).any(axis=1)))
            for code, span in enumerate(spans)
        ]

    @cached_property
    def _expansions(self) -> list[ExpansionScorer]:
        vectors, support, coef = self.vectors, self.support, self.coef
        return [
            ExpansionScorer(self.kernel, vectors[part], support[part], coef[:, part])
            for part, _ in self._groups
        ]
