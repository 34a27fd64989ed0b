"""The scores that a model's public attributes stand for."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels


def to_dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, float)


def assert_scores_follow_the_attributes(subject, model, X):
    scores = subject.scores(model, X).reshape(X.shape[0], -1)
    assert np.isfinite(scores).all()
    if subject.n_classes > 2 and not subject.is_budgeted:
        return  # votes of pairs
    vectors, coef = to_dense(model.support_vectors_), to_dense(model.dual_coef_)
    kernel = np.zeros((X.shape[0], 0))
    if len(vectors):
        kernel = pairwise_kernels(to_dense(X), vectors, "linear")
        if model.kernel == "poly":
            kernel = (model.gamma_ * kernel + model.coef0) ** model.degree
        elif model.kernel != "linear":
            kernel = pairwise_kernels(
                to_dense(X), vectors, model.kernel, gamma=model.gamma_
            )
    size = 1 + (np.abs(kernel) @ np.abs(coef.T)).max()
    tolerance = size * (1e-4 if X.dtype == np.float32 else 1e-9)
    assert_allclose(scores, kernel @ coef.T + model.intercept_, atol=tolerance)
