"""The parts of their docstrings that the two self-tuning estimators share."""

from functools import partial

from nbsgd._common.docstrings import fill_entries

_ENTRIES = {
    "scoring": """\
scoring : str, callable or None, default=None
    What `best_score_` measures, as in :class:`~sklearn.model_selection.GridSearchCV`.
    It also sways the members' weights, and sets a classifier's threshold. A callable
    gets the held-out rows of X, and a proxy that predicts them.""",
    "running": """\
cv : int, splitter, iterable or None, default=None
    The folds, as in :class:`~sklearn.model_selection.GridSearchCV`. They govern all
    that is learned from held-out rows. None draws them at random.
budget : int or None, default=None
    The most support vectors in the final model, which then has one member. None
    leaves that to accuracy.
max_time : float or None, default=None
    Seconds for the whole fit, final model included. With too few, it searches
    less and learns from fewer rows.
random_state : int, RandomState or None, default=None
    The seed. With an int and no `max_time`, the model is the same for any
    `n_threads`.
n_threads : int or None, default=None
    Threads for fitting and prediction. None is the cores this process may use.
verbose : bool, default=False
    Whether `fit` shows a progress bar with the best score so far.""",
    "attributes": """\
best_estimator_ : estimator
    The ensemble's heaviest member, fitted to the rows of `transform`: an exact,
    local, budgeted or semiparametric model.
best_params_ : dict
    Its "metric", "model", "kernel", "gamma", "C" and "loss", and a regressor's
    "epsilon".
best_score_ : float
    The ensemble's `scoring`, or else accuracy or R2, on rows that were held out of
    the encoding, the metrics and the members' fits.
cv_results_ : dict
    For each candidate tried: "params" and a ``"param_"`` column for each of them,
    "mean_test_score", "mean_test_loss" (the Brier score, or about 1 - R2),
    "mean_fit_time", its "weight" in the ensemble, and "rank_test_score", which is 1
    for the heaviest.
feature_importances_ : ndarray of shape (n_features,)
    Each column's share of the variation in the model's scores. They sum to 1.
columns_ : list of dict
    For each column: its "name", what it was "read_as", the "format" found, the
    "n_unread" cells that gave no number or date with a few of them in "unread", and
    why it was "left_out", or None. Of a sparse matrix, the columns that are used.
member_weights_ : dict
    After `partial_fit`, each member's weight in the prediction. The attributes
    above describe the last `fit`, and need one.
n_features_in_ : int
    The number of columns.
feature_names_in_ : ndarray of shape (n_features,)
    The names of the columns, if X had any.""",
    "streaming": """\
Columns are scaled by the rows so far, and may bring missing values and new
levels. Three kernel widths learn side by side, and are weighted by how well they
predict the next chunk. After `fit`, its model is weighted in the same way.
`scoring` and `max_time` apply only to `fit`.""",
    "sample_weight": """\
sample_weight : array-like of shape (n_samples,), default=None
    Each row's weight, in learning and in scoring. Rows of weight 0 count as
    absent.""",
    "fit": """\
groups : array-like of shape (n_samples,), default=None
    The rows' groups, such as patients. Each is held out as a whole, and a
    splitter gets them.
callback : callable, default=None
    Gets a dict of "step", "stage", "best_score" and "time" at each stage and
    move. If it returns True, only the best candidate so far is fitted.""",
    "X": """\
X : table, array-like or sparse matrix of shape (n_samples, n_features)
    The rows. A pandas, Polars or Arrow table may hold numbers, text, categories,
    booleans, dates, durations and missing values.""",
}

documented = partial(fill_entries, entries=_ENTRIES)
