"""The dual problem, solved in stages, along a path, with safe screening.

Start with learner.py, then training.py. As plan.py decides, it gives small pairs of
classes to batches.py and other problems to path.py, which calls stages.py. The
screening rules are in screening.py, and the sources' interface is in source.py.

May import _core, _common, _io, _kernel, _data, _objective, _model and ../learner.py.
"""
