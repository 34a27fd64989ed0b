"""However the rows are stored, the model is as good and the user's data is kept."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from subjects import (
    ALL,
    ANY_WIDTH,
    CLASSIFIERS,
    ESTIMATORS,
    PATH,
    WIDTH,
    each,
    reference,
)


def with_int64_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_duplicates(X):
    """Store each entry as two halves, from the last column to the first."""
    flipped = sparse.csr_matrix(X[:, ::-1])
    columns = X.shape[1] - 1 - flipped.indices
    parts = (flipped.data.repeat(2) / 2, columns.repeat(2), 2 * flipped.indptr)
    return sparse.csr_matrix(parts, shape=X.shape)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


DENSE = {
    "list": np.ndarray.tolist,
    "DataFrame": pd.DataFrame,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(">f8"),
}
SPARSE = {
    "csc": sparse.csc_array,
    "coo": sparse.coo_matrix,
    "lil": sparse.lil_matrix,
    "dok": sparse.dok_array,
    "bsr": sparse.bsr_matrix,
    "int64": with_int64_indices,
    "duplicates": unsorted_with_duplicates,
}


def assert_alike(subject, model, X=None):
    """One rounding can flip an SGD step, so budgeted models agree only to noise.

    So do self-tuning ones of sparse rows, whose columns are scaled but not warped.
    """
    expected = reference(subject)
    assert subject.quality(model, X) > max(0.7, subject.quality(expected) - 0.05)
    is_unwarped = subject.is_auto and sparse.issparse(model.transform(np.eye(WIDTH)))
    if not (subject.is_budgeted or is_unwarped):
        assert_allclose(subject.scores(model, X), subject.scores(expected), atol=0.02)


@each(ALL)
@pytest.mark.parametrize("form", DENSE)
def test_dense_layouts(subject, form):
    X = DENSE[form](subject.data()[0])
    model = subject.fit(X)
    assert_array_equal(X, subject.data()[0])
    assert_alike(subject, model, DENSE[form](subject.unseen()[0]))


@each(ALL)
def test_sparse_formats_give_the_model_of_plain_csr(subject):
    X, new = subject.data()[0], subject.unseen()[0]
    plain = subject.fit(sparse.csr_array(X))
    assert_alike(subject, plain)
    for convert in SPARSE.values():
        given = convert(X), convert(new)
        before = pickle.dumps(given)
        scores = subject.scores(subject.fit(given[0]), given[1])
        assert_allclose(scores, subject.scores(plain), atol=1e-9)
        assert pickle.dumps(given) == before


@each(ALL)
def test_a_dense_fit_scores_any_storage(subject):
    model, X = reference(subject), subject.unseen()[0]
    X[:3] = 0
    with pytest.warns(sparse.SparseEfficiencyWarning):
        diagonals = sparse.dia_matrix(X)
    for rows in [diagonals, *(convert(X) for convert in (DENSE | SPARSE).values())]:
        assert_allclose(
            subject.scores(model, rows), subject.scores(model, X), atol=1e-9
        )


@each(ALL)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_float32(subject, storage):
    model = subject.fit(storage(subject.data()[0].astype(np.float32)))
    assert_alike(subject, model, storage(subject.unseen()[0].astype(np.float32)))


@each(ALL)
@pytest.mark.parametrize("dtype", [np.int8, bool])
def test_integer_and_boolean_rows_count_as_floats(subject, dtype):
    X = np.rint(2 * subject.data()[0]).astype(dtype)
    as_floats = subject.scores(subject.fit(X.astype(float)), X.astype(float))
    assert_array_equal(subject.scores(subject.fit(X), X), as_floats)


@each(ALL)
def test_read_only_memory_maps(subject, tmp_path):
    arrays = (*subject.data(), np.ones(160))
    for i, array in enumerate(arrays):
        np.save(tmp_path / f"{i}.npy", array)
    mapped = [np.load(tmp_path / f"{i}.npy", mmap_mode="r") for i in range(3)]
    assert_alike(subject, subject.fit(*mapped))


@each(ESTIMATORS)
def test_the_model_does_not_share_the_user_s_memory(subject):
    X, y = subject.data()
    model = subject.fit(X, y)
    X[:], y[:] = 0, 0
    assert_array_equal(subject.scores(model), subject.scores(reference(subject)))


@each(ESTIMATORS)
def test_column_names_are_checked(subject):
    frame = pd.DataFrame(subject.data()[0], columns=list("abcde"))
    model = subject.fit(frame)
    assert model.feature_names_in_.tolist() == list("abcde")
    if subject.is_auto:  # which matches the columns by name
        assert (model.predict(frame[list("edcba")]) == model.predict(frame)).all()
    for columns in ["abcdx"] if subject.is_auto else ["edcba", "abcdx"]:
        with pytest.raises(ValueError, match="feature names"):
            model.predict(frame.set_axis(list(columns), axis=1))
    assert not hasattr(model.fit(*subject.data()), "feature_names_in_")


@each(CLASSIFIERS)
@pytest.mark.parametrize("names", [["ant", "bee", "cow"], [False, True], [-7.0, 0, 9]])
def test_labels_come_back_as_they_were_given(subject, names):
    X, y = subject.data()
    labels = np.array(names)[y % len(names)]
    predicted = subject.fit(X, labels.tolist()).predict(X)
    assert predicted.dtype == labels.dtype
    assert np.mean(predicted == labels) > 0.75


def test_a_path_takes_string_labels():
    X, y = PATH.data()
    assert_alike(PATH, PATH.fit(X, np.array(["no", "yes"])[y]))


@each(ANY_WIDTH)
@pytest.mark.resources
def test_a_million_columns_are_never_made_dense(subject):
    def widen(X):
        X = sparse.csr_array(X)
        parts = (X.data, X.indices * (10**6 // WIDTH), X.indptr)
        return sparse.csr_array(parts, shape=(X.shape[0], 10**6))

    tracemalloc.start()
    model = subject.fit(widen(subject.data()[0]), gamma=0.3)
    quality = subject.quality(model, widen(subject.unseen()[0]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert quality > 0.7
    assert peak < 8e6 * 15  # a dense row takes 8 MB
    assert len(pickle.dumps(model)) < 1e6
