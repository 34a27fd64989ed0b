"""NaT is a missing value, never the number that it is stored as."""

import numpy as np
import pandas as pd
import pytest

import nbsgd

X = np.random.default_rng(0).normal(size=(6, 2))
DURATIONS = np.array([1, 2, "NaT", 4, 5, 6], "m8[s]")
DATES = np.datetime64("2020-01-01") + DURATIONS
COLUMNS = {
    "durations": DURATIONS,
    "dates": DATES,
    "series": pd.Series(DATES),
    "list": list(DURATIONS),
    "objects": np.array([1.0, 2.0, DURATIONS[2], 4.0, 5.0, 6.0], object),
}


@pytest.mark.parametrize("values", COLUMNS.values(), ids=COLUMNS)
@pytest.mark.parametrize(
    "kind", [nbsgd.ScreenedSVR, nbsgd.NBSGDRegressor, nbsgd.AutoSVR]
)
def test_nat_is_no_target_or_weight(kind, values):
    with pytest.raises(ValueError, match="y contains NaT in row 2"):
        kind().fit(X, values)
    with pytest.raises(ValueError, match="sample_weight contains NaT in row 2"):
        kind().fit(X, X[:, 0], values)


@pytest.mark.parametrize(
    "table",
    [
        np.c_[DURATIONS, DURATIONS],
        pd.DataFrame({"a": DATES, "b": DATES}),
        pd.DataFrame({"a": X[:, 0], "b": DURATIONS}),
        pd.DataFrame({"a": X[:, 0], "b": DATES}),
    ],
)
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_nat_is_no_feature(table):
    with pytest.raises(ValueError, match="column"):
        nbsgd.ScreenedSVR().fit(table, X[:, 0])
    with pytest.raises(ValueError, match="column"):
        nbsgd.ScreenedSVR().fit(X, X[:, 0]).predict(table)
