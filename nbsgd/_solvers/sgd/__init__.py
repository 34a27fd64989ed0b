"""Runs of SGD: the epochs of `fit`, and the average of the iterates.

May import primal/ and refine/. Start with run.py.
"""
