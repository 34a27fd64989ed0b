"""Small problems, and plain NumPy statements of what their solutions must satisfy."""

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels


def classification(n_rows=300, n_features=5, n_classes=2, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    scores = X @ rng.normal(size=(n_features, n_classes)) + np.sin(2 * X[:, :1])
    return X, (scores + noise * rng.normal(size=scores.shape)).argmax(axis=1)


def regression(n_rows=300, n_features=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    return X, 2 + np.sin(X[:, 0]) + X[:, -1] / 2 + 0.1 * rng.normal(size=n_rows)


def embedded(n_rows, n_classes=2, n_features=130, noise=0.2):
    X, y = classification(n_rows, 4, n_classes, noise=noise)
    return np.tanh(X @ np.random.default_rng(1).normal(size=(4, n_features))) / 5, y


def text(n_rows, n_classes=2):
    X, y = embedded(n_rows, n_classes, 12)
    rng = np.random.default_rng(2)
    common = sparse.csr_array(X * (rng.random(X.shape) < 0.7))
    rare = sparse.random(n_rows, 1500, 0.004, random_state=0) / 5
    return sparse.hstack([common, rare], "csr"), y


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def gram(X, kernel="rbf", gamma=0.2, degree=3, coef0=0.0, Z=None):
    X = dense(X).astype(float)
    Z = X if Z is None else dense(Z).astype(float)
    parameters = {"gamma": gamma, "degree": degree, "coef0": coef0}
    return pairwise_kernels(X, Z, kernel, filter_params=True, **parameters)


class Dual:
    """One problem at one C. Labels are 0 and 1 unless `epsilon` is given."""

    def __init__(self, K, y, C, weight=1.0, epsilon=None, intercept=True):
        self.K, self.intercept = K, intercept
        self.bound = C * weight * np.ones(len(y))
        self.epsilon = epsilon or 0.0
        self.y, self.lower, self.upper = y, -self.bound, self.bound
        if epsilon is None:
            self.y = 2.0 * y - 1
            self.lower, self.upper = -self.bound * (y == 0), self.bound * (y == 1)

    def primal(self, coef, intercept):
        error = self.y - self.K @ coef - intercept
        loss = self.upper @ np.maximum(error - self.epsilon, 0)
        loss += self.lower @ np.minimum(error + self.epsilon, 0)
        return coef @ self.K @ coef / 2 + loss

    def value(self, coef):
        linear = self.y @ coef - self.epsilon * np.abs(coef).sum()
        return linear - coef @ self.K @ coef / 2

    def violation(self, coef):
        residual = self.y - self.K @ coef
        rise = residual + np.where(coef < 0, self.epsilon, -self.epsilon)
        fall = residual + np.where(coef > 0, -self.epsilon, self.epsilon)
        highest = rise[coef < self.upper].max(initial=-np.inf)
        lowest = fall[coef > self.lower].min(initial=np.inf)
        return highest - lowest if self.intercept else max(highest, -lowest)

    def check(self, coef, intercept, gap, tol=None):
        """Assert that the point is feasible, has this gap, and is within `tol`."""
        assert ((self.lower <= coef) & (coef <= self.upper)).all()
        if self.intercept:
            assert abs(coef.sum()) <= 1e-10 * max(np.abs(coef).sum(), 1e-300)
        else:
            assert intercept == 0
        primal = self.primal(coef, intercept)
        assert abs(primal - self.value(coef) - gap) <= 1e-8 * (1 + primal)
        if tol is not None:
            assert self.violation(coef) <= tol + 1e-9


def all_coefficients(model):
    """One coefficient for each training row, of a model with one decision function."""
    coef = np.zeros(model.shape_fit_[0])
    coef[model.support_] = dense(model.dual_coef_)[0]
    return coef


def check_model(model, dual, tol):
    dual.check(all_coefficients(model), model.intercept_[0], model.dual_gap_, tol)
