"""Add training rows to a model's vectors."""

import numpy as np
from scipy.linalg import lapack

from nbsgd._budgeted.primal.feature_space import Model, stack
from nbsgd._budgeted.refine.coefficients import CoefficientSolver, Evaluation
from nbsgd._budgeted.refine.support import ridge_share
from nbsgd._core.base.rows import Rows
from nbsgd._core.kernel.products import row_terms

# A row adds nothing if the share of its k(x, x) that lies outside the span is less than
# this many times that of the ridge.
_NOVELTY = 10


def add_vectors(solver: CoefficientSolver, point: Evaluation, count: int) -> Evaluation:
    """Add up to `count` rows that have a slope and are new, with zero coefficients.

    Returns the point itself if there are none.
    """
    space, model, pool = solver.problem.space, point.model, solver.pool
    point = solver.resume(point)
    # Any of the vectors may be among the rows that are drawn.
    n_spare = count // 8 + 8
    rows = solver.sums.draw(count + n_spare + model.size)
    own = np.abs(row_terms(space.kernel(single=False), Rows(rows), None, True))
    inside = point.support.factor.whiten(space.matrix(rows, model.vectors, pool))
    outside = own - np.einsum("ij,ij->i", inside, inside)
    least = _NOVELTY * ridge_share(space)
    new = np.flatnonzero(outside > least * own)[: count + n_spare]
    if len(new) == 0:
        return point
    # Pivoted Cholesky finds those that are new to each other too.
    rest = space.matrix(rows[new], rows[new], pool) - inside[new] @ inside[new].T
    rest /= np.sqrt(np.outer(own[new], own[new]))
    _, pivots, rank, _ = lapack.dpstrf(rest.T, tol=least, overwrite_a=1)
    new = new[np.sort(pivots[:rank])[:count] - 1]
    vectors = stack([model.vectors, rows[new]])
    coef = np.pad(model.coef, [(0, 0), (0, len(new))])
    grown = Model(vectors, coef, model.intercept)
    return solver.evaluate(solver.support(vectors), grown, point.query.smoothing)
