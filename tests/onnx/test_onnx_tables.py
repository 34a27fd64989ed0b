"""A converted self-tuning model takes typed columns by name, and answers as Python."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import skl2onnx
from numpy.testing import assert_allclose
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nbsgd
from nbsgd import AutoSVC, AutoSVR
from nbsgd.onnx import to_onnx

from freeze import FOLDER
from onnx_runs import assert_converts, run

FLOAT32 = 1e-3  # Python scores a table's rows in float32
SIZES = ["small", "medium", "large"]


def flats(n_rows, seed):
    """Return a table of every kind of column but words, its inputs, and a target."""
    rng = np.random.default_rng(seed)
    area, wait, *pair = rng.normal(size=(4, n_rows))
    town, street, size = (rng.integers(n, size=n_rows) for n in (2, 40, 3))
    hours = rng.integers(-5000, 5000, n_rows)  # on both sides of 1970
    age, is_secret = rng.integers(20, 80, n_rows), rng.random(n_rows) < 0.2
    y = area + town + np.sin(street) + size + hours % 24 / 8 + wait + pair[1]
    y += np.where(is_secret, 3, age / 30)
    area[rng.random(n_rows) < 0.1] = np.nan
    spellings = [["Leeds", "leeds", " LEEDS"], ["Málaga", "málaga ", ""]]
    inputs = {
        "area (m²)": area,
        "town": np.array(spellings, object)[town, rng.integers(3, size=n_rows)],
        "street": np.array(
            [f"{chr(945 + i % 20)}{'ab'[i // 20]}" for i in street], "O"
        ),
        "size": np.array(SIZES, object)[size],
        "listed": 3600.0 * hours,
        "wait": 60 * (100 * wait).round(),
        "age": np.where(is_secret, np.nan, age),
        "age_text": np.where(is_secret, "secret", age.astype(str)).astype(object),
        "label": np.ones(n_rows),
    }
    table = pd.DataFrame(inputs).drop(columns="age_text")
    table["size"] = pd.Categorical(table["size"], SIZES, ordered=True)
    table["listed"] = pd.to_datetime(hours, unit="h")
    table["wait"] = pd.to_timedelta(inputs["wait"], unit="s")
    table["age"], table["pair"] = inputs["age_text"], np.transpose(pair).tolist()
    feed = {name: values[:, None] for name, values in inputs.items()}
    return table, feed | {"pair": np.transpose(pair).copy()}, y


def fitted(n_classes, X, y, **settings):
    kind = AutoSVC if n_classes else AutoSVR
    return kind(random_state=0, n_threads=1, **settings).fit(X, binned(y, n_classes))


def binned(y, n_classes):
    return np.array(list("abc"))[pd.qcut(y, n_classes, False)] if n_classes else y


def numbers(n_rows=80):
    X = np.random.default_rng(0).normal(size=(n_rows, 3))
    return X, X[:, 0] + np.sin(2 * X[:, 1])


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_every_kind_of_column(n_classes, tmp_path):
    table, _, y = flats(300, 0)
    fitted(n_classes, table, y).save(tmp_path / "model.npz")
    model = nbsgd.load(tmp_path / "model.npz")
    table, feed, _ = flats(200, 1)
    for row, name, cell, value in [
        (1, "town", "York", "York"),
        (2, "street", None, ""),
        (3, "size", None, ""),
        (4, "listed", None, np.nan),
        (5, "wait", None, np.nan),
        (6, "pair", None, np.nan),
        (7, "area (m²)", 1e30, 1e30),
        (8, "area (m²)", -1e30, -1e30),
    ]:
        table.at[row, name], feed[name][row] = cell, value
    table.at[9, "age"], feed["age"][9], feed["age_text"][9] = "33.5", 33.5, "33.5"
    converted = to_onnx(model, table[:1])
    assert {each.name for each in converted.graph.input} == {*feed}
    assert_converts(model, table, feed, FLOAT32)
    feed["area (m²)"][0] = np.inf
    with pytest.raises(Exception, match="NaN_or_infinity"):
        run(converted, feed)


def test_a_sample_whose_score_is_smaller_than_its_rounding():
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    table, y = pd.DataFrame(X, columns=list("abc")), np.sin(3 * X[:, 0]) + X[:, 1]
    model = fitted(2, table[:400], y[:400] + X[400:800, 2], budget=100)
    row = np.abs(model.decision_function(table)).argmin()
    assert_converts(
        model, table[row:], {k: X[row:, [j]] for j, k in enumerate("abc")}, FLOAT32
    )


def test_a_wrong_graph_is_refused():
    X, y = numbers()
    table = pd.DataFrame(X, columns=list("abc"))
    model = fitted(0, table, y)
    faithful = model.predict
    model.predict = lambda rows: faithful(rows) + 0.05 * y.std()
    with pytest.raises(ValueError, match="for predict where"):
        to_onnx(model, table)


def test_a_sample_may_be_another_table_and_add_spellings():
    X, y = numbers()
    colour = np.where(X[:, 2] > 0, "red", "green")
    model = fitted(0, pd.DataFrame({"x": X[:, 0], "colour": colour}), y + 5 * X[:, 2])
    sample = pl.DataFrame({"colour": ["RED", "teal"], "more": [1, 2], "x": [0, 1]})
    converted = to_onnx(model, sample)
    feed = {"x": np.array([[0.0], [1]]), "colour": np.array([["RED"], ["teal"]])}
    assert_allclose(run(converted, feed)["prediction"], model.predict(sample), FLOAT32)
    assert b"teal" not in converted.SerializeToString()


@pytest.mark.parametrize("form", [np.asarray, np.float32, np.ndarray.tolist])
def test_an_array_with_missing_values(form):
    X, y = numbers()
    X[::7, 1] = np.nan
    model = fitted(2, X, y, budget=10)
    X[::5, 0] = np.nan
    assert_converts(model, form(X), rounding=FLOAT32)


def test_an_array_with_text_has_an_input_for_each_column():
    X, y = numbers()
    rows = X[:, :2].astype(object)
    rows[:, 1] = np.where(X[:, 1] > 0, "up", "down")
    model = fitted(0, rows, y)
    assert_converts(model, rows, {"x0": X[:, :1], "x1": rows[:, 1:]}, FLOAT32)
    with pytest.raises(ValueError, match="'x1' as more than numbers"):
        skl2onnx.to_onnx(model, X[:, :2])


def test_sparse_rows():
    X, y = numbers()
    model = fitted(3, sp.csr_array(np.c_[X.clip(0), 0 * X]), y)
    assert_converts(model, np.c_[X.clip(0), X], rounding=FLOAT32)


@pytest.mark.parametrize("name", ["AutoSVC-3-local", "AutoSVR-0-local"])
def test_a_stored_model_with_cells(name):
    model = nbsgd.load(FOLDER / "0.2.0" / f"{name}.npz")
    X = np.random.default_rng(0).normal(size=(200, model.n_features_in_))
    assert_converts(model, X, rounding=FLOAT32, lacks=["predict_interval"])


def test_after_other_steps():
    X, y = numbers()
    model = make_pipeline(StandardScaler(), AutoSVR(random_state=0)).fit(X, y)
    assert_converts(model, X + 0.1, rounding=FLOAT32)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_rows_that_recur_and_rows_that_nearly_do(n_classes):
    rng = np.random.default_rng(0)
    X, y = numbers(60)
    X[:20, 0], y = 0, y + rng.normal(size=60)
    copies = rng.integers(60, size=400)
    model = fitted(n_classes, X[copies], y[copies])
    rows = np.r_[X, X + 1e-4, np.where(X == 0, -0.0, X)]
    answer = getattr(model, "decision_function", model.predict)
    assert np.abs(answer(X) - answer(X + 1e-4)).max() > 0.1
    assert_converts(model, rows, rounding=FLOAT32)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_moved_threshold_also_in_a_stream(n_classes):
    X, y = numbers(400)
    y = np.digitize(
        y + np.random.default_rng(0).normal(size=400), [1.7, 2.6][: n_classes - 1]
    )
    model = AutoSVC(scoring="balanced_accuracy", cv=2, random_state=0).fit(X, y)
    for _ in range(2):
        assert (model.predict(X) != model.predict_proba(X).argmax(axis=1)).any()
        assert_converts(model, X + 0.01, rounding=FLOAT32)
        model.partial_fit(X[:30], y[:30])


def test_intervals_at_another_coverage_and_clipped_at_zero():
    X, y = numbers(300)
    model = fitted(0, X, y.clip(0))
    outputs = run(to_onnx(model, X, coverage=0.5), {"X": X + 0.01})
    assert outputs["interval"].min() == outputs["prediction"].min() == 0
    expected = model.predict_interval(X + 0.01, 0.5)
    np.testing.assert_allclose(outputs["interval"], expected, atol=FLOAT32)
    with pytest.raises(ValueError, match="coverage must be"):
        to_onnx(model, X, coverage=90)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_semiparametric_model(n_classes, kernel):
    X, y = numbers()
    kind = (
        nbsgd.SemiparametricClassifier if n_classes else nbsgd.SemiparametricRegressor
    )
    model = kind(kernel=kernel, exponent=1.4, budget=60, random_state=0)
    assert_converts(model.fit(X, binned(y, n_classes)), 2 * X, rounding=FLOAT32)


def test_intervals_of_one_width_from_few_groups():
    X, y = numbers()
    model = AutoSVR(random_state=0).fit(X, y, groups=np.arange(80) % 5)
    assert np.ptp(np.diff(model.predict_interval(X))) < 1e-9
    assert_converts(model, X + 0.1, rounding=FLOAT32)


def test_a_trend_goes_on():
    X, y = numbers(200)
    X[:, 2] = np.arange(200)
    model = fitted(0, X, y + X[:, 2] / 10, cv=TimeSeriesSplit(3))
    later = X + np.array([0, 0, 1000])
    assert model.predict(later).min() > 50
    assert_converts(model, later, rounding=FLOAT32)


def test_words_are_refused_by_their_column():
    X, y = numbers()
    words = np.random.default_rng(0).choice(list("abcdefgh"), (80, 4))
    notes = [" ".join(each) for each in np.c_[words, np.where(y > 0, "good", "bad")]]
    table = pd.DataFrame({"x": X[:, 2], "notes": notes})
    for model in fitted(2, table, y), AutoSVR().partial_fit(table, y):
        with pytest.raises(ValueError, match="words of the column 'notes'"):
            to_onnx(model, table)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_stream(n_classes):
    table, feed, y = flats(400, 0)
    model = (AutoSVC if n_classes else AutoSVR)(random_state=0)
    y = binned(y, n_classes)
    table = table.assign(late=np.nan, later=None)
    feed |= {"late": np.full((400, 1), np.nan), "later": np.full((400, 1), np.nan)}
    model.partial_fit(table[:200], y[:200])
    table.at[0, "town"] = feed["town"][0] = "York"
    assert_converts(model, table, feed, 1e-7)
    table["late"] = feed["late"][:, 0] = np.arange(400.0)
    table["later"], feed["later"] = table["street"], feed["street"]
    assert_converts(model.partial_fit(table[200:], y[200:]), table, feed, 1e-7)


@pytest.mark.parametrize("labels", ["ab", "0ab"])
def test_a_stream_that_goes_on_from_a_fit(labels):
    X, y = numbers(120)
    model, y = fitted(2, X[:80], y[:80]), binned(y, 2)
    model.partial_fit(X[80:], y[80:], classes=list(labels))
    assert [*model.member_weights_.values()][-1] > 0  # the fitted member's
    assert_converts(model, X, rounding=FLOAT32)


def test_each_member_knows_the_spellings_that_the_other_saw():
    X, y = numbers(400)
    spellings = np.array(["Red", "Green"] * 40 + ["RED ", "GREEN "] * 160, object)
    table, y = pd.DataFrame({"x": X[:, 0], "colour": spellings}), y + [0, 3] * 200
    feed = {"x": X[:, :1], "colour": spellings[:, None]}
    model = fitted(0, table[:80], y[:80]).partial_fit(table[80:100], y[80:100])
    assert model.member_weights_["fitted model"] > 0.5
    assert_converts(model, table, feed, FLOAT32)
    for start in range(100, 400, 50):
        model.partial_fit(table[start : start + 50], -y[start : start + 50])
    assert model.member_weights_["fitted model"] < 0.5
    assert_converts(model, table, feed, FLOAT32)


def test_a_stream_with_more_levels_than_it_keeps(monkeypatch):
    monkeypatch.setattr("nbsgd._data.table.hashed_levels.MOST_SPELLINGS", 50)
    X, y = numbers()
    table = pd.DataFrame({"x": X[:, 0], "code": [f"k{i}x{i % 7}" for i in range(80)]})
    model = AutoSVR(random_state=0).partial_fit(table[:40], y[:40])
    to_onnx(model, table)
    known = model.transform(table[:40])[:, 1:]
    assert not model.transform(table[40:])[:, 1:].any()
    after = model.partial_fit(table[40:60], y[40:60]).transform(table)[:, 1:]
    assert (after[:40] == known).all() and after.all()
    with pytest.raises(ValueError, match="column 'code' has had over"):
        to_onnx(model, table)


def test_a_stream_of_wide_sparse_rows():
    X = sp.csr_array(sp.random(60, 3000, density=0.002, random_state=0))
    model = AutoSVR(random_state=0).partial_fit(X, X.sum(axis=1))
    assert_converts(model, np.r_[X.toarray(), np.zeros((1, 3000))], rounding=1e-7)
