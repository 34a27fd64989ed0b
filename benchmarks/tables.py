"""The self-tuning estimators on raw data, against boosted trees."""

from dataclasses import replace
from typing import Any

import numpy as np

from nbsgd import AutoSVC, AutoSVR

from harness import (
    Dataset,
    Result,
    Run,
    boosted_trees,
    load_table,
    measure,
    print_results,
)

TABLES = "ames churn computers credit deliveries hpc phoneme satimage spambase wages"
N_NOISE_COLUMNS = 20


def raw_tables(run: Run) -> None:
    """Ten raw tables, with no arguments and with budget=500."""
    results = []
    for name in TABLES.split():
        data = load_table(run.folder, name)
        budgeted = measure("Auto, budget=500", _auto(data, budget=500), data, repeats=1)
        results += [budgeted, *_measure_auto_and_trees(data)]
    print_results(results)


def catboost(run: Run) -> None:
    """CatBoost at its defaults on the ten tables."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    results = []
    for name in TABLES.split():
        data = load_table(run.folder, name)
        text = list(data.X_train.select_dtypes("category"))
        train, test = (
            X.astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, ""))
            for X in (data.X_train, data.X_test)
        )
        data = replace(data, X_train=train, X_test=test)
        kind = CatBoostRegressor if data.is_regression else CatBoostClassifier
        model = kind(cat_features=text, verbose=False, allow_writing_files=False)
        results.append(measure("CatBoost", model, data, repeats=1))
    print_results(results)


def unscaled(run: Run) -> None:
    """Five cases without scaling, and cadata with 20 columns of noise."""
    results: list[Result] = []
    for data in run.cases(
        "cadata", "casp", "kin40k", "letter", "covtype", scaled=False
    ):
        results += _measure_auto_and_trees(data := data.dense())
        if data.name == "cadata":
            results += _measure_auto_and_trees(_with_noise(data))
    print_results(results)


def _auto(data: Dataset, **params: Any) -> Any:
    return (AutoSVR if data.is_regression else AutoSVC)(random_state=0, **params)


def _measure_auto_and_trees(data: Dataset) -> tuple[Result, Result]:
    ours = measure("Auto", _auto(data), data, repeats=1)
    return ours, measure("trees", boosted_trees(data), data, repeats=3)


def _with_noise(data: Dataset) -> Dataset:
    rng = np.random.default_rng(0)
    train, test = (
        np.c_[X, rng.normal(size=(len(X), N_NOISE_COLUMNS))]
        for X in (data.X_train, data.X_test)
    )
    return replace(data, name=f"{data.name} with noise", X_train=train, X_test=test)


PARTS = {"tables": raw_tables, "catboost": catboost, "unscaled": unscaled}
