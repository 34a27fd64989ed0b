"""Refinement: grow the support, move its vectors, solve for their coefficients.

May import primal/ and the layers up to _exact. Start with schedule.py.
"""
