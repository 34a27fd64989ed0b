"""The exact estimators: one-vs-one models, paths and cross-validation.

May import solver/ and _core, _common, _kernel, _io and _search. Start with
single_fit.py.
"""
