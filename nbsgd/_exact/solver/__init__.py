"""The dual problem, solved in stages, along a path, with safe screening.

May import _core, _common and _kernel. Start with training.py, which calls
continuation.py, which calls stages.py. The rules are in screening.py.
"""
