"""Each row keeps its own label and weight, however Dask orders the rows."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nbsgd
from nbsgd._cluster import loading

RNG = np.random.default_rng(0)
# A row's target is twice its first column, and its weight is that column plus one.
TABLE = pd.DataFrame(
    {"a": RNG.random(240), "key": RNG.integers(0, 30, 240)}, RNG.permutation(400)[:240]
).eval("y = 2 * a\nw = a + 1")
REPEATED = TABLE.set_axis(TABLE.key.to_numpy())
NUMBERED = TABLE.reset_index(drop=True)
KEYS = pd.DataFrame({"key": range(30), "size": range(30)})


def spread(table=TABLE, n_parts=4, **options):
    return dd.from_pandas(table, n_parts, **options)


def in_files(table):
    """As CSV files are read, each with an index that starts at 0."""
    return dd.from_map(
        lambda i: table[i : i + 60].reset_index(drop=True), range(0, 240, 60)
    )


def shuffled(table=TABLE):
    return spread(table).shuffle("key", shuffle_method="disk")


def merged():
    keys = spread(KEYS, 3)
    return spread().merge(keys, on="key", shuffle_method="disk", broadcast=False)


def twice(frame):
    return frame, frame


def as_array(values):
    return values.to_dask_array(lengths=True)


# The frame of X, that of y and the weights, and what is then done to each.
PAIRED = {
    "sorted, and pandas": lambda: (spread(), TABLE),
    "named rows": lambda: (spread(TABLE.rename(index=str)), TABLE.rename(index=str)),
    "other partitions": lambda: (spread(), spread(n_parts=3)),
    "sorted and not": lambda: (spread(), spread(sort=False)),
    "shuffled, and pandas": lambda: (shuffled(), TABLE),
    "shuffled and not": lambda: (shuffled(), spread()),
    "not and shuffled": lambda: (spread(), shuffled()),
    "shuffled and persisted": lambda: (shuffled().persist(), spread()),
    "mixed within files": lambda: (in_files(TABLE).sample(frac=1.0), in_files(TABLE)),
    "one shuffle": lambda: twice(shuffled(REPEATED)),
    "one merge": lambda: twice(merged()),
    "one new index": lambda: twice(spread().set_index("key", shuffle_method="disk")),
    "both sorted": lambda: (spread(REPEATED), spread(REPEATED[["y", "w"]])),
    "files, and pandas": lambda: (in_files(TABLE), TABLE),
    "numbered anew": lambda: (spread(NUMBERED), TABLE),
    "unsorted, and arrays": lambda: (spread(sort=False), TABLE, None, np.asarray),
    "arrays, and pandas": lambda: (TABLE, TABLE, lambda X: da.from_array(X.values, 70)),
    "arrays of one frame": lambda: (*twice(spread()), as_array, as_array),
    "one array": lambda: (*twice(spread()), None, as_array),
    "persisted arrays": lambda: (*twice(shuffled().persist()), as_array, as_array),
}
REFUSED = {
    "sorted, and arrays": lambda: (spread(), TABLE, None, np.asarray),
    "sorted, and numbered anew": lambda: (spread(), NUMBERED),
    "sorted arrays, and pandas": lambda: (spread(), TABLE, as_array),
    "arrays, and sorted": lambda: (TABLE, spread(), lambda X: da.from_array(X.values)),
    "sorted with repeats": lambda: (spread(REPEATED), REPEATED),
    "shuffled with repeats": lambda: (shuffled(REPEATED), spread(REPEATED)),
    "shuffled, and arrays": lambda: (shuffled(NUMBERED), NUMBERED, None, np.asarray),
    "arrays of a shuffle": lambda: (*twice(shuffled()), as_array, as_array),
    "one array of a merge": lambda: (*twice(merged()), None, as_array),
    "merged and not": lambda: (merged(), spread()),
}


def arguments(rows, labels, change_rows=None, change_labels=None):
    X, y, weight = rows[["a"]], labels.y, labels.w
    if change_labels:
        y, weight = change_labels(y), change_labels(weight)
    return change_rows(X) if change_rows else X, y, weight


def assert_paired(X, y, weight):
    data = loading.load(X, y, weight, numeric_target=True, pinned=True)
    parts = data.gather(lambda part, number: (part.X[:, 0], part.y, part.weight))
    a, y, weight = map(np.concatenate, zip(*parts, strict=True))
    assert_array_equal(np.sort(a), np.sort(TABLE.a))
    assert_array_equal(y, 2 * a)
    assert_array_equal(weight, a + 1)


@pytest.mark.parametrize("case", PAIRED)
def test_rows_keep_their_targets_and_weights(case):
    assert_paired(*arguments(*PAIRED[case]()))


def test_columns_of_one_shuffled_array():
    array = as_array(shuffled()[["a", "y", "w"]])
    assert_paired(array[:, :1], array[:, 1], array[:, 2])


def test_weights_are_paired_on_their_own():
    frame = shuffled()
    assert_paired(frame[["a"]], frame.y, TABLE.w[::-1])
    with pytest.raises(ValueError, match="cannot be paired with sample_weight"):
        assert_paired(frame[["a"]], frame.y, TABLE.w.to_numpy())


@pytest.mark.parametrize("case", REFUSED)
def test_rows_that_nothing_pairs_are_refused(case):
    X, y, _ = arguments(*REFUSED[case]())
    with pytest.raises(ValueError, match="cannot be paired with y"):
        nbsgd.dask.fit(nbsgd.NBSGDRegressor(), X, y)


def test_targets_of_more_rows_are_refused():
    frame = spread()
    with pytest.raises(ValueError, match="inconsistent numbers"):
        nbsgd.dask.fit(nbsgd.NBSGDRegressor(), frame[frame.key > 3][["a"]], frame.y)


def test_shuffles_on_a_cluster(client):
    frame = spread(REPEATED).shuffle("key", shuffle_method="p2p")
    joined = spread().merge(spread(KEYS, 3), on="key", broadcast=False)
    for each in (frame, joined):
        assert_paired(*arguments(each, each))
        with pytest.raises(ValueError, match="cannot be paired"):
            assert_paired(each[["a"]].values, each.y.values, None)
    rows = da.from_array(TABLE[["a", "y"]].to_numpy(), (24, 2))
    rows = rows.rechunk((100, 1), method="p2p")  # which keeps the order
    assert_paired(rows[:, :1], TABLE.y, TABLE.w)


@pytest.mark.parametrize("make", [spread, shuffled])
def test_predictions_carry_the_index_of_their_rows(make):
    frame, model = make(), nbsgd.LocalRegressor(nbsgd.ScreenedSVR(epsilon=0.01))
    nbsgd.dask.fit(model, frame[["a"]], TABLE.y)
    predicted = nbsgd.dask.predict(model, frame[["a"]])
    assert dask.is_dask_collection(predicted)
    assert_allclose(predicted.compute().loc[TABLE.index], TABLE.y, atol=0.1)
    both = frame.assign(predicted=predicted).compute()
    assert_allclose(both.predicted, both.y, atol=0.1)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", ["NBSGDRegressor", "ScreenedSVR", "AutoSVR"])
def test_methods_that_go_by_position_refuse_dask_frames(name):
    X, y = TABLE[["a"]][:12], TABLE.y[:12]
    model = getattr(nbsgd, name)()
    for rows, targets in [(spread(X), y), (X, spread(y))]:
        with pytest.raises(ValueError, match=r"nbsgd\.dask\.fit"):
            model.fit(rows, targets)
    with pytest.raises(ValueError, match=r"nbsgd\.dask\.fit"):
        model.fit(X, y).score(spread(X), y)
