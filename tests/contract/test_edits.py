"""An edit of a fitted attribute applies whole, or is refused. None crashes the core."""

import copy
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from plain_scores import assert_scores_follow_the_attributes
from subjects import ESTIMATORS, assert_learns_or_stays, each

REFUSALS = (ValueError, TypeError, AttributeError)
SCORED_BY = {"support_vectors_", "dual_coef_", "intercept_", "gamma_"}


def replacements(value):
    """What a user might put in a fitted attribute's place."""
    yield from (None, "text", -1, 10**6, np.nan)
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "if":
        yield from (value[:0], value[:1], value[..., :-1], value.T, value.ravel())
        yield from (np.tile(value, 9), value.repeat(9, axis=0), value.tolist())
        yield from (value * 10**6, -value, value.astype(np.int8), value[::-1])
    if isinstance(value, np.ndarray) and value.ndim == 2:
        broken = sparse.csr_array(value)
        broken.indices[-1] = 10**8
        yield from (sparse.csr_array(value), broken)


def check_edit(subject, fitted, name, value, X, y):
    """Return whether the edit applied, having checked the model either way."""
    model, before = copy.deepcopy(fitted), subject.scores(fitted, X)
    try:
        setattr(model, name, value)
    except REFUSALS:
        assert_array_equal(subject.scores(model, X), before)
        return False
    try:
        scores, predicted = subject.scores(model, X), model.predict(X)
        twin = pickle.loads(pickle.dumps(model))
    except REFUSALS:  # parts that are replaced one by one can be judged only together
        return False
    assert_array_equal(subject.scores(twin, X), scores)
    assert_array_equal(twin.predict(X), predicted)
    if name in SCORED_BY and not subject.is_semiparametric:  # which has other parts
        assert_scores_follow_the_attributes(subject, model, X)
    if subject.is_budgeted:
        assert_learns_or_stays(subject, model, model.partial_fit, X, y)
    if "warm_start" in twin.get_params():
        assert_learns_or_stays(
            subject, twin, twin.set_params(warm_start=True).fit, X, y
        )
    return True


@each(ESTIMATORS)
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_a_replaced_attribute_applies_whole_or_is_refused(subject):
    """The sanitized build also turns any read out of bounds here into a failure."""
    X, y = subject.data(30)
    fitted = subject.fit(X, y)
    names = [name for name in dir(fitted) if name[0] != "_" == name[-1]]
    assert set(names) >= SCORED_BY or subject.is_local or subject.is_auto
    for name in names:
        old = getattr(fitted, name, None)
        applied = [
            check_edit(subject, fitted, name, new, X, y) for new in replacements(old)
        ]
        if name in SCORED_BY:
            none, text, _, _, nan = applied[:5]
            assert not (none or text or nan), name
            assert check_edit(subject, fitted, name, 2 * old, X, y), name


@each([s for s in ESTIMATORS if not (s.is_auto or s.is_semiparametric)])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("part", ["indices", "indptr"])
def test_sparse_vectors_broken_in_place_are_refused_or_unused(subject, kernel, part):
    X, y = subject.data(60)
    X = sparse.hstack([X, sparse.csr_array((60, 5000))], format="csr")
    model = subject.fit(X, y, kernel=kernel)
    expected = subject.scores(copy.deepcopy(model), X)
    [holder] = model.estimators_ if subject.is_local else [model]
    try:
        getattr(holder.support_vectors_, part)[1] = 10**8
        scores = subject.scores(model, X)
        getattr(holder, "coef_", None)
    except ValueError as error:
        assert re.search("malformed|read-only", str(error))
    else:
        assert_allclose(scores, expected)
