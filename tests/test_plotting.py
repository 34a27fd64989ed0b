"""The plots show the fitted numbers, are labelled, and change no setting."""

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from nbsgd import svm_path
from nbsgd.plotting import plot_convergence, plot_path, plot_screening

from subjects import BUDGETED, ESTIMATORS, EXACT, PATH, each, reference

pytestmark = pytest.mark.filterwarnings("error:::matplotlib")


@pytest.fixture(autouse=True)
def settings_stay():
    before = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@each(ESTIMATORS)
def test_convergence_draws_the_history(subject):
    model = reference(subject)
    for x, y in [
        ("step", "n_support"),
        ("time", "loss" if subject.is_budgeted else "gap"),
    ]:
        ax = plot_convergence(model, x=x, y=y)
        assert_array_equal(
            ax.lines[0].get_data(), [model.history_[x], model.history_[y]]
        )
        assert ax.get_xlabel() and ax.get_ylabel()


def test_several_models_and_their_stages_share_the_given_axes():
    ax = pyplot.subplots()[1]
    assert plot_convergence({"a": reference(BUDGETED[0])}, ax=ax) is ax
    plot_convergence({"b": reference(BUDGETED[1])}, ax=ax)
    assert {"a", "b"} < set(legend(ax))
    assert legend(ax).count("after polish") == 1
    assert len({line.get_color() for line in ax.lines if line.get_label() in "ab"}) == 2
    ax.figure.canvas.draw()


@each(BUDGETED)
@pytest.mark.parametrize("average", [0, 0.5, 1])
def test_the_bound_lies_above_the_objective(subject, average):
    model = subject.fit(budget=20, beta=50, average=average, refine=False)
    ax = plot_convergence(model, bound=True)
    bound = next(line for line in ax.lines if line.get_linestyle() == "--").get_ydata()
    assert bound[-1] > model.history_["objective"][-1]
    assert "theoretical bound" in legend(ax)


def test_screening_stays_under_the_true_shares():
    X, y = PATH.data()
    weight, Cs = 1.0 + y, np.geomspace(0.1, 1, 30)
    path = svm_path(X, y, Cs, sample_weight=weight, kernel="linear", screening="ball")
    ax = plot_screening({"ball": path})
    at_zero, at_C, all_at_zero, all_at_C = (line.get_ydata() for line in ax.lines[:4])
    size = np.abs(path.dual_coefs.toarray())
    assert_allclose(at_zero, 100 * path.screened_at_zero.mean(axis=1))
    assert_allclose(all_at_zero, 100 * (size == 0).mean(axis=1))
    assert_allclose(all_at_C, 100 * np.isclose(size, np.outer(Cs, weight)).mean(axis=1))
    assert at_zero.any() and (at_zero <= all_at_zero + 1e-9).all()
    assert at_C.any() and (at_C <= all_at_C + 1e-9).all()
    assert "ball" in legend(ax)


@each(EXACT[2:])
@pytest.mark.parametrize(("y", "key"), [("score", "test_score"), ("n_support",) * 2])
def test_path_draws_a_line_for_each_gamma(subject, y, key):
    model = subject.fit(Cs=[0.1, 1, 10], gammas=[0.1, 0.5])
    ax = plot_path(model, y=y)
    results = model.cv_results_
    rows = np.asarray(results["param_gamma"], float) == 0.5
    assert_array_equal(ax.lines[1].get_ydata(), results[f"mean_{key}"][rows])
    assert_array_equal(ax.lines[2].get_xdata(), [model.C_])
    assert legend(ax) == ["gamma = 0.1", "gamma = 0.5", "chosen"]


def test_bad_arguments_are_named_and_open_no_figure():
    budgeted, exact = reference(BUDGETED[0]), reference(EXACT[0])
    for message, call in [
        ("y must be one of", lambda: plot_convergence(budgeted, y="gap")),
        (
            "needs y='objective'",
            lambda: plot_convergence(budgeted, y="loss", bound=True),
        ),
        ("y='gap'", lambda: plot_convergence(exact, bound=True)),
        ("models must be", lambda: plot_convergence([exact])),
        ("models must be", lambda: plot_convergence({})),
        ("ax must be", lambda: plot_convergence(exact, ax=3)),
        ("paths must be", lambda: plot_screening(exact)),
        ("cv_model must be", lambda: plot_path(exact)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        plot_convergence(BUDGETED[0].make())
    assert not pyplot.get_fignums()
