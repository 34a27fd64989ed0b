"""Budgeted kernel SGD in plain NumPy, written from the formulas and not for speed."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp, softmax
from sklearn.metrics.pairwise import pairwise_kernels


def kernel_of(model):
    def kernel(A, B):
        parameters = {"gamma": model.gamma_, "degree": model.degree}
        return pairwise_kernels(
            A, B, model.kernel, filter_params=True, coef0=model.coef0, **parameters
        )

    return kernel


def losses(loss, F, y, epsilon=0.0):
    """Each row's loss, for scores F (rows x outputs) and targets as the paper's."""
    if F.shape[1] > 1:
        own = np.eye(F.shape[1])[y.astype(int)]
        top = logsumexp(F, 1) if loss == "log_loss" else (F + 1 - own).max(1)
        return top - (F * own).sum(1)
    f = F[:, 0]
    return {
        "hinge": np.maximum(1 - y * f, 0),
        "log_loss": np.logaddexp(0, -y * f),
        "squared_error": (f - y) ** 2 / 2,
        "absolute_error": np.abs(f - y),
        "epsilon_insensitive": np.maximum(np.abs(f - y) - epsilon, 0),
    }[loss]


def targets_of(model, y):
    if not hasattr(model, "classes_"):
        return y
    codes = model.classes_.searchsorted(y)
    return 2.0 * codes - 1 if len(model.classes_) == 2 else codes


def objective(model, X, y, weight=None):
    """lam/2 |w|^2 + mean loss, from the public attributes. y must not be normalised."""
    kernel, Z, coef = kernel_of(model), model.support_vectors_, model.dual_coef_
    weight = np.ones(len(y)) if weight is None else weight
    lam = model.alpha or 1 / (model.C * weight.sum())
    F = kernel(X, Z) @ coef.T + model.intercept_
    each = losses(model.loss, F, targets_of(model, y), getattr(model, "epsilon", 0))
    return lam / 2 * np.sum(coef @ kernel(Z, Z) * coef) + np.average(each, 0, weight)


def slope(loss, f, y, epsilon):
    if len(f) > 1:
        own = np.eye(len(f))[int(y)]
        if loss == "log_loss":
            return softmax(f) - own
        runner_up = np.argmax(np.where(own, -np.inf, f))
        return (np.eye(len(f))[runner_up] - own) * (f[int(y)] - f[runner_up] <= 1)
    return {
        "hinge": -y * (y * f <= 1),
        "log_loss": -y * expit(-y * f),
        "squared_error": f - y,
        "absolute_error": np.sign(f - y),
        "epsilon_insensitive": np.sign(f - y) * (np.abs(f - y) > epsilon),
    }[loss]


def implicit_slope(loss, f, y, epsilon, eta_k):
    """The multiple t a of the slope for which f - t eta_k a has that slope along a."""
    a = slope(loss, f, y, epsilon)

    def mismatch(t):
        return a @ slope(loss, f - t * eta_k * a, y, epsilon) - t * a @ a

    if not a.any() or mismatch(1) >= 0:
        return a
    if loss == "hinge" and len(f) > 1:  # only the current runner-up is lowered
        return a * min(1, (1 + a @ f) / (2 * eta_k))
    return a * brentq(mismatch, 0, 1, xtol=1e-15)


def project(K, C, victim, rest):
    ridge = 1e-6 * np.eye(len(rest))
    weights = np.linalg.solve(K[np.ix_(rest, rest)] + ridge, K[rest, victim])
    C[rest] += np.outer(weights, C[victim])


def merge(Z, K, C, p):
    """Put the merged vector in the partner's place, if that beats removal."""
    far, pp, pq, qq = 1 - K[p], C[p] @ C[p], C @ C[p], (C * C).sum(1)
    allowed = (pq != 0) & (pp + qq + 2 * pq > 1e-3 * pp) & (np.arange(len(Z)) != p)
    if not allowed.any():
        return
    with np.errstate(all="ignore"):
        rank = far * (2 * (pp * qq - pq**2) + 3 * pp * qq * far) / (pp + qq + 2 * pq)
    q = np.where(allowed, rank, np.inf).argmin()
    k, merged, share = max(K[p, q], 1e-30), C[p] + C[q], 1
    for _ in range(4):
        h = share * (C[p] @ merged) / (merged @ merged)
        share = k ** ((1 - h) ** 2)
        merged = share * C[p] + k ** (h**2) * C[q]
    if pp + qq[q] + 2 * k * pq[q] - merged @ merged <= pp:
        Z[q], C[q] = h * Z[p] + (1 - h) * Z[q], merged


def maintain(rule, kernel, Z, C):
    """Vectors are in order of age, so the oldest wins a tie."""
    K = kernel(Z, Z)
    strength = (C * C).sum(1) * K.diagonal()
    victim = np.flatnonzero(strength <= strength.min() * (1 + 1e-9))[0]
    rest = np.delete(np.arange(len(Z)), victim)
    if rule == "project":
        project(K, C, victim, rest)
    elif rule == "project_nearest":
        project(K, C, victim, rest[np.argsort(-K[victim, rest])[:4]])
    elif rule == "merge":
        merge(Z, K, C, victim)
    return Z[rest], C[rest]


def iterates(model, X, y, weight=None, constant=0.0):
    """Yield (vectors, coefficients, intercept) after each step, in the rows' order.

    `constant` is the square of the intercept's feature.
    """
    kernel, y, epsilon = (
        kernel_of(model),
        targets_of(model, y),
        getattr(model, "epsilon", 0),
    )
    weight = np.ones(len(y)) if weight is None else weight
    lam, n_outputs = model.alpha or 1 / (model.C * weight.sum()), len(model.intercept_)
    Z, C, b = X[:0], np.zeros((0, n_outputs)), np.zeros(n_outputs)
    for t, (x, target) in enumerate(zip(X[:, None], y, strict=True), 1):
        f = b + (kernel(x, Z)[0] @ C if len(Z) else 0)
        eta, shrink = weight[t - 1] / weight.mean() / (lam * t), 1 - 1 / t
        if model.update == "explicit":
            a = slope(model.loss, f, target, epsilon)
        else:
            eta_k = eta * (kernel(x, x).item() + constant)
            a = implicit_slope(model.loss, shrink * f, target, epsilon, eta_k)
        C, b = shrink * C, shrink * b - eta * a * constant
        if a.any():
            Z, C = np.vstack([Z, x]), np.vstack([C, -eta * a])
            if model.budget is not None and len(Z) > model.budget:
                Z, C = maintain(model.maintenance, kernel, Z, C)
        if model.loss == "squared_error" and model.update == "explicit":
            norm = np.sqrt(np.sum(C * (kernel(Z, Z) @ C)))
            C = C * min(1, np.abs(y).max() / np.sqrt(lam) / norm)
        yield Z, C, b
