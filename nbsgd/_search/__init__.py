"""Cross-validation over C and gamma, for any estimator that can fit a path.

May import _core, _common, _kernel and _io. Start with grid.py.
"""
