"""Solved problems as one model in LIBSVM's layout.

Support vectors are sorted by class. A vector of class i has one coefficient for each
other class j, in row j of `coef` if j < i and in row j - 1 otherwise.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Annotated

import numpy as np
from scipy import sparse

from nbsgd._common.arrays import row_blocks
from nbsgd._common.features import Matrix
from nbsgd._core.kernel.voting import count_votes
from nbsgd._data.schema import count_outputs
from nbsgd._io.constraints import Array, DenseOrSparse
from nbsgd._io.fields import stored
from nbsgd._kernel.centring import centred, far_centre, scores_at, sums_to_zero
from nbsgd._kernel.spec import KernelSpec
from nbsgd._model.base import Model, count_pairs, highest, pairs_by_class
from nbsgd._model.scoring import ExpansionScorer, JointScorer, weight_vectors

# Up to this many vectors a class, a sweep for each would cost more than float32 saves.
_FEW_VECTORS = 96


@stored("OneVsOne")
@dataclass(frozen=True, eq=False)
class OneVsOne(Model):
    """A decision function for each pair of classes, or one for a regression.

    `support` has the vectors' indices among the training rows, and `counts` their
    number in each class. If it `breaks_ties`, a tied vote goes to the highest score.
    """

    kernel: KernelSpec
    vectors: Annotated[Matrix, DenseOrSparse(None, None)]
    support: Annotated[np.ndarray, Array("n_vectors", dtype=np.integer)]
    counts: Annotated[np.ndarray, Array(None, dtype=np.integer)]
    coef: Annotated[np.ndarray, Array(None, "n_vectors")]
    intercept: Annotated[np.ndarray, Array(None)]
    breaks_ties: bool = False

    def validate(self) -> None:
        if self.counts.min() < 0 or self.counts.sum() != len(self.support):
            raise ValueError("n_support_ does not add up to the support's size")
        wanted = max(1, len(self.counts) - 1), count_pairs(self.n_outputs)
        if (len(self.coef), len(self.intercept)) != wanted:
            raise ValueError("the coefficients are for another number of classes")

    @property
    def n_outputs(self) -> int:
        return count_outputs(self.counts)

    @property
    def n_vectors(self) -> int:
        return len(self.support)

    @property
    def counts_votes(self) -> bool:
        return True

    @property
    def calls_user_code(self) -> bool:
        return callable(self.kernel.name)

    def scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        return self.votes(X, n_threads, graded=True)

    def classify(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        return highest(self.votes(X, n_threads, graded=self.breaks_ties))

    def pair_scores(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        if self.centre is not None:
            return self.about_centre.pair_scores(centred(X, self.centre), n_threads)
        if self._scores_jointly(X):
            scores = self._joint.scores(X, n_threads)
            scores += self.intercept
            return scores
        scores = np.tile(self.intercept, (X.shape[0], 1))
        for expansion, (_, pairs) in zip(self._expansions, self._groups, strict=True):
            scores[:, pairs] += expansion.scores(X, n_threads)
        return scores

    def votes(self, X: Matrix, n_threads: int | None, *, graded: bool) -> np.ndarray:
        """Count each class's wins. If `graded`, its scores add less than 1/3.

        A single decision function gives its score instead.
        """
        if self.n_outputs == 1:
            return self.pair_scores(X, n_threads)
        n_rows, n_classes = X.shape[0], len(self.counts)
        votes = np.empty((n_rows, n_classes))
        for rows in row_blocks(n_rows, len(self.intercept)):
            block = X if rows.stop - rows.start >= n_rows else X[rows]
            votes[rows] = count_votes(
                self.pair_scores(block, n_threads), n_classes, graded
            )
        return votes

    def weight_vectors(self) -> Matrix:
        """Return the w of each pair, for the linear kernel."""
        model = self if self.centre is None else self.about_centre
        return weight_vectors(model.vectors, self.pair_coef)

    @cached_property
    def centre(self) -> sparse.csr_array | None:
        """The point that a linear model far from zero measures its rows from."""
        if self.kernel.name != "linear" or not (centre := far_centre(self.vectors)).nnz:
            return None
        return centre if sums_to_zero(self.pair_coef, self.intercept) else None

    @cached_property
    def about_centre(self) -> "OneVsOne":
        """The same model, for rows from which `centre` has been subtracted."""
        centre, vectors = self.centre, self.vectors
        intercept = self.intercept + scores_at(centre, vectors, self.pair_coef)
        return replace(self, vectors=centred(vectors, centre), intercept=intercept)

    @cached_property
    def pair_coef(self) -> sparse.csr_array:
        """The coefficients as a matrix of pairs by support vectors."""
        pair_of = np.empty(self.coef.shape, np.intp)
        for vectors, pairs in self._groups:
            pair_of[:, vectors] = pairs[:, None]
        rows, columns = self.coef.nonzero()
        return sparse.csr_array(
            (self.coef[rows, columns], (pair_of[rows, columns], columns)),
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
        return JointScorer(self.kernel, self.vectors, self.counts, self.coef)

    @cached_property
    def _groups(self) -> list[tuple[slice, np.ndarray]]:
        """Ranges of vectors, each with the pairs that its rows of `coef` serve."""
        n_classes = len(self.counts)
        if n_classes <= 2:
            return [(slice(None), np.zeros(1, np.intp))]
        ranges = (slice(*ends) for ends in pairwise(np.r_[0, np.cumsum(self.counts)]))
        return list(zip(ranges, pairs_by_class(n_classes), strict=True))

    @cached_property
    def _expansions(self) -> list[ExpansionScorer]:
        vectors, support, coef = self.vectors, self.support, self.coef
        return [
            ExpansionScorer(self.kernel, vectors[part], support[part], coef[:, part])
            for part, _ in self._groups
        ]
