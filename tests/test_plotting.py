"""The plots show the fitted numbers, are labelled, and change no setting."""

from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from nbsgd import NBSGDClassifier, ScreenedSVC, svm_path
from nbsgd.plotting import plot_convergence, plot_importance, plot_path, plot_screening

from subjects import BUDGETED, EXACT, PATH, each, reference

pytestmark = pytest.mark.filterwarnings(
    "error:::matplotlib",
    # The oldest Matplotlib calls pyparsing by names that it has since deprecated.
    "ignore::DeprecationWarning:matplotlib._(fontconfig_pattern|mathtext)",
)


@pytest.fixture(autouse=True)
def settings_stay():
    before = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@each(BUDGETED + EXACT)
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
    assert legend(ax).count("coefficients refitted") == 1
    assert len({line.get_color() for line in ax.lines if line.get_label() in "ab"}) == 2
    ax.figure.canvas.draw()


@pytest.mark.parametrize("class_weight", [None, {0: 5}])
def test_both_solvers_of_one_problem_meet_at_its_objective(class_weight):
    X, y = PATH.data()
    weight, settings = 1 + np.arange(len(y)) % 3, {"C": 3, "gamma": 0.2}
    exact = ScreenedSVC(class_weight=class_weight, **settings).fit(X, y, weight)
    budgeted = NBSGDClassifier(class_weight=class_weight, random_state=0, **settings)
    ax = plot_convergence(exact)
    plot_convergence(budgeted.fit(X, y, weight), ax=ax)
    weight = weight * exact.class_weight_[y]
    hinge = np.maximum(0, 1 - (2 * y - 1) * exact.decision_function(X))
    sums = exact.decision_function(exact.support_vectors_) - exact.intercept_
    objective = (exact.dual_coef_[0] @ sums / (2 * 3) + weight @ hinge) / weight.sum()
    assert_allclose(ax.lines[0].get_ydata()[-1], objective, rtol=1e-4)
    assert_allclose(ax.lines[1].get_ydata()[-1], objective, rtol=0.1)


@each(BUDGETED)
@pytest.mark.parametrize("average", [0, 0.5, 1])
def test_the_bound_lies_above_the_objective(subject, average):
    model = subject.fit(budget=20, beta=50, average=average, refine=False)
    ax = plot_convergence(model, bound=True)
    bound = next(line for line in ax.lines if line.get_linestyle() == "--").get_ydata()
    assert bound[-1] > model.history_["objective"][-1]
    assert "theoretical upper bound" in legend(ax)


def test_no_drawn_objective_is_below_the_dual_value():
    X, y = PATH.data(1500)
    settings = {"C": 1, "gamma": 0.2}
    exact = ScreenedSVC(**settings).fit(X, y)
    least = (exact.history_["objective"][-1] - exact.dual_gap_) / len(y)
    for average in (0, 0.5):
        model = NBSGDClassifier(average=average, refine=False, random_state=0)
        model.set_params(**settings).fit(X, y)
        ax = plot_convergence({"sgd": model, "exact": exact})
        assert np.concatenate([line.get_ydata() for line in ax.lines]).min() >= least
        assert ax.lines[0].get_ydata() == model.history_["objective"][-1]


@pytest.mark.parametrize("subject", EXACT[:2], ids=str)
def test_an_exact_solver_is_not_drawn_below_its_dual_value(subject):
    model = subject.make(C=100).fit(*subject.data(1500))
    drawn = plot_convergence(model).lines[0].get_ydata()
    share = model.history_["gap"][-1] / model.history_["objective"][-1]
    assert drawn.min() >= drawn[-1] * (1 - share - 1e-12)


def test_a_stream_has_only_estimates_of_its_objective():
    stream = NBSGDClassifier(budget=20, random_state=0)
    stream.partial_fit(*PATH.data(3000), classes=[0, 1])
    ax = plot_convergence(stream)
    assert_array_equal(ax.lines[0].get_ydata(), stream.history_["objective"])
    assert "estimate" in ax.get_ylabel()
    with pytest.raises(ValueError, match="running_objective"):
        plot_convergence(stream, y="objective")


