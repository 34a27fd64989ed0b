"""The parts of their docstrings that the classifier and the regressor share."""

from functools import partial

from nbsgd._common.docstrings import fill_entries

_ENTRIES = {
    "problem": """\
C : float, default=1.0
    The weight of the loss, as in SVC: the objective is ``lam/2 |w|^2 + mean loss``
    with ``lam = 1 / (C * n_samples)``. In a stream it is the size of each step, so
    replaying the data E times acts like ``E * C``.
alpha : float or None, default=None
    ``lam`` itself, in streams too. If given, `C` is ignored. For KernelRidge's
    `alpha`, pass ``C=1 / alpha`` instead.
kernel : {"rbf", "laplacian", "poly", "linear"}, default="rbf"
    The kernel.
gamma : float or {"variance", "scale", "auto"}, default="variance"
    The kernel's coefficient. "variance" is 1 / the sum of the columns' weighted
    variances; "scale" and "auto" are as in SVC.
degree : int, default=3
    The degree of the "poly" kernel.
coef0 : float, default=0.0
    The constant of the "poly" kernel.
budget : int, "auto" or None, default="auto"
    The most support vectors. "auto" doubles their number for as long as that pays on
    held-out rows, or takes the exact solution where that is cheaper; in a stream, or
    without `refine`, it allows ``3 * sqrt(rows)``, and at least 256. None sets no
    limit. The "linear" kernel needs none, unless the paper's steps are asked for.
max_budget : int, default=4096
    A hard cap on the growth that "auto" and `beta` allow. A fit that it holds back
    gives one ConvergenceWarning. Up to the default, it shrinks until refinement fits
    in a quarter of the process's memory limit.
beta : float or None, default=None
    Soften an integer `budget`: at step t, maintain it only with probability
    ``min(1, beta / t)``. The model then grows linearly, up to `max_budget`.
beta_fraction : float or None, default=None
    `beta` as a share of the steps of `fit`. Set at most one of the two.
maintenance : {"auto", "remove", "project", "project_nearest", "merge"}, \
default="auto"
    What becomes of the least important vector when there are too many: it is
    dropped, projected on all others or on its four nearest, or merged with one
    (RBF only). "auto" merges if it can, and otherwise projects: on all, up to 512.
update : {"auto", "explicit", "implicit"}, default="auto"
    "explicit" is the plain gradient step; "implicit" never overshoots. "auto" is
    implicit, except for the two-class hinge loss where nothing refines the result. In
    a stream with the "linear" or "poly" kernel it is always implicit, and shortens a
    regression's step to suit the kernel's size.
average : float or "auto", default="auto"
    The share of the steps, counted from the end, whose iterates are averaged. 0
    gives the last iterate. "auto" is 0.5 in `fit`; a stream mixes its last iterate
    and its averages by how well each has lately predicted.
refine : bool, default=True
    After its SGD passes, `fit` fills the budget, moves the vectors and solves for
    their coefficients. `partial_fit` then keeps those vectors and updates the
    coefficients, until SGD does better on the new rows. A linear model without a
    budget is always solved in full.
fit_intercept : bool, default=True
    Whether to learn an intercept. Refinement leaves it unpenalised.""",
    "run": """\
max_iter : int or None, default=None
    The number of SGD passes. None is one on large data, and up to 20 on small.
max_time : float or None, default=None
    Seconds after which `fit` returns the best model so far.
shuffle : bool, default=True
    Whether `fit` visits the rows in a random order. `partial_fit` keeps theirs,
    unless a chunk is sorted by y.
warm_start : bool, default=False
    Whether `fit` goes on from the fitted model.
random_state : int, RandomState or None, default=None
    The seed. With an int, the model is the same for any `n_threads`.
n_threads : int or None, default=None
    Threads for fitting and prediction. None is the cores this process may use.
verbose : bool, default=False
    Whether `fit` shows a progress bar.""",
    "attributes": """\
support_vectors_ : ndarray or CSR array of shape (n_vectors, n_features)
    Merged, moved and centred vectors are not rows of X. They are sparse if X is
    sparse and wide: over 1,024 columns, of which at most 5% are filled. A linear
    model without a budget has its weight vectors here, and an identity below.
dual_coef_ : ndarray of shape (n_outputs, n_vectors)
    The scores are ``K(X, support_vectors_) @ dual_coef_.T + intercept_``. These
    three and `gamma_` can be replaced, but not changed in place. A stream then goes
    on from the new model.
intercept_ : ndarray of shape (n_outputs,)
    The constant in the scores.
coef_ : ndarray or CSR array of shape (n_outputs, n_features)
    For the linear kernel, the weights of the columns: read-only, and sparse if the
    vectors are.
gamma_ : float
    The value of gamma that is used. A stream's changes when a fresh start wins.
n_iter_ : int
    The SGD passes of the last call, or a linear fit's sweeps over the rows.
member_weights_ : dict
    After `partial_fit`, the weight of each of the stream's models in its prediction.
history_ : dict of ndarray
    Equally long records of "step" (rows visited), "time", "objective", "loss",
    "n_support" and "stage". In stage "sgd" the loss is the mean since the last
    record, each row scored before its step, so the objective is a running estimate.
    The other stages measure the best model so far on all rows.
n_features_in_ : int
    The number of columns.
feature_names_in_ : ndarray of shape (n_features,)
    The names of the columns, if X had any.""",
    "X": """\
X : array-like or sparse matrix of shape (n_samples, n_features)
    The rows. Float arrays, memory maps and CSR matrices are not copied.""",
    "sample_weight": """\
sample_weight : array-like of shape (n_samples,), default=None
    Each row's weight. Rows of weight 0 count as absent.""",
    "callback": """\
callback : callable or None, default=None
    Called with each new record of `history_`, as a dict. If it returns True,
    the fit ends with the best model so far.""",
}


documented = partial(fill_entries, entries=_ENTRIES)
