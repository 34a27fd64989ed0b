"""Cells as people type them, and the features that they become."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nbsgd
from nbsgd import AutoSVC, AutoSVR
from nbsgd._data.table import sources
from nbsgd._data.table.encoding import fit_encoding
from nbsgd._data.table.reading import read_table

pytestmark = [
    pytest.mark.usefixtures("quick_plan"),
    pytest.mark.filterwarnings("error"),
]

NAN = np.nan


def read(cells):
    return read_table(pd.DataFrame({"c": cells})).columns[0]


def encode(cells, y, **options):
    table = read_table(pd.DataFrame({"c": cells}))
    return fit_encoding(table, np.array(y, float)[:, None], **options), table


def features(encoding, cells):
    return encoding.features(encoding.read(pd.DataFrame({"c": cells})))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.50", "?", " 7 ", "n/a"], [1234.5, NAN, 7, NAN]),
        (["1.234,5", "0,25", "1.000", "-"], [1234.5, 0.25, 1000, NAN]),
        (["1 234,5 €", "-3,5 €"], [1234.5, -3.5]),
        (["$1,200", "($35.10)", "-$2", "US$4"], [1200, -35.1, -2, 4]),
        (["12,34,567", "1,000"], [1234567, 1000]),
        (["12.5%", "1e-120", 3.5], [12.5, 1e-120, 3.5]),
        (["12 kg", "7.5kg", "3 lb"], [12, 7.5, NAN]),
        (["€1.5M", "€20k", "€7"], [1.5e6, 2e4, 7]),
        (["(1,200)", "(3)"], [-1200, -3]),
        (["9:30 pm", "00:01:30"], [77400, 90]),
        (["[1, 2.5]", "[3 4]"], [[1, 2.5], [3, 4]]),
    ],
)
def test_text_gives_the_numbers_that_it_spells(cells, expected):
    assert_array_equal(read(cells).floats, expected)


@pytest.mark.parametrize(
    "cells",
    [["10-19", "20-29"], ["May", "June"], ["A1", "A2"], ["1.2.3", "1.4.0"], ["+", "-"]],
)
def test_other_text_stays_levels(cells):
    assert read(cells).reading.kind == "text"


@pytest.mark.parametrize(
    "form",
    [
        "%d.%m.%Y",
        "%m-%d-%y",
        "%y/%m/%d",
        "%B %d, %Y",
        "%d%b%Y",
        "%Y%m%d",
        "%c",
        "%d/%b/%Y:%H:%M:%S",
        "%d/%m/%Y %H.%M.%S",
    ],
)
def test_dates_in_any_spelling_are_the_dates(form):
    days = pd.date_range("2019-11-01", periods=150, freq="3D")
    cells = [*days.strftime(form), "?"]
    assert_array_equal(read(cells).values, [*read(days).values, NAN])


def test_integers_and_periods_are_dates():
    months = pd.period_range("2020-01", periods=20, freq="M")
    expected = read(months.to_timestamp()).values
    assert_array_equal(read(months).values, expected)
    assert_array_equal(read(months.strftime("%Y%m01").astype(int)).values, expected)
    assert read([0, *range(20200101, 20200120)]).reading.unread == ("0",)
    assert read([20200101, 20205555]).kind == "numbers"


def test_an_unsure_order_of_day_and_month_is_named():
    with pytest.warns(UserWarning, match="'c'.*month first"):
        read(["01/02/2020", "03/04/2020"])
    encoding, _ = encode(["2020-01-02", "2020-03-04"], [0, 1])
    with pytest.warns(UserWarning, match="'c'.*month first"):
        features(encoding, ["01/02/2020"])


def test_later_cells_are_read_as_the_first_were():
    encoding, _ = encode(["1,5", "2.000,25"], [0, 1])
    assert_array_equal(features(encoding, ["1,234", "1.234"]), [[1.234], [1234]])
    assert_array_equal(features(encoding, [1.234]), [[1.234]])
    with pytest.warns(UserWarning, match="'c'.*cannot be read"):
        features(encoding, ["high", "low"])
    encoding, _ = encode(["25/01/2020", "26/03/2020"], [0, 1])
    assert_array_equal(*features(encoding, ["02/03/2020", "2020-03-02"]))


def test_spellings_are_one_level_unless_they_differ():
    cells = ["red", " Red", "AA", "Aa", "polish", "Polish", "1", "1.0"] * 20
    encoding, _ = encode(cells, np.array(cells) == "Polish")
    assert len(encoding.encoders[0][0].levels) == 6
    assert_array_equal(*features(encoding, ["RED ", b"red"]))
    with pytest.warns(UserWarning, match="'c'.*did not see"):
        features(encoding, ["teal"] * 9)


def test_codes_among_numbers_keep_their_levels():
    cells = ["250.1", "428", "414.01", "V57", "E909"]
    encoding, _ = encode(cells * 9, np.arange(45))
    assert len(np.unique(features(encoding, cells), axis=0)) == 5


def test_counts_as_weights_give_the_features_of_repeated_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200), "c": rng.integers(50, size=200)})
    frame = frame.assign(x=frame.x.where(frame.x < 1), c="L" + frame.c.astype(str))
    y, counts = rng.normal(size=(200, 1)), rng.integers(1, 5, 200)
    table, rows = read_table(frame), np.arange(200).repeat(counts)
    results = []
    for own, weights in ((np.arange(200), counts), (rows, None)):
        encoding = fit_encoding(table[own], y[own], weights=weights)
        arguments = (
            table[own],
            encoding.features(table[own]),
            y[own],
            np.arange(len(own)),
        )
        results.append(encoding.cross_fitted(*arguments, weights=weights, parts=own))
    assert_allclose(results[0][rows], results[1], atol=1e-12)


def test_words_are_used_and_no_row_sees_its_own_target():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    filler = [
        " ".join(f"t{j}" for j in row) for row in rng.integers(200, size=(300, 6))
    ]
    telling = [
        f"{text}, {('Good', 'poor')[i]}!" for text, i in zip(filler, y, strict=True)
    ]
    found = []
    for cells in (telling, filler):
        encoding, table = encode(cells, y)
        plain = encoding.features(table)
        scores = encoding.cross_fitted(table, plain, y[:, None], np.arange(300))
        found.append(np.corrcoef(scores[:, -1], y)[0, 1])
    assert found[0] > 0.8 > 0.2 > found[1]


def test_a_column_that_predicts_is_no_id():
    ids = np.random.default_rng(0).permutation(100)
    frame = pd.DataFrame(
        {"user_id": ids, "ticket": [f"{'AB'[i % 2]}-x{i}" for i in ids]}
    )
    targets = np.c_[ids, ids % 2].astype(float)
    assert fit_encoding(read_table(frame), targets).reasons == ["", ""]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_lists_in_any_library(make):
    columns = {"even": [[1.0, 2.0], None, [3.0, 4.0]], "ragged": [[5, 1], [], [2]]}
    even, ragged = read_table(make(columns)).columns
    assert_array_equal(even.floats, [[1, 2], [NAN, NAN], [3, 4]])
    assert_array_equal(ragged.floats[:, :2], [[2, 3], [0, NAN], [1, 2]])


@pytest.mark.parametrize("convert", [lambda X: X, pa.table, "enum"])
def test_an_order_gives_ranks_even_to_unseen_levels(convert):
    order, cells = ["low", "mid", "high"], ["high", "low"]
    if convert == "enum":
        X = pl.DataFrame({"c": pl.Series(cells, dtype=pl.Enum(order))})
    else:
        X = convert(pd.DataFrame({"c": pd.Categorical(cells, order, ordered=True)}))
    encoding = fit_encoding(read_table(X), np.zeros((2, 1)))
    assert_array_equal(features(encoding, order), [[0], [1], [2]])


def test_sizes_beyond_the_limits_are_refused(monkeypatch):
    read(["1" * 10**6, "a " * 500_000])
    with pytest.raises(ValueError, match="'c' has 1,000,001 characters"):
        read(["a", "b" * (10**6 + 1)])
    monkeypatch.setattr(sources, "MOST_LEVELS", 2)
    with pytest.raises(ValueError, match="'c' has 3 distinct"):
        read(list("abc"))


def messy_table(n=200):
    rng = np.random.default_rng(0)
    price, is_red = rng.uniform(0, 3000, n), rng.random(n) < 0.5
    columns = {
        "price": ["?"] + [f"${each:,.2f}" for each in price[1:]],
        "colour": np.where(is_red, "red", "blue"),
        "note": [
            " ".join(f"w{j}" for j in row) for row in rng.integers(30, size=(n, 5))
        ],
        "pair": list(rng.normal(size=(n, 2))),
        "same": "x",
    }
    return pd.DataFrame(columns), price / 1000 + is_red


def test_a_model_shows_its_columns_and_keeps_them(tmp_path):
    frame, y = messy_table()
    model = AutoSVR(random_state=0).fit(frame, y)
    shown = pd.DataFrame(model.columns_).set_index("name")
    assert shown.read_as.tolist() == ["numbers", "levels", "words", "lists", "levels"]
    assert (shown.unread["price"], shown.left_out["same"]) == (["?"], "constant")
    names = model.get_feature_names_out()
    assert names[0] == "price"
    assert len(names) == model.transform(frame).shape[1]
    model.save(tmp_path / "model.npz")
    loaded = nbsgd.load(tmp_path / "model.npz")
    assert loaded.columns_ == model.columns_
    moved = frame.iloc[:, ::-1].assign(extra=1)
    assert_array_equal(loaded.predict(moved), model.predict(frame))
    assert loaded.partial_fit(moved, y).score(frame, y) > 0.9


def test_a_stream_reads_a_column_as_its_first_values_say(tmp_path):
    frame, y = messy_table(600)
    model = AutoSVR(random_state=0).partial_fit(frame[:1], y[:1])
    assert model.columns_[0]["read_as"] is None
    for start in range(1, 500, 100):
        model.partial_fit(frame[start : start + 100], y[start : start + 100])
    assert model.columns_[0]["read_as"] == "numbers"
    assert len(model.get_feature_names_out()) == model.transform(frame).shape[1]
    model.save(tmp_path / "model.npz")
    later = frame[501:].assign(colour=frame.colour.str.upper())
    assert nbsgd.load(tmp_path / "model.npz").score(later, y[501:]) > 0.8


def test_each_of_many_classes_is_told_from_many_levels():
    codes = np.arange(600) % 60
    frame = pd.DataFrame({"c": [f"L{code}" for code in codes]})
    assert (
        AutoSVC(random_state=0).fit(frame, codes % 15).score(frame, codes % 15) > 0.95
    )


def test_labels_that_look_alike_are_named():
    X, y = np.arange(30.0)[:, None], np.repeat(["yes", "yes ", "no"], 10)
    with pytest.warns(UserWarning, match="'yes', 'yes '"):
        assert len(AutoSVC(random_state=0).fit(X, y).classes_) == 3


def test_small_levels_get_indicators_if_they_predict():
    cells = np.repeat(["usual", "other", "rare", "odd"], [600, 400, 6, 6])
    assert encode(cells, cells == "rare")[0].sources.size == 4
    assert encode(cells, np.arange(len(cells)) % 2)[0].sources.size == 2
