r"""Guarantees of budgeted kernel SGD, after Le et al. (2016), with corrected constants.

They concern the paper's algorithm: explicit steps :math:`1/(\lambda t)`, no intercept,
independent samples and a kernel with :math:`k(x, x) \le 1`, minimising

.. math:: F(w) = \frac{\lambda}{2} \|w\|^2 + \mathrm{E}\,\ell(w \cdot \phi(x), y).

The bounds are far above the true error, often a thousandfold. They show how it depends
on the settings, and are of no use as a stopping rule.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nbsgd._common.parameters import check_number, check_option
from nbsgd._objective.names import make_objective

__all__ = ["average_bound", "constants", "expected_size", "suffix_bound"]

# The paper's losses, to which its theorems apply.
_LOSSES = "hinge", "log_loss", "squared_error", "absolute_error", "epsilon_insensitive"


class _Constants(NamedTuple):
    P: float
    L: float
    G: float
    m: float
    Q: float
    W: float
    D: float


def constants(
    loss: str,
    lam: float,
    *,
    beta: float | None = None,
    y_max: float = 1.0,
    epsilon: float = 0.0,
    m: float | None = None,
) -> _Constants:
    r"""Compute the constants of the convergence theorems.

    Parameters
    ----------
    loss : str
        "hinge", "log_loss", "squared_error", "absolute_error" or
        "epsilon_insensitive".
    lam : float
        The penalty :math:`\lambda`: an estimator's ``alpha``, or ``1 / (C * n_rows)``.
    beta : float, optional
        Maintenance runs at step t with probability ``min(1, beta / t)``. None is a
        hard budget, and 0 is no budget.
    y_max : float, default=1.0
        The largest magnitude of a regression target.
    epsilon : float, default=0.0
        The width of the "epsilon_insensitive" loss.
    m : float, optional
        A bound on the change that one maintenance makes to w, in units of the step
        size. The default, the loss's largest slope, is proved for removal only;
        for projection and merging the results are indications.

    Returns
    -------
    named tuple
        ``P`` bounds the norm of an iterate; ``L`` the squared gradient of the loss
        and ``G`` that of F; ``m`` is as above and ``Q = 2 (G + m**2)``; ``W`` bounds
        an iterate's squared distance from the optimum, and ``D / t`` its expectation
        at step t. ``D`` is infinite for a hard budget.

    Examples
    --------
    >>> from nbsgd import theory
    >>> c = theory.constants("hinge", 0.25, beta=100)
    >>> c.P, c.G, c.Q, c.W
    (4.0, 4.0, 10.0, 36.0)
    """
    lam = check_number("lam", lam, low=0, open_low=True)
    beta = check_number("beta", beta, low=0, optional=True)
    y_max = check_number("y_max", y_max, low=0)
    epsilon = check_number("epsilon", epsilon, low=0)
    m = check_number("m", m, low=0, optional=True)
    objective = make_objective(check_option("loss", loss, _LOSSES), epsilon)

    # Squared error has no largest slope of its own: the ball projection gives it one.
    P = y_max / math.sqrt(lam) if objective.is_quadratic else 1 / lam
    slope = P + y_max if objective.is_quadratic else 1.0
    if m is None:
        m = 0.0 if beta == 0 else slope
    G = (lam * P + slope) ** 2
    Q = 2 * (G + m**2)
    W = (P + min(P, math.sqrt(objective.value_at_zero(y_max) / lam))) ** 2
    D = math.inf if beta is None else float(_distance_constant(lam, beta, m, Q, W))
    return _Constants(P, slope**2, G, m, Q, W, D)


def average_bound(
    n_steps: ArrayLike,
    loss: str,
    lam: float,
    *,
    beta: float | None = None,
    delta: float | None = None,
    **problem: Any,
) -> Any:
    r"""Bound how far above its minimum F is at the mean of all iterates.

    With T steps and maintenance probabilities :math:`p_t`, the expected excess is at
    most (Theorem 8)

    .. math:: \frac{Q (1 + \ln T)}{2 \lambda T} + \frac{m \sqrt{W}}{T} \sum_t \sqrt{p_t}

    where the sum is bounded by its integral. Under a hard budget the second term
    never shrinks.

    Parameters
    ----------
    n_steps : int or array-like
        The number of steps T, at least 1.
    loss, lam, beta
        As in :func:`constants`.
    delta : float, optional
        If given, bound instead the excess of one iterate chosen at random, with
        probability at least ``1 - delta`` (Theorem 9).
    **problem
        ``y_max``, ``epsilon`` and ``m``, as in :func:`constants`.

    Returns
    -------
    float or ndarray
        The bound, shaped like `n_steps`.
    """
    c = constants(loss, lam, beta=beta, **problem)
    T = _check_steps(n_steps, low=1)
    certain = T if beta is None else np.minimum(T, beta)  # steps with p = 1
    maintenance = 2 * np.sqrt(certain * T) - certain
    bound = c.Q * (1 + np.log(T)) / (2 * lam) + c.m * math.sqrt(c.W) * maintenance
    return _with_confidence(bound / T, delta)


def suffix_bound(
    n_steps: ArrayLike,
    loss: str,
    lam: float,
    *,
    average: float = 0.5,
    beta: float | None = None,
    delta: float | None = None,
    **problem: Any,
) -> Any:
    r"""Bound how far above its minimum F is at the mean of the last iterates.

    With T steps, of which the first :math:`T_0` are left out, the expected excess is
    at most (Theorems 11 and 12)

    .. math::
        \frac{\lambda D + (Q / \lambda) \ln(T / T_0)
        + 4 \beta m \sqrt{D} \, (T_0^{-1/2} - T^{-1/2})}{2 (T - T_0)}

    A hard budget is the case :math:`\beta = T`. Whenever :math:`\beta` is proportional
    to T, the bound does not shrink.

    Parameters
    ----------
    n_steps : int or array-like
        The number of steps T. At least one must come before the averaged ones.
    loss, lam
        As in :func:`constants`.
    average : float, default=0.5
        The share of the steps that is averaged, strictly between 0 and 1.
    beta : float, optional
        As in :func:`constants`.
    delta : float, optional
        If given, bound instead the excess of one of those iterates chosen at random,
        with probability at least ``1 - delta`` (Theorem 13).
    **problem
        ``y_max``, ``epsilon`` and ``m``, as in :func:`constants`.

    Returns
    -------
    float or ndarray
        The bound, shaped like `n_steps`.
    """
    c = constants(loss, lam, beta=beta, **problem)
    if check_number("average", average, low=0, high=1, open_low=True) == 1:
        raise ValueError("average must be below 1. For all iterates use average_bound.")
    T = _check_steps(n_steps, low=round(1 / (1 - average), 9))
    T0 = (1 - average) * T
    rate = T if beta is None else beta
    D = _distance_constant(lam, rate, c.m, c.Q, c.W)
    R = lam * D + c.Q / lam * np.log(T / T0)
    R += 4 * rate * c.m * np.sqrt(D) * (T0**-0.5 - T**-0.5)
    return _with_confidence(R / (2 * average * T), delta)


def expected_size(
    n_steps: ArrayLike,
    budget: int,
    beta: float | None,
    *,
    update_rate: float = 1.0,
    max_budget: int | None = None,
) -> Any:
    r"""Estimate the number of support vectors under the nonparametric rule.

    Once the budget B is full and :math:`T \ge \beta`, the size is about

    .. math:: B + \rho \, (T - \beta - \beta \ln(T / \beta))

    which is linear in T: the rule slows growth but does not end it.

    Parameters
    ----------
    n_steps : int or array-like
        The number of steps T.
    budget : int
        The size B above which maintenance starts.
    beta : float or None
        As in :func:`constants`.
    update_rate : float, default=1.0
        The share :math:`\rho` of steps that add a vector: 1 for the logistic, squared
        and absolute losses, and the share of margin violations for the others.
    max_budget : int, optional
        A cap on the size.

    Returns
    -------
    float or ndarray
        The size, shaped like `n_steps`.

    Examples
    --------
    >>> from nbsgd import theory
    >>> round(theory.expected_size(8000, budget=50, beta=1000))
    4971
    """
    T = _check_steps(n_steps, low=0)
    budget = check_number("budget", budget, low=1, integer=True)
    beta = check_number("beta", beta, low=0, optional=True)
    rate = check_number("update_rate", update_rate, low=0, high=1, open_low=True)
    cap = check_number("max_budget", max_budget, low=1, integer=True, optional=True)
    size = np.minimum(rate * T, budget)
    if beta is not None:
        start = max(beta, budget / rate)  # growth also waits for the budget to fill
        end = np.maximum(T, start)
        size = size + rate * (end - start - beta * np.log(end / start))
    return np.minimum(size, cap or math.inf)


def _distance_constant(lam: float, beta: Any, m: float, Q: float, W: float) -> Any:
    """D of Corollary 10."""
    root = m * np.sqrt(beta) + np.sqrt(m**2 * beta + Q)
    return np.maximum(2 * W, (root / lam) ** 2)


def _with_confidence(bound: Any, delta: float | None) -> Any:
    """Apply Markov's inequality to a bound on an expectation."""
    delta = check_number("delta", delta, low=0, high=1, open_low=True, optional=True)
    return bound if delta is None else bound / delta


def _check_steps(n_steps: ArrayLike, low: float) -> np.ndarray:
    steps = np.asarray(n_steps)
    if steps.dtype.kind not in "iuf" or not (np.isfinite(steps) & (steps >= low)).all():
        raise ValueError(f"n_steps must be finite and >= {low:g}, got {n_steps!r}.")
    return steps.astype(np.float64)
