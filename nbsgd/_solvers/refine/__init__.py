"""Refinement: grow the support, move its vectors, solve for their coefficients.

exact_route.py solves the dual instead, where that is cheaper for a large model.

May import primal/, dual/ and the layers below _solvers. Start with schedule.py.
"""
