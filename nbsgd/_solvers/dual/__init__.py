"""The dual problem, solved in stages, along a path, with safe screening.

May import _core, _common and _kernel. Start with training.py. It gives small pairs of
classes to batches.py and other problems to continuation.py, which calls stages.py.
The rules are in screening.py, and the sources of kernel values in grams.py.
"""
