"""Docstring entries of the local estimators."""

from functools import partial

from nbsgd._common.docstrings import fill_entries

_ENTRIES = {
    "X": """\
X : {array-like, sparse matrix} of shape (n_samples, n_features)
    The rows.""",
    "cells": """\
cell_size : int, default=10000
    The most rows that a cell owns, unless they are all identical. Data of at most so
    many rows gives `estimator`'s own model. Larger cells come nearer to one model of
    all rows, and take longer.
overlap : float, default=0.5
    A cell also trains on the rows nearest beyond its border: so many for each row that
    it owns. They have no part in finding a row's cell.
random_state : int, RandomState or None, default=None
    Seeds the cells, and their estimators if those have no seed of their own.
n_threads : int or None, default=None
    How many cells are fitted or scored at once; None uses all cores. It takes the place
    of `estimator`'s, and the model does not depend on it.
verbose : bool, default=False
    Show a progress bar over the cells.""",
    "attributes": """\
estimators_ : list of estimators
    Each cell's fitted estimator. A cell whose rows all have the same y holds a
    constant from :mod:`sklearn.dummy`.
n_cells_ : int
    The number of cells.
n_features_in_ : int
    The number of columns.
feature_names_in_ : ndarray of shape (n_features,)
    The columns' names, if X had any.""",
}

documented = partial(fill_entries, entries=_ENTRIES)
