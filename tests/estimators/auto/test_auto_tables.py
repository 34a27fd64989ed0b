"""Tables as people have them."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nbsgd import AutoSVC, AutoSVR
from nbsgd._data.table.encoding import fit_encoding
from nbsgd._data.table.reading import read_table

pytestmark = pytest.mark.usefixtures("quick_plan")

N = 150


def mixed_columns():
    """Lists with None for a missing value, and a target that needs each kind."""
    rng = np.random.default_rng(0)
    size, count = rng.lognormal(size=N), rng.integers(5, size=N)
    colour, flag = rng.choice(["red", "green", "blue"], N), rng.random(N) < 0.5
    days, hours = rng.integers(300, size=N), rng.integers(90, size=N)
    y = np.log(size) + 2 * (colour == "red") + flag + days / 100 + hours / 30
    columns = {
        "size": size.tolist(),
        "count": count.tolist(),
        "colour": colour.tolist(),
        "flag": flag.tolist(),
        "when": [dt.datetime(2020, 1, 1) + dt.timedelta(int(day)) for day in days],
        "wait": [dt.timedelta(hours=int(hour)) for hour in hours],
    }
    for index, values in enumerate(columns.values()):
        values[index] = values[-index - 1] = None
    return columns, y


def features_of(X):
    table = read_table(X)
    return fit_encoding(table, np.zeros((table.shape[0], 1))).features(table)


def each_value(columns, name, convert):
    return columns | {name: [v if v is None else convert(v) for v in columns[name]]}


def in_paris(moment):
    return moment.replace(tzinfo=dt.UTC).astimezone(dt.timezone(dt.timedelta(hours=1)))


SPELLINGS = {
    "nullable": lambda c: pd.DataFrame(c).convert_dtypes(),
    "arrow-backed": lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda c: pd.DataFrame(c, dtype=object),
    "category": lambda c: pd.DataFrame(c).astype({"colour": "category"}),
    "polars": pl.DataFrame,
    "polars category": lambda c: pl.DataFrame(c).cast({"colour": pl.Categorical}),
    "arrow": pa.table,
    "arrow dictionary": lambda c: pa.table(
        c | {"colour": pa.array(c["colour"]).dictionary_encode()}
    ),
    "lists": lambda c: list(zip(*c.values(), strict=True)),
    "dates": lambda c: pl.DataFrame(each_value(c, "when", dt.datetime.date)),
    "arrow dates": lambda c: pa.table(each_value(c, "when", dt.datetime.date)),
    "iso dates": lambda c: pd.DataFrame(each_value(c, "when", str)),
    "time zone": lambda c: pd.DataFrame(each_value(c, "when", in_paris)),
    "zoned objects": lambda c: pd.DataFrame(each_value(c, "when", in_paris), dtype="O"),
    "decimals": lambda c: pa.table(each_value(c, "count", Decimal)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.filterwarnings("error")
def test_any_library_and_dtype_gives_the_same_features(spelling):
    columns, _ = mixed_columns()
    expected = features_of(pd.DataFrame(columns))
    assert_array_equal(features_of(SPELLINGS[spelling](columns)), expected)


@pytest.mark.filterwarnings("error")
def test_a_model_of_one_library_predicts_for_the_others():
    columns, y = mixed_columns()
    model = AutoSVR(random_state=0).fit(pa.table(columns), y)
    assert model.best_score_ > 0.7
    assert model.feature_names_in_.tolist() == list(columns)
    expected = model.predict(pd.DataFrame(columns))
    assert_array_equal(model.predict(pl.DataFrame(columns)), expected)
    first = {name: values[:1] for name, values in columns.items()}  # "size" is all null
    for make in (pd.DataFrame, pl.DataFrame, pa.table):
        assert_array_equal(model.predict(make(first)), expected[:1])


def test_features_are_the_median_a_flag_and_indicators():
    frame = pd.DataFrame({"x": [1, None, 2, 9], "c": ["b", "a", "b", None]})
    expected = [[1, 0, 1, 0, 0], [2, 1, 0, 0, 1], [2, 0, 1, 0, 0], [9, 0, 0, 1, 0]]
    assert_array_equal(features_of(frame), expected)


def test_a_date_gives_its_time_of_day_and_week():
    features = features_of([["2024-01-01 06:00"], ["2024-01-10 12:00"]])  # Mon, Wed
    assert_allclose(features[:, 1:3] / 3600, [[6, 6], [12, 60]])


def test_numbers_among_text_in_an_array_are_numbers():
    assert_array_equal(
        features_of(np.array([[1.5, "a"], [7, "b"]])), [[1.5, 1], [7, 0]]
    )


@pytest.mark.filterwarnings("error")
def test_new_and_missing_values_and_useless_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=N), "code": rng.integers(3, size=N)})
    frame = frame.assign(one=1.0, none=None).astype({"code": "category"})
    y = frame["x"] + 3 * (frame["code"] == 1)
    model = AutoSVR(random_state=0).fit(frame, y)
    assert_array_equal(model.feature_importances_[2:], 0)
    new = pd.DataFrame(
        {"x": [np.nan, frame["x"].median(), 0, 0], "code": [1, 1, 77, np.nan]}
    )
    predicted = model.predict(new.assign(one="text", none=2.0))
    assert predicted[0] == predicted[1] == pytest.approx(3, abs=0.5)
    assert predicted[2] == predicted[3]


def test_ids_are_left_out_with_one_warning():
    x, ids = np.arange(N), np.random.default_rng(0).permutation(N)
    frame = pd.DataFrame({"valid": x, "user_id": ids, "note": [f"n{i}" for i in x]})
    frame["user_id"] = frame["user_id"].where(x != N // 2)
    with pytest.warns(UserWarning, match="'user_id', 'note' look like ids") as caught:
        model = AutoSVR(random_state=0).fit(frame, x)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert_array_equal(model.feature_importances_, [1, 0, 0])


@pytest.mark.parametrize("kind", [AutoSVC, AutoSVR])
def test_constant_columns_give_a_constant(kind):
    with pytest.warns(UserWarning, match="constant") as caught:
        model = kind(random_state=0).fit(np.ones((40, 2)), np.arange(40) % 4 > 0)
    assert len(caught) == 1
    assert model.predict([[1, 1], [5, 0]]) == pytest.approx([1, 1], abs=0.4)
    assert model.feature_importances_.sum() == 1


@pytest.mark.parametrize(
    ("levels", "later"),
    [
        (["01", "02"], [1, 2]),
        ([False, True], [0.0, 1.0]),
        (
            np.array([1, 2], "M8[D]").astype("M8[s]"),
            np.array([1, 2], "M8[D]").astype("M8[ns]"),
        ),
    ],
)
def test_a_category_may_change_its_dtype(levels, later):
    codes = np.arange(40) % 2
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(codes, levels)})
    model = AutoSVC(random_state=0).fit(frame, codes)
    assert_array_equal(model.predict(pd.DataFrame({"c": later})), [0, 1])


def test_rows_of_text_hold_numbers_and_codes():
    rows = [["1.5", "07"], ["", "07"], ["2.5", "12"]]
    assert_array_equal(features_of(rows), [[1.5, 0, 1], [2, 1, 1], [2.5, 0, 0]])


def test_hundreds_of_levels_make_a_few_columns():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=200), rng.integers(200, size=1200)
    frame = pd.DataFrame({"town": codes.astype(str)})
    model = AutoSVR(random_state=0).fit(frame[:1000], effects[codes[:1000]])
    assert model.transform(frame).shape[1] < 16
    assert model.score(frame[1000:], effects[codes[1000:]]) > 0.7


def test_no_row_is_encoded_with_its_own_or_a_held_out_target():
    rng = np.random.default_rng(0)
    table = read_table(pd.DataFrame({"town": rng.integers(50, size=N).astype(str)}))
    targets, train = rng.normal(size=(N, 1)), np.arange(100)
    encoding = fit_encoding(table, targets)

    def encode(changed):
        own = targets + np.isin(np.arange(N), changed)[:, None]
        return encoding.cross_fitted(table, encoding.features(table), own, train)

    assert_array_equal(encode(np.arange(100, N)), encode([]))
    assert_array_equal(encode([7])[7], encode([])[7])
    assert (encode([7]) != encode([])).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.assign(size=X["when"]), "'size' held numbers at fit.* dates"),
        (lambda X: X.assign(when=X["when"].dt.tz_localize("UTC")), "'when'.* zone"),
        (lambda X: X.assign(when=1.0), "'when' held dates at fit.* numbers"),
        (lambda X: X.drop(columns="colour"), "missing:\n- colour"),
        (lambda X: X.assign(size=np.inf), "'size' contains infinity"),
        (lambda X: X.assign(size=1e200), "'size' contains 1e"),
        (lambda X: X[:0], "0 sample"),
    ],
)
def test_a_bad_column_is_named(change, message):
    columns, y = mixed_columns()
    frame = pd.DataFrame(columns)[:30]
    model = AutoSVR(random_state=0).fit(frame, y[:30])
    with pytest.raises(ValueError, match=message):
        model.predict(change(frame))


@pytest.mark.parametrize("width", [6, 2**31 - 1])
def test_sparse_rows_stay_sparse(width):
    rng = np.random.default_rng(0)
    dense = rng.random((N, 6)) * (rng.random((N, 6)) < 0.5)
    y = dense[:, 5] > 0.2
    X = sparse.csr_array(dense * [1e4, 1, 1, 1, 1, 1])
    X = sparse.csr_array((X.data, X.indices + (width - 6), X.indptr), (N, width))
    model = AutoSVC(random_state=0).fit(X, y)
    assert sparse.issparse(model.transform(X))
    assert model.best_score_ > 0.85
    if width == 6:
        assert_array_equal(model.predict(X.toarray()), model.predict(X.tocoo()))
        assert model.feature_importances_.argmax() == 5


@pytest.mark.parametrize(("factor", "shift"), [(1, 1e8), (1e-30, 0), (1e30, 0)])
@pytest.mark.filterwarnings("error")
def test_units_do_not_matter(factor, shift):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y, moved = np.sin(X[:, 0]) + X[:, 1], X * [factor, 1] + shift
    expected = AutoSVR(random_state=0).fit(X, y).predict(X)
    dollars = AutoSVR(random_state=0).fit(moved, 1e5 * y + 1e6).predict(moved)
    assert_allclose((dollars - 1e6) / 1e5, expected, atol=0.1)
