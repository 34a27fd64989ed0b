"""A fit under the linear kernel: one weight vector for each output, and no budget.

May import primal/ and refine/. Start with descent.py.
"""
