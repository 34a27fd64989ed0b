"""The budgeted estimators, and the fit that joins SGD and refinement.

Its folders build on each other in the order primal, refine, sgd, stream. May import
the layers up to _exact. Start with fit.py.
"""
