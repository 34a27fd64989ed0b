"""Docstring entries that the exact estimators and `svm_path` share."""

from functools import partial

from nbsgd._common.docstrings import fill_entries

_ENTRIES = {
    "C": """\
C : float, default=1.0
    Weight of the loss against the squared norm of the model.
    ``inf`` allows no loss.""",
    "epsilon": """\
epsilon : float, default=0.1
    Errors up to this size, in the units of y, cost nothing in a regression. With
    `normalize_y` the unit is y's standard deviation.""",
    "grid": """\
Cs : int or array-like, default=20
    Values of C, or how many to space logarithmically from 0.01 to 100. The grid of a
    count grows beyond an end towards which the score rises. For the linear kernel it
    is divided by the columns' summed variance, if that is below 1.
gammas : float, str, list of these, or "search", default=None
    Values of gamma, or rules for it: see :class:`ScreenedSVC`. A rule is applied
    to each fold's training rows. Unlike `Cs`, an integer is a value, not a count.
    "search" moves gamma, and extends `Cs`, until the score stops rising. None is
    "search" if `Cs` is a count. Otherwise it is "variance" for the RBF and Laplacian
    kernels, and "scale" for the others.
cv : int, splitter or iterable, default=5
    The folds, as for :class:`~sklearn.model_selection.GridSearchCV`. A number of
    folds keeps each of `fit`'s `groups` in one fold.
scoring : str or callable, default=None
    One scorer, of which higher is better. None is the ``score`` method, which itself
    ignores this argument; where y is standardised, gross outliers are not scored.
    Where a scorer fails, the score is NaN.
n_jobs : int, default=None
    How many paths joblib runs at once: on threads, unless a backend has been
    chosen. None is one at a time, each on all of `n_threads`.""",
    "kernel": """\
kernel : {"rbf", "laplacian", "poly", "linear", "sigmoid", "precomputed"} or \
callable, default="rbf"
    A callable takes two sets of rows, which need not be numbers, and returns their
    kernel values.
    Screening needs a supplied kernel to be positive semi-definite.""",
    "gamma": """\
gamma : float or {"scale", "auto", "variance"}, default="scale"
    The kernel's coefficient. "scale" is ``1 / (n_features * X.var())``, "auto" is
    ``1 / n_features``, and "variance" is one over the summed variances.""",
    "kernel_shape": """\
degree : int, default=3
    Degree of the polynomial kernel.
coef0 : float, default=0.0
    Constant of the polynomial and sigmoid kernels.""",
    "screening": """\
fit_intercept : bool, default=True
    Whether the model has an intercept, which is not penalised.
screening : {"auto", "gap", "ball", "intersection", "dome", None}, default="auto"
    The safe rule that takes rows out of the computation. "ball", "intersection"
    and "dome" need solutions at other values of C; without any, "gap" is used.
    The sigmoid kernel, and "poly" with ``coef0 < 0``, are never screened.""",
    "convergence": """\
shrinking : bool, default=True
    Whether to use LIBSVM's shrinking: rows likely to stay at a bound are inactive until
    the next check of all rows.
tol : float, default=1e-3
    The largest violation of the optimality conditions over all rows, as in LIBSVM.
cache_size : float, default=500
    The most megabytes of kernel values to keep. Only values that cost more to
    compute than to fetch are kept. Up to the default, it shrinks to a quarter of the
    process's memory limit.""",
    "class_weight": """\
class_weight : dict or "balanced", default=None
    Factors of C for the classes. "balanced" gives all the same total weight.""",
    "voting": """\
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    Whether more than two classes get one score for each class or for each pair.
break_ties : bool, default=False
    Whether a tied vote goes to the highest score instead of to the first class.""",
    "limits": """\
max_iter : int, default=-1
    The most steps for one pair of classes at one C. -1 stands for ten million, or
    1,000 for each row if that is more.
max_time : float, default=None
    Seconds after which to stop improving. The check of all rows still follows, and
    can take a few times as long.""",
    "warm_start": """\
warm_start : bool, default=False
    Whether `fit` starts from the last solution, if X has as many rows as before.""",
    "random_state": """\
random_state : int or RandomState, default=None
    Has no effect: the solver is deterministic.""",
    "running": """\
n_threads : int, default=None
    Threads to use. None is all that the process may use. Results do not depend on it.
verbose : bool, default=False
    Whether to show a progress bar.""",
    "probability": """\
probability : bool, default=False
    Whether to calibrate `predict_proba` on held-out rows. `predict` stays the SVM's
    own, so it may disagree with them. Weights, also the classes', count.""",
    "normalize_y": """\
normalize_y : bool, default=False
    Whether to standardise y for the solver, so that its arguments suit any unit.
    The model is in y's units; `dual_gap_` and `history_` are in the solver's.""",
    "rows": """\
X : {array-like, sparse matrix} of shape (n_rows, n_features)
    The rows. With a precomputed kernel, their kernel values against the
    training rows.""",
    "callback": """\
callback : callable, default=None
    Gets each record of `history_` as a dict, and stops the fit by returning True.""",
    "fit": """\
X : {array-like, sparse matrix} of shape (n_rows, n_features)
    The training rows, or with a precomputed kernel their square matrix.
y : array-like of shape (n_rows,)
    The labels or targets.
sample_weight : array-like of shape (n_rows,), default=None
    Factors of C for the rows. A row of weight zero is as if absent.""",
    "classes": """\
classes_ : ndarray of shape (n_classes,)
    The labels, sorted.
class_weight_ : ndarray of shape (n_classes,)
    The factor of C for each class.
n_iter_ : ndarray of shape (n_pairs,)
    Steps taken for each pair of classes.""",
    "n_iter": """\
n_iter_ : int
    Steps taken.""",
    "search": """\
C_ : float
    The best C, at which the model was fitted to all rows.
cv_results_ : dict of arrays
    As in :class:`~sklearn.model_selection.GridSearchCV`, plus ``mean_n_support``.
best_index_ : int
    The index of the best C and gamma in `cv_results_`.
best_score_ : float
    Their mean score.
best_params_ : dict
    Their values, under "C" and "gamma".
best_estimator_ : estimator
    The fit to all rows. The attributes below are its own, not copies.""",
    "attributes": """\
support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_ : ndarray
    As in :class:`~sklearn.svm.SVC` and :class:`~sklearn.svm.SVR`.
dual_gap_ : float
    The most by which the objective can exceed its minimum, summed over the pairs of
    classes. It is computed from all rows in float64. It is ``inf`` for an indefinite
    kernel.
gamma_ : float
    The gamma used.
fit_status_ : int
    0 if `tol` was reached, else 1.
history_ : dict of arrays
    ``step``, ``time``, ``objective``, ``gap``, ``n_support``, ``n_active`` and
    ``n_screened`` during the fit. The last record is exact; earlier ones take the
    rows that are not active as optimal.
shape_fit_ : tuple of int
    The shape of X in `fit`.
n_features_in_ : int
    Its number of columns.
feature_names_in_ : ndarray of str
    Their names, if X had any.""",
}
_ENTRIES["solver"] = "\n".join(
    _ENTRIES[part] for part in ("kernel_shape", "screening", "convergence")
)


documented = partial(fill_entries, entries=_ENTRIES)
