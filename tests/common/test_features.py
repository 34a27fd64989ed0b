"""A bad value in X is named with its column."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from nbsgd import ScreenedSVC
from nbsgd._common.features import check_features

NAMES = ["age", "income", "town"]
FORMS = {
    "array": (np.asarray, "1"),
    "Fortran": (np.asfortranarray, "1"),
    "list": (np.ndarray.tolist, "1"),
    "CSR": (sparse.csr_array, "1"),
    "CSC": (sparse.csc_array, "1"),
    "pandas": (lambda X: pd.DataFrame(X, columns=NAMES), "'income'"),
    "Arrow": (lambda X: pa.table(dict(zip(NAMES, X.T, strict=True))), "'income'"),
}


@pytest.mark.parametrize(("convert", "column"), FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(
    ("value", "cause", "cure"),
    [
        (np.nan, "NaN", "impute"),
        (-np.inf, "infinity", "clip"),
        (1e200, "200", "Scale"),
    ],
)
def test_a_bad_number_s_row_and_column_are_named(convert, column, value, cause, cure):
    X = np.eye(6, 3)
    X[4, 1] = value
    with pytest.raises(ValueError, match=f"{cause} in column {column}, row 4.*{cure}"):
        check_features(convert(X))


@pytest.mark.parametrize(
    "values",
    [
        ["1.5", "Leeds"],
        pd.Categorical(["Leeds", "York"]),
        pd.array(["Leeds", None], dtype="string"),
        pd.to_datetime(["2020-01-01", "2021-01-01"]),
        pd.array([1, None], dtype="Int64"),
        [1.0, None],
    ],
    ids=["text", "category", "string", "date", "nullable", "None"],
)
def test_a_column_that_is_not_numbers_is_named(values):
    frame = pd.DataFrame({"age": [30, 40], "town": values})
    with pytest.raises(ValueError, match=r"column 'town'.*AutoSVC"):
        check_features(frame)


def test_the_column_that_overflows_a_polynomial_is_named():
    X = np.random.default_rng(0).normal(size=(20, 3)) * [1, 1, 1e60]
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="in column 2"):
        ScreenedSVC(kernel="poly", gamma=1).fit(X, np.arange(20) % 2)