@pytest.mark.parametrize("plot", [plot_convergence, plot_path, plot_screening])
def test_labels_are_text(plot):
    subject = reference(EXACT[2])
    if plot is plot_screening:
        subject = svm_path(*PATH.data(), 3)
    labels = ["_first", r"$\nocommand$", "a_$1_b_$2", r"\$ 50% & more"]
    ax = plot(dict.fromkeys(labels[:2], subject))
    plot(dict.fromkeys(labels[2:], subject), ax=ax)
    ax.figure.canvas.draw()
    assert set(labels) <= {text.partition(", gamma")[0] for text in legend(ax)}
    n_entries = len(legend(ax))
    ax.legend(loc="upper left")
    ax.figure.canvas.draw()
    assert len(legend(ax)) == n_entries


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


def test_shrinking_explains_a_rule_that_fixes_nothing():
    X, y = PATH.data(600)
    path = svm_path(X, y, [1, 10], screening=None)
    ax = plot_screening(path)
    shrunk = next(line for line in ax.lines if line.get_linestyle() == ":").get_ydata()
    size = np.abs(path.dual_coefs.toarray())
    is_settled = (size == 0) | np.isclose(size, path.Cs[:, None])
    assert not ax.lines[0].get_ydata().any()
    assert (shrunk > 30).all() and (shrunk <= 100 * is_settled.mean(axis=1)).all()
    assert any("shrinking" in label for label in legend(ax))
    ax = plot_screening(svm_path(X, y, 12, screening="dome", shrinking=False))
    assert not any("shrinking" in label for label in legend(ax))


def ranking(names, shares):
    return SimpleNamespace(feature_names_in_=names, feature_importances_=shares)


def test_importance_shows_names_as_text_with_the_largest_on_top():
    names = ["US$ per $ spent", r"$\nocommand$", "_hidden", "two\nlines"]
    ax = plot_importance(ranking(names, [0.2, 0.1, 0.4, 0.3]))
    ax.figure.canvas.draw()
    bars = {bar.get_center()[1]: bar.get_width() for bar in ax.patches}
    ticks = sorted(zip(ax.get_yticks(), ax.get_yticklabels(), strict=True))[::-1]
    assert [(label.get_text(), bars[place]) for place, label in ticks] == [
        ("_hidden", 0.4),
        ("two lines", 0.3),
        (names[0], 0.2),
        (names[1], 0.1),
    ]


def test_importance_of_many_unnamed_columns_sums_up_the_rest():
    ax = plot_importance(ranking(None, np.full(1000, 0.001)))
    assert [label.get_text() for label in ax.get_yticklabels()][:2] == ["x0", "x1"]
    assert len(ax.patches) == 20 and "980 more: 0.98" in ax.get_xlabel()


def test_all_colours_come_from_the_style():
    cycle, ink = ["#110000", "#220000"], "#330000"
    style = {"axes.prop_cycle": matplotlib.cycler(color=cycle), "text.color": ink}
    path = svm_path(*PATH.data(), 3)
    with matplotlib.rc_context(style):
        for ax in [
            plot_convergence({1: reference(BUDGETED[0]), 2: reference(EXACT[0])}),
            plot_screening({1: path, 2: path}),
            plot_path({1: reference(EXACT[2]), 2: reference(EXACT[3])}),
        ]:
            assert {to_hex(line.get_color()) for line in ax.lines} == {*cycle, ink}
        [bar] = plot_importance(ranking(["a"], [1.0])).patches
        assert to_hex(bar.get_facecolor()) == cycle[0]


@each(EXACT[2:])
@pytest.mark.parametrize(("y", "key"), [("score", "test_score"), ("n_support",) * 2])
def test_path_draws_a_line_for_each_gamma(subject, y, key):
    model = subject.fit(Cs=[0.1, 1, 10], gammas=[0.1, 0.5])
    ax = plot_path(model, y=y)
    results = model.cv_results_
    rows = np.asarray(results["param_gamma"], float) == 0.5
    assert_array_equal(ax.lines[1].get_ydata(), results[f"mean_{key}"][rows])
    assert_array_equal(ax.lines[2].get_xdata(), [model.C_])
    band = ["± standard deviation of the folds"] * (y == "score")
    assert legend(ax) == ["gamma = 0.1", "gamma = 0.5", *band, "chosen"]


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
        ("auto_model must be", lambda: plot_importance(exact)),
        ("cv_model must be", lambda: plot_path(exact)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        plot_convergence(BUDGETED[0].make())
    assert not pyplot.get_fignums()
