"""A kernel's description, its gamma, its precision, and scores of an expansion.

May import _core and _common. Start with spec.py.
"""
