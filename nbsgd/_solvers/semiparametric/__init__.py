"""A kernel expansion with linear and additive parts, each regularised by the evidence.

May import primal/. Start with learner.py.
"""
