"""Small data sets, and an estimator for each loss."""

import numpy as np

from nbsgd import NBSGDClassifier, NBSGDRegressor

CLASSIFYING = ("hinge", "log_loss")
LOSSES = (*CLASSIFYING, "squared_error", "absolute_error", "epsilon_insensitive")
# Each loss with the numbers of classes that it takes; 0 for a regression.
TASKS = [(loss, n) for loss in CLASSIFYING for n in (2, 4)]
TASKS += [(loss, 0) for loss in LOSSES[2:]]


def make_data(n_rows, n_classes, seed=0, n_features=3, noise=0.2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + noise * rng.normal(size=n_rows)
    edges = {0: None, 2: [0], 4: [-0.7, 0, 0.7]}[n_classes]
    return X, y if edges is None else np.digitize(y, edges)


def make_columns(n_rows, loss, seed=0):
    """Return rows with three targets each, or for a classifier's loss three labels."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    a, b, c = X.T
    Y = np.c_[np.sin(2 * a) + b / 2, b * c / 2 - a, np.abs(c) - 1 + b]
    Y += 0.2 * rng.normal(size=Y.shape)
    return X, (Y > 0).astype(int) if loss in CLASSIFYING else Y


def make_model(loss, **parameters):
    parameters = {"gamma": 0.5, "random_state": 0, **parameters}
    if loss in CLASSIFYING:
        return NBSGDClassifier(loss, **parameters)
    return NBSGDRegressor(loss, **{"normalize_y": False, **parameters})


def scores_of(model, X):
    scorer = getattr(model, "decision_function", model.predict)
    return scorer(X).reshape(X.shape[0], -1)


def feed(model, X, y, cuts=(), weight=None):
    """Call partial_fit on the pieces between the cuts."""
    classes = {"classes": np.unique(y)} if model.loss in CLASSIFYING else {}
    if hasattr(model, "classes_") or y.ndim == 2:
        classes = {}
    for rows in np.split(np.arange(len(y)), cuts):
        part = None if weight is None else weight[rows]
        model.partial_fit(X[rows], y[rows], sample_weight=part, **classes)
    return model


def assert_same_model(a, b):
    for name in ("support_vectors_", "dual_coef_", "intercept_"):
        left, right = getattr(a, name), getattr(b, name)
        assert left.shape == right.shape
        assert (left != right).sum() == 0
