"""Probabilities, and the nu and one-class estimators, beside scikit-learn's."""

import warnings
from functools import partial
from typing import Any

from sklearn import svm as sklearn_svms
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss

from nbsgd import svm

from harness import Dataset, Run, main, print_table, sklearn_svm, timed
from harness.peers import CACHE_MB

CLASSIFICATIONS = (
    *("a9a", "ijcnn1", "cod-rna", "w8a", "skin_nonskin", "covtype"),
    *("letter", "usps"),
)
CALIBRATION_ROWS, NU_ROWS = 10_000, 30_000
# A tenth of ijcnn1 is positive, so NuSVC's default is infeasible there.
NU_FITS = [("NuSVC", "ijcnn1", 0.1), ("NuSVC", "cod-rna", 0.5), ("NuSVR", "casp", 0.5)]
ONE_CLASS_FITS = [("OneClassSVM", "ijcnn1", 0.1), ("OneClassSVM", "cod-rna", 0.1)]


def probability_cost(run: Run) -> None:
    """A fit with probability=True against one without, on 10,000 rows."""
    rows = []
    for data in run.cases(*CLASSIFICATIONS):
        data = data.subset(CALIBRATION_ROWS)
        plain, calibrated = (
            _fit_time(svm.SVC(**data.settings, probability=flag), data)
            for flag in (False, True)
        )
        rows.append([data.case.name, plain, calibrated])
        run.target(
            f"{data.case.name}: cost of probability", calibrated / plain, high=3.5
        )
    print_table(["case", "seconds without", "with"], rows)


def log_losses(run: Run) -> None:
    """Test log loss against scikit-learn's two calibrations. It takes some minutes."""
    rows = []
    for data in run.cases(*CLASSIFICATIONS):
        data, name = data.subset(CALIBRATION_ROWS), data.case.name
        peers = {
            "SVC": sklearn_svm(data, probability=True, random_state=0),
            "calibrated": CalibratedClassifierCV(sklearn_svm(data), ensemble=False),
        }
        theirs = [
            run.peer_figure(f"log loss of {key} on {name}", partial(_loss, peer, data))
            for key, peer in peers.items()
        ]
        ours = _loss(svm.SVC(**data.settings, probability=True), data)
        rows.append([name, ours, *theirs])
        run.target(f"{name}: log loss, times the better", ours / min(theirs), high=1.05)
    print_table(["case", "nbsgd", "SVC", "CalibratedClassifierCV"], rows)


def nu_fits(run: Run) -> None:
    """30,000 rows, against intelex, or scikit-learn where intelex has no class."""
    from sklearnex import svm as intelex

    _compare(run, "intelex", intelex, NU_FITS)
    _compare(run, "scikit-learn", sklearn_svms, ONE_CLASS_FITS)


def nu_fits_beside_sklearn(run: Run) -> None:
    """The nu estimators against scikit-learn's. It takes some minutes."""
    _compare(run, "scikit-learn", sklearn_svms, NU_FITS)


def _compare(run: Run, peer: str, module: Any, fits: list[Any]) -> None:
    rows = []
    for kind, case, nu in fits:
        for data in run.cases(case):
            data, what = data.subset(NU_ROWS), f"{kind}(nu={nu}) on {case}"
            options = {"nu": nu, "gamma": data.case.gamma, "cache_size": CACHE_MB}
            options |= {"C": data.case.C} if data.is_regression else {}
            ours = _fit_time(getattr(svm, kind)(**options), data)
            job = partial(_fit_time, getattr(module, kind)(**options), data)
            theirs = run.peer_figure(f"{peer} {what}", job)
            rows.append([what, ours, theirs])
            run.target(f"{what}: times {peer}", theirs / ours, 4)
    print_table(["fit", "nbsgd, seconds", peer], rows)


def _fit_time(model: Any, data: Dataset) -> float:
    return timed(lambda: model.fit(data.X_train, data.y_train))[1]


def _loss(model: Any, data: Dataset) -> float:
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", FutureWarning
        )  # SVC's probability is deprecated
        model.fit(data.X_train, data.y_train)
        return float(log_loss(data.y_test, model.predict_proba(data.X_test)))


PARTS = {
    "probability": probability_cost,
    "nu": nu_fits,
    "log-loss": log_losses,
    "nu-sklearn": nu_fits_beside_sklearn,
}

if __name__ == "__main__":
    main(__doc__, PARTS)
