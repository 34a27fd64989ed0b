"""Local models: the space cut into cells, and one learner's fit in each.

Start with learner.py.
"""
