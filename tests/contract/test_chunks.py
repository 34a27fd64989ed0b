"""What partial_fit makes of awkward chunks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from subjects import BUDGETED, STREAMING, each


def feed(subject, chunks):
    model = subject.make()
    extra = {"classes": range(subject.n_classes)} if subject.n_classes else {}
    for X, y in chunks:
        model.partial_fit(X, y, **extra)
    return model


@each(STREAMING)
def test_tiny_empty_and_one_class_chunks_of_any_type(subject):
    X, y = subject.data(1500)
    low = y <= y.min()
    chunks = [
        (X[:0], y[:0]),
        (X[:1], y[:1]),
        (X[low][:5], y[low][:5]),
        (X[:0], y[:0]),
        (X[1:500].astype(np.float32), y[1:500]),
        (sparse.coo_array(X[500:1000]), y[500:1000]),
        (X[1000:].tolist(), y[1000:].tolist()),
    ]
    plain = subject.quality(feed(subject, [(X, y)]))
    assert subject.quality(feed(subject, chunks)) > max(0.7, plain - 0.05)


@each(STREAMING)
def test_a_model_is_ready_after_one_row(subject):
    X, y = subject.data()
    assert np.isfinite(subject.scores(feed(subject, [(X[:1], y[:1])]))).all()


@each(STREAMING)
def test_chunks_without_rows_or_weight_change_nothing(subject):
    X, y = subject.data()
    model = feed(subject, [(X, y)])
    before = subject.scores(model)
    model.partial_fit(X[:0], y[:0]).partial_fit(X, y, sample_weight=np.zeros(len(y)))
    assert_array_equal(subject.scores(model), before)


@each(BUDGETED[:2])
def test_an_unlisted_label_is_named(subject):
    X, y = subject.data()
    with pytest.raises(ValueError, match="classes"):
        subject.make().partial_fit(X, y)
    model = feed(subject, [(X, y)])
    before = subject.scores(model)
    y[-1] = 77
    with pytest.raises(ValueError, match="77"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match="classes"):
        model.partial_fit(X, y, classes=np.unique(y)[1:])
    assert_array_equal(subject.scores(model), before)
    assert 77 in model.partial_fit(X, y, classes=np.unique(y)).classes_
