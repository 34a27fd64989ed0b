"""The budgeted learner: SGD passes and refinement for a fit, or online/ for a stream.

Start with learner.py.
"""
