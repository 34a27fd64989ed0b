"""Refinement: grow the support, move its vectors, solve for their coefficients.

exact_route.py takes large models from the dual instead.

May import primal/ and the layers up to _exact. Start with schedule.py.
"""
