"""Add training rows to a model's vectors, and drop those that add nothing."""

import numpy as np
from scipy.linalg import lapack

from nbsgd._common.arrays import stack
from nbsgd._core.base.rows import Rows
from nbsgd._core.kernel.products import row_terms
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.refine.coefficients import CoefficientSolver
from nbsgd._solvers.refine.evaluation import Evaluation
from nbsgd._solvers.refine.support import ridge_share

# A row adds nothing if the share of its k(x, x) that lies outside the span is less than
# this many times that of the ridge.
_MIN_RESIDUAL = 10
# The stricter threshold for SGD's vectors, which training rows can replace later.
_MIN_SGD_RESIDUAL = 1e-6


def add_vectors(
    solver: CoefficientSolver, evaluation: Evaluation, count: int
) -> Evaluation:
    """Add up to `count` independent rows of non-zero gradient, with zero coefficients.

    Returns the point itself if there are none.
    """
    space, model, pool = solver.problem.space, evaluation.model, solver.pool
    if model.size >= space.dimension:
        return evaluation
    evaluation = solver.resume(evaluation)
    # Any of the vectors may be among the rows that are drawn.
    n_spare = count // 8 + 8
    rows = solver.sums.draw(count + n_spare + model.size)
    diagonal = np.abs(row_terms(space.kernel(float32=False), Rows(rows), None, True))
    inside = evaluation.support.factor.whiten(space.matrix(rows, model.vectors, pool))
    outside = diagonal - np.einsum("ij,ij->i", inside, inside)
    least = _MIN_RESIDUAL * ridge_share(space)
    new = np.flatnonzero(outside > least * diagonal)[: count + n_spare]
    if len(new) == 0:
        return evaluation
    # Pivoted Cholesky keeps those that are also independent of each other.
    rest = space.matrix(rows[new], rows[new], pool) - inside[new] @ inside[new].T
    rest /= np.sqrt(np.outer(diagonal[new], diagonal[new]))
    _, pivots, rank, _ = lapack.dpstrf(rest.T, tol=least, overwrite_a=1)
    rank = int(min(rank, space.dimension - model.size))  # rounding may suggest more
    new = new[np.sort(pivots[:rank])[:count] - 1]
    vectors = stack([model.vectors, rows[new]])
    coef = np.pad(model.coef, [(0, 0), (0, len(new))])
    grown = Iterate(vectors, coef, model.intercept)
    return solver.evaluate(solver.support(vectors), grown, evaluation.query.smoothing)


def rebase(solver: CoefficientSolver, evaluation: Evaluation) -> Evaluation:
    """Project the model on independent vectors, or start from w = 0 if that is better.

    This is for unbounded kernels: their rank is often small, and outliers can throw
    SGD far off.
    """
    model, gram = evaluation.model, evaluation.support.gram
    smoothing = evaluation.query.smoothing
    kept = np.flatnonzero(gram.diagonal() > 0)
    if len(kept):
        lengths = np.sqrt(gram.diagonal()[kept])
        cosines = gram[np.ix_(kept, kept)] / np.outer(lengths, lengths)
        _, pivots, rank, _ = lapack.dpstrf(
            cosines.T, tol=_MIN_SGD_RESIDUAL, overwrite_a=1
        )
        kept = kept[np.sort(pivots[:rank]) - 1]
    support = solver.support(model.vectors[kept])
    coef = support.factor.solve(model.coef @ gram[:, kept])
    starts = [
        Iterate(support.vectors, factor * coef, factor * model.intercept)
        for factor in (0, 1)
    ]
    evaluations = [solver.evaluate(support, start, smoothing) for start in starts]
    return solver.resume(min(evaluations, key=lambda each: each.value))
