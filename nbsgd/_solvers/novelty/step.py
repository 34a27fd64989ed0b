"""One mini-batch step on the one-class objective, and the offset of its result.

The objective is ``nu/2 |w|^2 + mean (rho - w.phi(x))+ - nu rho`` (Schölkopf et al.
2001). On a mini-batch the best rho is the nu-quantile of the scores, and the gradient
step is then ``w <- (1 - rate) w + rate m``, where m is the mean of phi(x) over the rows
below it. So the coefficients sum to 1, but for what maintenance changes.
"""

from dataclasses import replace

import numpy as np

from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._model.expansion import Expansion
from nbsgd._solvers.primal.feature_space import FeatureSpace, Iterate
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.sgd.run import SGDRun, StepRules, fill_expansion

# With these rules, the absolute error and a target above every score, a compiled step
# adds a row with its weight as the coefficient, and then keeps to the budget.
_RULES = StepRules(1.0, decays=False, implicit=False, ball=False, intercept_share=0.0)
_UNREACHABLE = 1e200
# The offset is lower by this share, so that rounding never flags rows that tie with it.
_TIE_MARGIN = 1e-9


def take_step(
    model: Expansion,
    batch: Dataset,
    nu: float,
    rate: float,
    settings: BudgetedSettings,
    pool: ThreadPool,
) -> Expansion:
    """Return the model after one step, without an offset."""
    space = FeatureSpace.of_vectors(model.kernel, model.vectors)
    scores = space.product(batch.X, model.vectors, model.coef, pool)[:, 0]
    added = rate * _tail_shares(scores, batch.all_weights, nu)
    run = _start_run(model, 1 - rate, settings, space)
    rows, order = Rows(batch.X), np.flatnonzero(added)
    targets, done = np.full(len(added), _UNREACHABLE), 0
    while done < len(order):
        done = run.descent.run(rows, targets, added, order, done, len(order), pool)
    run.settle()
    return Expansion(model.kernel, *run.iterate())


def with_offset(
    model: Expansion, unseen: Dataset, nu: float, n_threads: int
) -> Expansion:
    """Put the offset where a share `nu` of rows like the `unseen` ones fall below it.

    A new row falls below the k-th lowest of n scores with probability k / (n + 1), as
    in split conformal prediction.
    """
    plain = replace(model, intercept=np.zeros(1))
    scores = plain.scores(unseen.X.astype(np.float64, copy=False), n_threads)[:, 0]
    order = scores.argsort(kind="stable")
    weight = unseen.all_weights[order] / unseen.all_weights.mean()
    ranks = weight.cumsum() - weight / 2 + 0.5
    offset = np.interp(nu * (len(ranks) + 1), ranks, scores[order])
    return replace(model, intercept=np.array([_TIE_MARGIN * abs(offset) - offset]))


def _tail_shares(scores: np.ndarray, weight: np.ndarray, nu: float) -> np.ndarray:
    """Each row's part in the lowest-scoring share `nu` of the weight. They sum to 1."""
    order, shares = scores.argsort(kind="stable"), np.empty(len(scores))
    reached = np.minimum(weight[order].cumsum() / weight.sum(), nu) / nu
    shares[order] = np.diff(reached, prepend=0.0)
    return shares


def _choose_maintenance(space: FeatureSpace) -> str:
    """Exact projection would invert the vectors' kernel matrix anew for each step."""
    if space.spec.name == "rbf" and not space.wide:
        return "merge"
    return "project_nearest" if space.spec.is_definite else "remove"


def _start_run(
    model: Expansion, shrink: float, settings: BudgetedSettings, space: FeatureSpace
) -> SGDRun:
    """Start at ``shrink * w``. `SGDRun.start_from` would spend O(size^2) on |w|."""
    settings = replace(settings, maintenance=_choose_maintenance(space))
    assert isinstance(settings.budget, int)
    run = SGDRun(settings, space, 1, settings.budget, False, _RULES)
    run.limit(settings.budget)
    coef = shrink * model.coef[0]
    kept = np.flatnonzero(coef)
    start = Iterate(space.store(model.vectors[kept]), coef[None, kept], np.zeros(1))
    fill_expansion(run.expansion, start, norm=-1)
    return run
