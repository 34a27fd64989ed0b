"""The public estimators: their arguments, their docstrings and their attributes.

Each checks its input, calls a learner, and installs the result. Start with base.py.
"""
